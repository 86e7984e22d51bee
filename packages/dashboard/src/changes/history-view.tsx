import type { HistoryEntry } from '@trueup/shared/api/rollouts';
import { describeTaskChanges } from '@trueup/shared/api/task-wording';
import type { VNode } from 'preact';
import { linkTo, useParam } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { NamespaceChoice, useNamespace } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { Pager, rowsPerPage } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Status } from '../components/status.tsx';
import { Table } from '../components/table.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';
import { OpenRollouts, openRefreshMs } from './open-rollouts.tsx';
import { isOpen } from './rollout-actions.tsx';

export const titleOf = ({ kind, revision }: HistoryEntry): string =>
  kind === 'rollback' ? `Rollback to revision ${revision}` : `Revision ${revision}`;

function Entries({ history, current }: { history: HistoryEntry[]; current: number }): VNode {
  const inForce = history.find(({ revision, state }) => revision === current && state === 'completed');
  return (
    <Table
      rows={history}
      wide={['Message']}
      empty={
        <>
          Nothing has been applied yet. Run <code>trueup apply SITE</code>.
        </>
      }
      columns={{
        Change: (entry) => (
          <>
            <a href={linkTo(['rollouts', entry.id], { namespace: entry.namespace })}>{titleOf(entry)}</a>{' '}
            {entry === inForce && <span class="chip">current</span>}
          </>
        ),
        State: ({ state }) => <Status of={state} />,
        Message: ({ message, reason, tasks }) => (
          <>
            <Message text={message} />
            <div class="clamped muted">{reason}</div>
            {tasks && <div class="clamped muted">{describeTaskChanges(tasks)}</div>}
          </>
        ),
        By: ({ author }) => author,
        Started: ({ startedAt }) => <Ago at={startedAt} />,
        Site: ({ namespace, revision, from }) =>
          from === revision ? (
            <span class="muted">as before</span>
          ) : (
            <a href={linkTo(['revisions', revision], { from, namespace })}>
              Compare {from} → {revision}
            </a>
          ),
      }}
    />
  );
}

export function HistoryView(): VNode {
  const call = { params: { namespace: useNamespace() }, query: { cursor: useParam('cursor'), limit: rowsPerPage } };
  const answer = useQuery([call], (client) => client.call('GET /namespaces/:namespace/revisions', call), {
    on: ofType('revision', 'rollout'),
    // The reason for which a rollout waits changes without an event.
    everyMs: ({ history }) => (history.some(isOpen) ? openRefreshMs : undefined),
  });
  return (
    <>
      <Heading title="Revisions" note="Every apply and rollback, newest first">
        <NamespaceChoice />
      </Heading>
      <OpenRollouts namespace={call.params.namespace} />
      <div class="panel">
        <Loaded answer={answer}>
          {({ history, current, nextCursor }) => (
            <>
              <Entries history={history} current={current} />
              <Pager nextCursor={nextCursor} />
            </>
          )}
        </Loaded>
      </div>
    </>
  );
}
