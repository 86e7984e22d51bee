import type { HostDetail } from '@trueup/shared/api/hosts';
import type { Clock } from '@trueup/shared/clock';
import { digestsOf } from '../catalogs/issue.ts';
import type { Host } from '../model/host.ts';
import { blockedOf, policiesOf, resourcesOf, statusOf } from '../model/host-view.ts';
import type { Scope } from '../model/reach.ts';
import { timestamp } from '../model/timestamp.ts';
import { detailOf } from '../model/updates.ts';
import type { Sites } from '../reconcile/sites.ts';
import { noSuchHost } from '../store/hosts/host-edit.ts';
import type { Reads } from '../store/store.ts';
import { limitedTo } from './shared-host.ts';

const latestOperations = 50;
const noticeShownMs = 86_400_000;

export function requireVisible(host: Host, scope: Scope): void {
  if (scope && !host.desired.placements.some(({ namespace }) => scope.includes(namespace))) throw noSuchHost(host.name);
}

export async function describeHost(
  { store, sites, clock }: { store: Reads<'inventory' | 'operations'>; sites: Pick<Sites, 'indexes'>; clock: Clock },
  stored: Host,
  scope: Scope,
): Promise<HostDetail> {
  requireVisible(stored, scope);
  const host = limitedTo(stored, scope);
  const { placements } = host.desired;
  const facts = await store.inventory.facts([host.name]);
  const updates = host.updates && (await store.inventory.updates(host.name));
  const indexes = await sites.indexes(digestsOf(host.desired));
  // Earlier machines of an ephemeral name have left their operations too.
  const own = { host: host.name, since: host.ephemeralMs === undefined ? undefined : host.enrolledAt };
  const operations = await store.operations.list(own, scope, Number.MAX_SAFE_INTEGER, latestOperations);
  const notices = host.notice && clock.now() - host.notice.at < noticeShownMs ? [host.notice] : [];
  return {
    ...statusOf(host),
    enrolledAt: timestamp(host.enrolledAt),
    agentVersion: host.agentVersion,
    epoch: host.epoch,
    seq: host.seq,
    facts: facts.get(host.name) ?? {},
    updates: updates && detailOf(updates),
    problems: [...(host.report?.agent.problems ?? []), ...notices].map(({ code, message }) => ({ code, message })),
    policies: placements.flatMap((placement) => policiesOf(host, placement)),
    resources: placements.flatMap(({ namespace, assignments }) =>
      assignments.flatMap((assignment) => {
        const ids = indexes.get(assignment.digest)?.policy.resources.map(({ id }) => id) ?? [];
        return resourcesOf(host, namespace, assignment, ids);
      }),
    ),
    blocked: blockedOf(host).map(({ token: _token, ...entry }) => entry),
    operations: operations.map(({ operation }) => operation),
  };
}
