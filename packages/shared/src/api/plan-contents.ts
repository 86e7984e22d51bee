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
    blocked: plan.blocked.map(({ unknown = [], ...entry }) => ({ ...entry, unknown })),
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

export function contentsOf({ hosts, unanswered }: Plan): PlanContents {
  const diff = 'The host gave no answer. It reverts this when it can.';
  return {
    removals: [
      ...byHost(hosts, ({ changes }) => changes.filter(isRemoval)),
      ...byHost(unanswered, ({ reverted }) =>
        reverted.map((it): Change => ({ ...it, action: 'unknown', diff, reverts: true })),
      ),
    ],
    unmanaged: byHost([...hosts, ...unanswered], ({ unmanaged }) => unmanaged),
    changes: byHost(hosts, ({ changes }) => changes.filter((change) => !isRemoval(change))),
    drift: byHost(hosts, ({ drift }) => drift),
  };
}

/** Whether applying it changes, removes or stops managing anything. */
export function hasChanges({ hosts, leaving, unanswered }: Plan): boolean {
  return (
    leaving.length + unanswered.length > 0 || hosts.some((host) => host.changes.length + host.unmanaged.length > 0)
  );
}
