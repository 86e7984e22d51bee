import type { HostDetail } from '@trueup/shared/api/hosts';
import { rebootNote, shownState } from '@trueup/shared/api/reboot-wording';
import { isExplainedByHolds, pendingInWords, policyName, rebootInWords } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { linkTo } from '../address.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { HostRollouts, openRefreshMs } from '../changes/open-rollouts.tsx';
import { Heading } from '../components/heading.tsx';
import { Tabs } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Properties } from '../components/panel.tsx';
import { HostCommands } from '../components/running-commands.tsx';
import { Status } from '../components/status.tsx';
import { Message } from '../components/texts.tsx';
import { Ago } from '../components/time.tsx';
import { pairsOf } from '../fleet/host-selection.ts';
import { OpenRuns } from '../runs/open-runs.tsx';
import { DrainNotice } from './drain.tsx';
import { FactsTab } from './facts-tab.tsx';
import { HoldNotices } from './holds.tsx';
import { HostActions } from './host-actions.tsx';
import { OperationsTab } from './operations-tab.tsx';
import { ResourcesTab } from './resources-tab.tsx';
import { RunsTab } from './runs-tab.tsx';
import { UpdatesTab } from './updates-tab.tsx';
import { ValuesTab } from './values-tab.tsx';

/** The view polls, because no event tells of new facts or of a hold on one resource. */
const refreshMs = 10_000;

function Notices({ host, onDone }: { host: HostDetail; onDone: () => void }): VNode {
  const isProblem = host.problems.some(({ message }) => message === host.message);
  const isSaidBelow = host.state === 'blocked' || isProblem || isExplainedByHolds(host);
  const reboot = rebootNote(host);
  return (
    <>
      {host.message && !isSaidBelow && (
        <Notice status={host.state}>
          <Message text={host.message} />
        </Notice>
      )}
      {reboot && (
        <Notice status={host.state}>
          <Message text={reboot} />
        </Notice>
      )}
      {host.problems.map(({ message }) => (
        <Notice status="failed">
          <Message text={message} />
        </Notice>
      ))}
      <DrainNotice host={host} />
      <HoldNotices host={host} onDone={onDone} />
      {host.blocked.map((entry) => (
        <Notice status="blocked">
          <strong>
            Revision {entry.revision} of {policyName(entry)} is blocked
          </strong>{' '}
          <span class="muted">
            since <Ago at={entry.since} />
          </span>
          <Message text={entry.reason} />
        </Notice>
      ))}
    </>
  );
}

function Overview({ host }: { host: HostDetail }): VNode {
  const labels = pairsOf(host).map((label) => (
    <a class="chip" href={linkTo([], { label })}>
      {label}
    </a>
  ));
  return (
    <Properties
      of={{
        [host.connected ? 'Connected' : 'Went offline']: host.since && <Ago at={host.since} />,
        Catalog: `${host.catalogVersion} desired, ${host.appliedVersion} applied`,
        Updates: host.updates && pendingInWords(host.updates),
        Reboot: host.updates && rebootInWords(host.updates),
        Agent: host.agentVersion,
        Enrolled: <Ago at={host.enrolledAt} />,
        Ephemeral: host.ephemeral && `removed once it has been away for ${host.ephemeral}`,
        Labels: labels.length > 0 ? <div class="names">{labels}</div> : 'none',
      }}
    />
  );
}

export function HostView({ name, tab }: { name: string; tab: string }): VNode {
  const answer = useQuery([name], (client) => client.call('GET /hosts/:host', { params: { host: name } }), {
    on: (event) => event.host === name || ofType('revision', 'rollout')(event),
    everyMs: ({ rollouts = [], draining, undraining }) =>
      rollouts.length > 0 || (draining ?? undraining)?.complete === false ? openRefreshMs : refreshMs,
  });
  const { data } = answer;
  const standing = data && (
    <>
      <Status of={shownState(data)} />
      {!data.connected && <Status of="offline" />}
    </>
  );
  return (
    <>
      <Heading title={name} note={standing}>
        {data && <HostActions host={data} onDone={answer.refresh} />}
      </Heading>
      <Loaded answer={answer}>
        {(host) => (
          <>
            <Overview host={host} />
            <Notices host={host} onDone={answer.refresh} />
            <HostRollouts host={host} />
            <HostCommands host={host} />
            <OpenRuns host={name} />
            <Tabs
              of={{
                Resources: linkTo(['hosts', name]),
                Operations: linkTo(['hosts', name, 'operations']),
                Runs: linkTo(['hosts', name, 'runs']),
                Values: linkTo(['hosts', name, 'values']),
                Facts: linkTo(['hosts', name, 'facts']),
                Updates: linkTo(['hosts', name, 'updates']),
              }}
            />
            {tab === '' && <ResourcesTab host={host} />}
            {tab === 'operations' && <OperationsTab host={name} />}
            {tab === 'runs' && <RunsTab host={name} />}
            {tab === 'values' && <ValuesTab host={host} />}
            {tab === 'facts' && <FactsTab facts={host.facts} />}
            {tab === 'updates' && <UpdatesTab updates={host.updates} />}
          </>
        )}
      </Loaded>
    </>
  );
}
