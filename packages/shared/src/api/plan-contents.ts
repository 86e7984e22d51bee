import type { Change, ResourceRef } from '../protocol/report.ts';
import type { ByHost } from './change-groups.ts';
import type { Plan } from './changes.ts';

/** Gives a plan of an earlier release, stored or from an older server, the lists that it lacks. */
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

/** The blocked policies that have something to do once they can go. An unchanged site adds nothing to what they wait with. */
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
  const { hosts, leaving, unanswered } = plan;
  return (
    leaving.length + unanswered.length + waitingIn(plan).length > 0 ||
    hosts.some((host) => host.changes.length + host.unmanaged.length > 0)
  );
}
