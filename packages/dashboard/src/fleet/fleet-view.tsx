import type { HostStatus } from '@trueup/shared/api/hosts';
import type { VNode } from 'preact';
import { useEffect, useMemo } from 'preact/hooks';
import { RecentEvents } from '../activity/recent-events.tsx';
import { go, linkTo, useAddress, useParam } from '../address.ts';
import type { QueryResult } from '../api/client.ts';
import { useSession } from '../api/session.ts';
import { ofType, useQuery } from '../api/use-query.ts';
import { OpenRollouts } from '../changes/open-rollouts.tsx';
import { Heading } from '../components/heading.tsx';
import { cellSizeFor, HostCells } from '../components/host-cells.tsx';
import { HostLinks } from '../components/links.tsx';
import { Loaded } from '../components/loaded.tsx';
import { Notice } from '../components/notice.tsx';
import { Empty, Panel } from '../components/panel.tsx';
import { FleetCommands } from '../components/running-commands.tsx';
import { Rows } from '../components/show-more.tsx';
import { Status } from '../components/status.tsx';
import { useObserved } from '../observable.ts';
import { OpenRuns } from '../runs/open-runs.tsx';
import { count, number, withVisibleControls } from '../wording.ts';
import { FirstHost } from './first-host.tsx';
import { FleetFilters, StateCounts } from './fleet-filters.tsx';
import { groupedByLabel, inStates, problemGroupsOf, select } from './host-selection.ts';
import { LatestChanges } from './latest-changes.tsx';
import { UpdatesPanel, useUpdateMatches } from './update-filter.tsx';

const assignedRefreshMs = 15_000;

/** Only the server knows which hosts a policy is assigned to. */
function useAssignedHosts(policy: string | undefined): QueryResult<Set<string>> {
  return useQuery(
    [policy],
    async (client) => {
      const assigned = policy ? (await client.list('GET /hosts', { policy }, (page) => page.hosts)).items : [];
      return new Set(assigned.map(({ name }) => name));
    },
    policy ? { on: ofType('revision', 'rollout', 'policy', 'resources'), everyMs: () => assignedRefreshMs } : {},
  );
}

function Cells({ hosts }: { hosts: HostStatus[] }): VNode {
  const group = useParam('group');
  const size = cellSizeFor(hosts.length);
  if (hosts.length === 0) return <Empty>No host matches.</Empty>;
  if (!group) return <HostCells hosts={hosts} size={size} label="All hosts" />;
  return (
    <Rows of={groupedByLabel(hosts, group)} first={50} keyOf={([title]) => title}>
      {([title, members]) => (
        <>
          <h3>
            {title} <span class="muted">{count(members.length, 'host')}</span>
          </h3>
          <HostCells hosts={members} size={size} label={title} />
        </>
      )}
    </Rows>
  );
}

function NeedsAttention({ hosts }: { hosts: HostStatus[] }): VNode {
  const problems = useMemo(() => problemGroupsOf(hosts), [hosts]);
  const affected = problems.reduce((sum, group) => sum + group.hosts.length, 0);
  return (
    <Panel title="Needs attention" aside={affected > 0 && count(affected, 'host')}>
      <Rows of={problems} first={7} keyOf={({ key }) => key} empty="No host needs attention.">
        {({ state, message = '', hosts: names }) => (
          <>
            <div class="line">
              <Status of={state} />
              <span class="muted end">{count(names.length, 'host')}</span>
            </div>
            <div class="clamped">{withVisibleControls(message)}</div>
            <HostLinks names={names} first={3} />
          </>
        )}
      </Rows>
    </Panel>
  );
}

function Fleet({ hosts }: { hosts: HostStatus[] }): VNode {
  const { searchParams } = useAddress();
  const policy = useParam('policy');
  const assigned = useAssignedHosts(policy);
  const updates = useParam('updates');
  const matches = useUpdateMatches(updates);
  const candidates = useMemo(() => {
    const selection = { search: searchParams.get('search') ?? '', labels: searchParams.getAll('label') };
    return select(hosts, { ...selection, assigned: policy ? (assigned.data ?? new Set()) : undefined });
  }, [hosts, searchParams, assigned.data]);
  const selected = useMemo(
    () => (updates ? candidates.filter(({ name }) => matches.data?.hosts.has(name)) : candidates),
    [candidates, updates, matches.data],
  );
  const shown = useMemo(() => inStates(selected, searchParams.getAll('state')), [selected, searchParams]);
  const openFirst = (): void => {
    const first = shown.find(({ name }) => name === searchParams.get('search')) ?? shown[0];
    if (first) go(linkTo(['hosts', first.name]));
  };
  return (
    <>
      <StateCounts hosts={selected} />
      <FleetFilters hosts={hosts} onEnter={openFirst} />
      {updates && (
        <Loaded answer={matches}>
          {(found) => <UpdatesPanel matches={found} among={inStates(candidates, searchParams.getAll('state'))} />}
        </Loaded>
      )}
      <div class="fleet">
        <NeedsAttention hosts={shown} />
        <Panel
          title="Hosts"
          aside={shown.length < hosts.length && `${number(shown.length)} of ${number(hosts.length)}`}
        >
          <Loaded answer={policy ? assigned : { data: new Set<string>() }}>{() => <Cells hosts={shown} />}</Loaded>
        </Panel>
        <RecentEvents />
      </div>
    </>
  );
}

function DrainingHosts({ hosts }: { hosts: HostStatus[] }): VNode | null {
  const names = hosts.filter(({ draining }) => draining).map(({ name }) => name);
  if (names.length === 0) return null;
  return (
    <Notice status="drained">
      <strong>{count(names.length, 'host')} draining</strong> <HostLinks names={names} first={10} />
    </Notice>
  );
}

export function FleetView(): VNode {
  const { fleet, caller } = useSession();
  const answer = useObserved(fleet.hosts);
  useEffect(() => fleet.watch(), [fleet]);
  const all = answer.data ?? [];
  const connected = all.filter((host) => host.connected).length;
  return (
    <>
      <Heading title="Fleet" note={all.length > 0 && `${count(all.length, 'host')}, ${number(connected)} connected`}>
        {!caller.limited && (
          <a href={linkTo(['removal'])}>{caller.role === 'admin' ? 'Remove hosts' : 'Decommissioned hosts'}</a>
        )}
      </Heading>
      <OpenRollouts />
      <OpenRuns />
      <LatestChanges />
      <DrainingHosts hosts={all} />
      <FleetCommands hosts={all} />
      <Loaded answer={answer}>{(hosts) => (hosts.length === 0 ? <FirstHost /> : <Fleet hosts={hosts} />)}</Loaded>
    </>
  );
}
