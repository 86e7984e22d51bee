import { outcomeOf, type ResultGroup, runStatuses } from '@trueup/shared/api/run-results';
import {
  commandText,
  hiddenOutputNote,
  hostsOf,
  paceOf,
  statusWords,
  subjectOf,
  timeTaken,
  unknownAdvice,
} from '@trueup/shared/api/run-wording';
import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { go, linkTo, linkWith, useParam } from '../address.ts';
import { useSession } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { Action } from '../components/action.tsx';
import { Search } from '../components/filters.tsx';
import { Heading } from '../components/heading.tsx';
import { HostLink, HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Empty, Panel, Properties } from '../components/panel.tsx';
import { Mark, Status } from '../components/status.tsx';
import { Message } from '../components/texts.tsx';
import { ExactTime } from '../components/time.tsx';
import { count, number, withVisibleControls } from '../wording.ts';
import { OutcomeDetails, ResultGroups, RunHostLinks } from './result-groups.tsx';
import { RunBar, statusesIn } from './run-counts.tsx';
import { RunReader, type RunSnapshot } from './run-reader.ts';
import { refreshMsOf } from './run-table.tsx';

function CancelAction({ run, onDone }: { run: RunSummary; onDone: () => void }): VNode {
  return (
    <Action
      label="Stop the run"
      question="Stop this run?"
      dangerous
      run={(client) => client.call('POST /runs/:id/cancel', { params: { id: run.id } })}
      onDone={onDone}
    >
      <p>No other host begins, and the commands that are running are killed. What has been done is not undone.</p>
    </Action>
  );
}

function Terms({ run }: { run: RunSummary }): VNode {
  const { namespace, command, endedAt } = run;
  return (
    <Properties
      of={{
        [command === undefined ? 'Task' : 'Command']: (
          <Message code text={command === undefined ? subjectOf(run).replace('task ', '') : commandText(command)} />
        ),
        Target: <code>{withVisibleControls(run.target)}</code>,
        Namespace: namespace !== 'default' && namespace,
        By: run.by,
        Started: <ExactTime at={run.startedAt} />,
        Took: timeTaken(run),
        Expires: !endedAt && <ExactTime at={run.expiresAt} />,
        How: withVisibleControls(paceOf(run, hostsOf(run))),
      }}
    />
  );
}

function Notices({ snapshot: { run, drained, outputHidden, isFull } }: { snapshot: RunSnapshot }): VNode {
  const { state, message, counts } = run;
  const isRunner = useSession().caller.role === 'runner';
  return (
    <>
      {message && (
        <Notice status={state === 'running' ? 'waiting' : state}>
          <Message text={message} />
        </Notice>
      )}
      {counts.unknown ? (
        <Notice status="unknown">
          <a href={linkWith({ status: 'unknown', host: undefined })}>
            The result of {count(counts.unknown, 'host')} is unknown.
          </a>{' '}
          {unknownAdvice}
        </Notice>
      ) : null}
      {drained.length > 0 && (
        <Notice status={state === 'running' ? 'paused' : 'kept'}>
          <strong>{state === 'running' ? 'Drained now.' : 'Still drained.'}</strong>{' '}
          {state !== 'running' && 'Undrain each host once it can serve again.'}
          {isRunner ? <RunHostLinks names={drained} /> : <HostLinks names={drained} />}
        </Notice>
      )}
      {outputHidden && <Notice status="unknown">{hiddenOutputNote}</Notice>}
      {isFull && (
        <Notice status="kept">
          The outputs are too large to load them all. Choose a status to see its first hosts, or type a host's whole
          name. <code>trueup runs show {run.id}</code> has everything.
        </Notice>
      )}
    </>
  );
}

function StatusLinks({ run, chosen }: { run: RunSummary; chosen?: RunStatus }): VNode {
  return (
    <nav class="run-statuses" aria-label="Hosts by status">
      {statusesIn(run).map((status) => (
        <a
          class="chip"
          href={linkWith({ status: status === chosen ? undefined : status, host: undefined })}
          aria-current={status === chosen ? 'true' : undefined}
        >
          <Mark of={status} /> <strong>{number(run.counts[status] ?? 0)}</strong> {statusWords(status)}
        </a>
      ))}
      {chosen && <a href={linkWith({ status: undefined })}>Show all</a>}
    </nav>
  );
}

