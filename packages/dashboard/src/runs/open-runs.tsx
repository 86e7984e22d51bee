import type { VNode } from 'preact';
import { ofType, useQuery } from '../api/use-query.ts';
import { Notice } from '../components/notice.tsx';
import { useShowMore } from '../components/show-more.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';
import { RunCounts } from './run-counts.tsx';
import { RunLink } from './run-table.tsx';

const refreshMs = 2000;

/** The runs that have not ended: all of them, or those that include one host. */
export function OpenRuns({ host }: { host?: string }): VNode {
  const query = { host, state: 'running', limit: 50 } as const;
  const answer = useQuery([query], (client) => client.call('GET /runs', { query }), {
    on: ofType('run'),
    everyMs: ({ runs }) => (runs.length > 0 ? refreshMs : undefined),
  });
  const [shown, more] = useShowMore(answer.data?.runs ?? [], 3);
  return (
    <>
      {shown.map((run) => (
        <Notice key={run.id} status="running">
          <RunLink run={run} host={host} /> is running on <code>{withVisibleControls(run.target)}</code>,{' '}
          <span class="muted">
            started <Ago at={run.startedAt} /> by {run.by}
          </span>
          <RunCounts run={run} />
          <Message text={run.message} />
        </Notice>
      ))}
      {more}
    </>
  );
}
