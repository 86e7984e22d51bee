// Reads a plan in the same way for the server, the command line and the dashboard: what it would do, and what stops it.
import { groupBy } from '../group-by.ts';
import type { Change, ResourceRef } from '../protocol/report.ts';
import type { ApplyOptions, Plan } from './changes.ts';

export type ByHost<Item> = [host: string, item: Item][];

export interface ChangeGroup<Item = Change> {
  hosts: string[];
  changes: Item[];
}

/** Each distinct change appears once, under exactly the hosts that share it. The group with the most hosts comes first. */
export function groupChanges<Item extends ResourceRef & Partial<Change>>(changes: ByHost<Item>): ChangeGroup<Item>[] {
  const distinct = new Map<string, { change: Item; hosts: Set<string> }>();
  for (const [host, change] of changes) {
    const { namespace, policy, resource, action, diff, removes, reverts } = change;
    const key = JSON.stringify([namespace, policy, resource, action, diff, removes, reverts]);
    const entry = distinct.get(key) ?? { change, hosts: new Set() };
    distinct.set(key, entry);
    entry.hosts.add(host);
  }
  return [...groupBy(distinct.values(), ({ hosts }) => [...hosts].join(' ')).values()]
    .map((group) => ({ hosts: [...group[0].hosts], changes: group.map(({ change }) => change) }))
    .sort((a, b) => b.hosts.length - a.hosts.length);
}

export const hostsIn = (...lists: ByHost<unknown>[]): number => new Set(lists.flat().map(([host]) => host)).size;

/** Fills in the lists that a plan lacks if an earlier release made it. */
export function completePlan(plan: Plan): Plan {
  const { leaving = [], unanswered = [] } = plan;
  return {
    ...plan,
    leaving,
    unanswered,
    hosts: plan.hosts.map(({ unmanaged = [], ...host }) => ({ ...host, unmanaged })),
    blocked: plan.blocked.map(({ unknown = [], reverted = [], unmanaged = [], ...entry }) => ({
      ...entry,
      unknown,
      reverted,
      unmanaged,
    })),
  };
}

export const isRemoval = ({ action, removes, reverts }: Change): boolean =>
  action === 'delete' || removes !== undefined || reverts === true;

/** What a plan says, in the order in which people should read it. */
export interface PlanContents {
  removals: ByHost<Change>;
  unmanaged: ByHost<ResourceRef>;
  changes: ByHost<Change>;
  drift: ByHost<Change>;
}

function byHost<Host extends { name: string }, Item>(hosts: Host[], itemsOf: (host: Host) => Item[]): ByHost<Item> {
  return hosts.flatMap((host) => itemsOf(host).map((item): [string, Item] => [host.name, item]));
}

/** The blocked policies that will change something once unblocked. If the site is unchanged, this plan adds none. */
export const waitingIn = ({ blocked, unchanged }: Plan): Plan['blocked'] =>
  unchanged ? [] : blocked.filter(({ unknown }) => unknown.length > 0);

export function contentsOf(plan: Plan): PlanContents {
  const { hosts, unanswered } = plan;
  const waiting = waitingIn(plan).map((entry) => ({ ...entry, name: entry.host }));
  const later =
    (diff: string) =>
    ({ reverted }: { reverted: ResourceRef[] }): Change[] =>
      reverted.map((it) => ({ ...it, action: 'unknown', diff, reverts: true }));
  return {
    removals: [
      ...byHost(hosts, ({ changes }) => changes.filter(isRemoval)),
      ...byHost(unanswered, later('The host gave no answer. It reverts this when it can.')),
      ...byHost(waiting, later('It is reverted once its policy is no longer blocked.')),
    ],
    unmanaged: byHost([...hosts, ...unanswered, ...waiting], ({ unmanaged }) => unmanaged),
    changes: byHost(hosts, ({ changes }) => changes.filter((change) => !isRemoval(change))),
    drift: byHost(hosts, ({ drift }) => drift),
  };
}

/** Whether applying it changes, removes or stops managing anything. */
export function hasChanges(plan: Plan): boolean {
  const { hosts, leaving, unanswered, tasks = [] } = plan;
  return (
    tasks.length + leaving.length + unanswered.length + waitingIn(plan).length > 0 ||
    hosts.some((host) => host.changes.length + host.unmanaged.length > 0)
  );
}

const namedHosts = 5;

function listed(names: string[]): string {
  const more = names.length > namedHosts ? ` and ${names.length - namedHosts} more` : '';
  return `${names.slice(0, namedHosts).join(', ')}${more}`;
}

/** Why the gate's findings stop an apply with these flags. */
export function objectionTo(plan: Plan, options: ApplyOptions): string | undefined {
  if (plan.failures.length > 0 && !options['allow-failures']) {
    return `The gate failed on ${listed([...new Set(plan.failures.map(({ host }) => host))])}. Mend that, or pass --allow-failures.`;
  }
  const absent = [...plan.offline, ...plan.ahead];
  if (absent.length > 0 && options['require-all']) {
    return `--require-all is set, and these hosts are offline or ahead: ${listed(absent)}.`;
  }
  const drifted = plan.hosts.filter(({ drift }) => drift.length > 0).map(({ name }) => name);
  if (drifted.length > 0 && options['fail-on-drift']) {
    return `--fail-on-drift is set, and these hosts have drifted: ${listed(drifted)}.`;
  }
  return undefined;
}
