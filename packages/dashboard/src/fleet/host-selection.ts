import type { HostStatus } from '@trueup/shared/api/hosts';
import { shownState } from '@trueup/shared/api/reboot-wording';
import { groupBy } from '@trueup/shared/group-by';
import { problemStates } from '../api/fleet-mirror.ts';
import { severityRank } from '../components/status.tsx';
import { naturalOrder } from '../wording.ts';

export interface Selection {
  /** Each of its words must be in the name, a label or the message. */
  search: string;
  /** KEY=VALUE. A host must have them all. */
  labels: string[];
  /** The hosts that have the chosen policy, if one is chosen. */
  assigned?: Set<string>;
}

/** Hosts with one state, for one reason. */
export interface ProblemGroup {
  key: string;
  state: string;
  message?: string;
  hosts: string[];
}

export const pairsOf = ({ labels }: Pick<HostStatus, 'labels'>): string[] =>
  Object.entries(labels).map(([key, value]) => `${key}=${value}`);

export function select(hosts: HostStatus[], { search, labels, assigned }: Selection): HostStatus[] {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0 && labels.length === 0 && !assigned) return hosts;
  return hosts.filter((host) => {
    const pairs = pairsOf(host);
    const text = [host.name, ...pairs, host.message, host.ephemeral && 'ephemeral'].join(' ').toLowerCase();
    return (
      (assigned?.has(host.name) ?? true) &&
      labels.every((label) => pairs.includes(label)) &&
      words.every((word) => text.includes(word))
    );
  });
}

/** Hosts in any of these states. `offline` counts as one, though such a host has a state too. */
export function inStates(hosts: HostStatus[], states: string[]): HostStatus[] {
  if (states.length === 0) return hosts;
  return hosts.filter(({ state, connected }) => states.includes(state) || (!connected && states.includes('offline')));
}

/** Most severe first, then the largest. Messages that differ only in the host's name form one group. */
export function problemGroupsOf(hosts: HostStatus[]): ProblemGroup[] {
  const hasProblem = ({ state }: HostStatus): boolean => problemStates.includes(state);
  const groups = groupBy(
    hosts.filter((host) => hasProblem(host) || (!host.connected && shownState(host) !== 'rebooting')),
    (host) => (hasProblem(host) ? `${host.state} ${host.message?.replaceAll(host.name, '')}` : 'offline'),
  );
  return [...groups]
    .map(([key, members]) => ({
      key,
      state: key === 'offline' ? key : members[0].state,
      message: key === 'offline' ? 'Not connected. The state shown is the last one reported.' : members[0].message,
      hosts: members.map(({ name }) => name),
    }))
    .sort((a, b) => severityRank(a.state) - severityRank(b.state) || b.hosts.length - a.hosts.length);
}

/** By the value of one label. Hosts without it come last. */
export function groupedByLabel(hosts: HostStatus[], key: string): [title: string, hosts: HostStatus[]][] {
  const without = `No ${key}`;
  const groups = groupBy(hosts, ({ labels }) => (Object.hasOwn(labels, key) ? `${key}=${labels[key]}` : without));
  return [...groups].sort(([a], [b]) => Number(a === without) - Number(b === without) || naturalOrder(a, b));
}
