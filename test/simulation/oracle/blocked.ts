import { webPolicies } from '../sites.ts';
import { membersWithRole, placementOn, type Stored, type StoredHost, targetOf, wantedRevision } from './stored.ts';

function dbHasConverged(stored: Stored, revision: number): boolean {
  const hosts = membersWithRole(stored, 'db');
  const hasConverged = (host: StoredHost) => {
    const assigned = placementOn(host)?.assignments.find(({ policy }) => policy === 'db');
    const report = host.report?.policies.find(({ digest }) => digest === assigned?.digest);
    return (
      targetOf(stored, host.name) === revision && assigned?.revision === revision && report?.status === 'converged'
    );
  };
  return hosts.length > 0 && hosts.every((host) => !host.ahead && hasConverged(host));
}

/** Whether nothing stands in the policy's way any more, by what the store itself knows. */
function conditionHolds(stored: Stored, host: StoredHost, { policy, cause }: { policy: string; cause: string }) {
  const { target, assignments, blocked } = placementOn(host);
  // It waits for a step, which invariant 7 requires to come.
  if (cause === 'rollout') return false;
  const revision = wantedRevision(stored, target, policy);
  const wish = stored.wishes.get(revision);
  if (policy === 'db' && cause === 'requires') {
    return (stored.facts.get(host.name)?.memory ?? 0) >= (wish?.db?.memory ?? 0);
  }
  if (policy === wish?.web?.name && cause === 'waits_for') return dbHasConverged(stored, revision);
  if (cause !== 'conflict') return true;
  const others = [...assignments, ...blocked.filter((entry) => entry.cause === 'rollout')];
  return !others.some((other) => other.policy !== policy && webPolicies.includes(other.policy));
}

export const hasWorkQueued = (stored: Stored) =>
  stored.hasStaleConditions || [...stored.hosts.values()].some(({ isQueued }) => isQueued);

/** Invariant 5. An entry may outlast its condition only while the server still has work queued. */
export function wronglyBlocked(stored: Stored): string | undefined {
  const entries = [...stored.hosts.values()].flatMap((host) =>
    host.desired.placements.flatMap(({ namespace, blocked }) =>
      blocked.map((entry) => ({ host, entry, key: `${namespace}/${entry.policy} on ${host.name}` })),
    ),
  );
  const keys = entries.map(({ key }) => key).sort();
  const listed = stored.blocked.map(({ namespace, policy, host }) => `${namespace}/${policy} on ${host}`).sort();
  if (new Set(keys).size < keys.length) return `A policy is blocked twice on one host: ${keys}.`;
  if (keys.join() !== listed.join()) return `The list of blocked work is [${listed}], but the hosts have [${keys}].`;
  if (hasWorkQueued(stored)) return undefined;
  const forgotten = entries.find(({ host, entry }) => conditionHolds(stored, host, entry));
  return forgotten && `${forgotten.key} stays blocked, though its condition holds: ${forgotten.entry.reason}`;
}
