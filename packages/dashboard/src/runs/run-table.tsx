import type { QueryOf } from '@trueup/shared/api/routes';
import { subjectOf } from '@trueup/shared/api/run-wording';
import type { RunSummary } from '@trueup/shared/api/runs';
import type { ComponentChildren, VNode } from 'preact';
import { linkTo, useParam } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { Pager, rowsPerPage } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Status } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Ago } from '../components/time.tsx';
import { withVisibleControls } from '../wording.ts';
import { RunCounts } from './run-counts.tsx';

/** No event tells of one host's result, which may also come late, and a runner gets no events. So these views poll. */
export const refreshMsOf = (runs: RunSummary[]): number =>
  runs.some(({ state }) => state === 'running') ? 1000 : 10_000;

const subjectChars = 200;

/** With `host`, it leads to that host's result. */
export function RunLink({ run, host }: { run: RunSummary; host?: string }): VNode {
  // In one line, a script's commands would read as one command with more arguments.
  const subject = subjectOf(run).trim().replaceAll('\n', ' ↵ ');
  const brief = withVisibleControls(subject.length > subjectChars ? `${subject.slice(0, subjectChars)}…` : subject);
  return <a href={linkTo(['runs', run.id], { host })}>{run.task === undefined ? <code>{brief}</code> : brief}</a>;
}

/** A page of the runs that the filter lets through. */
export function RunTable({ filter, empty }: { filter: QueryOf<'GET /runs'>; empty: ComponentChildren }): VNode {
  const query = { ...filter, cursor: useParam('cursor'), limit: rowsPerPage };
  const answer = useQuery([query], (client) => client.call('GET /runs', { query }), {
    on: ofType('run'),
    everyMs: ({ runs }) => refreshMsOf(runs),
  });
  return (
    <Loaded answer={answer}>
      {({ runs, nextCursor }) => (
        <>
          <Table
            rows={runs}
            wide={['Run', 'Hosts']}
            empty={empty}
            columns={{
              Run: (run) => (
                <>
                  <div class="clamped">
                    <RunLink run={run} host={filter.host} />
                  </div>
                  <div class="clamped muted">
                    on {withVisibleControls(run.target)}
                    {run.namespace !== 'default' && ` in ${run.namespace}`}
                  </div>
                </>
              ),
              State: ({ state }) => <Status of={state} />,
              Hosts: (run) => <RunCounts run={run} />,
              By: ({ by }) => by,
              Started: ({ startedAt }) => <Ago at={startedAt} />,
            }}
          />
          <Pager nextCursor={nextCursor} />
        </>
      )}
    </Loaded>
  );
}