/** On a page the top is what is seen, so the worst comes first. The command line puts it last for the same reason. */
function narrowed(groups: ResultGroup[], status: RunStatus | undefined, search: string): ResultGroup[] {
  const rank = ({ outcome }: ResultGroup): number => statusesOnPage.indexOf(outcome.status);
  return groups
    .filter(({ outcome }) => status === undefined || outcome.status === status)
    .map((group) => (search ? { ...group, hosts: group.hosts.filter((name) => name.includes(search)) } : group))
    .filter(({ hosts }) => hosts.length > 0)
    .sort((a, b) => rank(a) - rank(b));
}

const statusesOnPage: RunStatus[] = [
  'failed',
  'timed-out',
  'unknown',
  'running',
  'cancelled',
  'expired',
  'skipped',
  'succeeded',
  'waiting',
];

function AllHosts({ snapshot, status }: { snapshot: RunSnapshot; status?: RunStatus }): VNode {
  const { run, groups, isBehind } = snapshot;
  const search = useParam('search')?.trim() ?? '';
  const shown = useMemo(() => narrowed(groups, status, search), [groups, status, search]);
  const loaded = groups.reduce((sum, { hosts }) => sum + hosts.length, 0);
  const aside = (
    <>
      {loaded < hostsOf(run) &&
        `${isBehind ? 'Loading: ' : ''}${number(loaded)} of ${count(hostsOf(run), 'host')} listed`}
      {hostsOf(run) > 1 && (
        <Search label="Find a host" onEnter={() => search && go(linkWith({ host: search, search: undefined }))} />
      )}
    </>
  );
  return (
    <Panel title="Results" aside={aside}>
      <ResultGroups
        of={shown}
        empty={search ? "No listed host matches. Enter looks up a host's whole name." : 'No host is listed.'}
      />
    </Panel>
  );
}

function OneHost({ id, name }: { id: string; name: string }): VNode {
  const { role } = useSession().caller;
  const answer = useQuery(
    [id, name],
    (client) => client.call('GET /runs/:id', { params: { id }, query: { host: name } }),
    {
      everyMs: (run) => refreshMsOf([run]),
    },
  );
  return (
    <Panel title={`Result of ${name}`} aside={<a href={linkWith({ host: undefined })}>All hosts</a>}>
      <Loaded answer={answer}>
        {({ hosts: [host] }) =>
          host ? (
            <div class="stack padded">
              <Properties
                of={{
                  Host: role !== 'runner' && <HostLink name={host.name} />,
                  Status: <Status of={host.status} />,
                  'Exit code': host.exitCode !== null && `${host.exitCode}`,
                  Began: host.startedAt && <ExactTime at={host.startedAt} />,
                  Took: timeTaken(host),
                }}
              />
              <OutcomeDetails of={outcomeOf(host)} />
            </div>
          ) : (
            <Empty>The run does not include this host.</Empty>
          )
        }
      </Loaded>
    </Panel>
  );
}

export function RunView({ id }: { id: string }): VNode {
  const asked = useParam('status');
  const status = runStatuses.find((each) => each === asked);
  const host = useParam('host');
  const reader = useMemo(() => new RunReader(id), [id]);
  const answer = useQuery([id, status], (client) => reader.read(client, status), {
    everyMs: ({ run, isBehind }) => (isBehind ? 0 : refreshMsOf([run])),
  });
  const run = answer.data?.run;
  return (
    <>
      <Heading title={`Run ${id}`} note={run && <Status of={run.state} />}>
        {run?.task !== undefined && <a href={linkTo(['runs'], { task: run.task })}>Runs of {run.task}</a>}
        {run?.state === 'running' && <CancelAction run={run} onDone={answer.refresh} />}
      </Heading>
      <Loaded answer={answer}>
        {(snapshot) => (
          <>
            <Terms run={snapshot.run} />
            <RunBar run={snapshot.run} />
            <StatusLinks run={snapshot.run} chosen={status} />
            <Notices snapshot={snapshot} />
            {host ? <OneHost id={id} name={host} /> : <AllHosts snapshot={snapshot} status={status} />}
          </>
        )}
      </Loaded>
    </>
  );
}
