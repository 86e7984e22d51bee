// Issuing makes a settled decision the host's own: it gives the catalog and its resources their versions, and records
// what was assigned and what is blocked.
import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import {
  changesCatalog,
  chosen,
  differs,
  isDeferred,
  isStuck,
  type Move,
  type Rendering,
  type Slot,
} from '@trueup/language/settle/slots';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import { type Versions, versionsAfter } from '@trueup/shared/protocol/versions';
import { dropExpiredHolds, holdsInCatalog } from '../model/holds.ts';
import { type Assignment, allHolds, type Desired, type Host, manifestOf, type Placement } from '../model/host.ts';

/** What one host should get of one namespace, before it has a catalog version. */
export interface Decided {
  move: Omit<Move, 'from'> & { from: Placement | undefined };
  slots: Slot[];
  /** The policies for which the target is a revision that only a step may bring. */
  lagging: string[];
  readsFleet: boolean;
  manifest?: PolicyIndex;
  /** Whether the namespace still reaches the host. */
  reaches: boolean;
  lastChange: number;
  lastRollback: number;
}

function versionsOf(
  next: Rendering,
  current: Rendering | undefined,
  before: Versions | undefined,
  version: number,
): Versions {
  if (before && !differs(next, current)) return { since: before.since, changed: before.changed };
  return versionsAfter(before, before && current && next.index.changesSince(current.index), version);
}

const unlessEmpty = (names: string[]): string[] | undefined => (names.length > 0 ? names : undefined);

/** What rollouts need to know of a decision later on. */
function stepsAfter({ move: { from, target }, slots, lagging }: Decided): Pick<Placement, 'lagging' | 'took'> {
  const waits = (slot: Slot): boolean =>
    (slot.obstacle !== undefined && isDeferred(slot.obstacle)) || (isStuck(slot) && lagging.includes(slot.policy));
  const isTaken = (slot: Slot): boolean =>
    from?.admission?.policies.includes(slot.policy) === true && chosen(slot)?.revision === target;
  const earlier = (from?.target === target && from.took) || [];
  return {
    lagging: unlessEmpty(slots.filter(waits).map(({ policy }) => policy)),
    took: unlessEmpty([...new Set([...earlier, ...slots.filter(isTaken).map(({ policy }) => policy)])]),
  };
}

function nextPlacement(decided: Decided, version: number, fresh: boolean, now: number): Placement {
  const { move, slots, lastRollback } = decided;
  const { namespace, target, from: placement } = move;
  const moved = placement !== undefined && placement.target !== target;
  const assignments = slots.flatMap((slot): Assignment[] => {
    const next = chosen(slot);
    if (!next) return [];
    const before = fresh ? undefined : placement?.assignments.find(({ policy }) => policy === slot.policy);
    const { revision, index, secrets } = next;
    const versions = versionsOf(next, slot.current, before, version);
    return [
      { policy: slot.policy, revision, digest: index.digest, ...versions, ...(secrets.length > 0 && { secrets }) },
    ];
  });
  const blockedSince = (policy: string): number =>
    (moved ? undefined : placement?.blocked.find((each) => each.policy === policy)?.since) ?? now;
  return {
    namespace,
    target,
    assignments,
    blocked: slots.flatMap(({ policy, obstacle, error }) =>
      obstacle && error === undefined ? [{ policy, ...obstacle, since: blockedSince(policy) }] : [],
    ),
    errors: slots.flatMap(({ policy, error }) => (error === undefined ? [] : [{ policy, message: error }])),
    rollback: lastRollback,
    previous: moved
      ? {
          target: placement.target,
          revisions: placement.assignments.map(({ policy, revision }) => [policy, revision]),
          lagging: placement.lagging,
        }
      : placement?.previous,
    ...stepsAfter(decided),
  };
}

/** Gives the host a new catalog id and the next version. After a resync, that is above the host's own too. */
export function reissue(host: Host, id: string): void {
  host.desired = { ...host.desired, id, version: nextVersion(host) };
}

/** For a host that is not compiled for. `adopt` does this for the others. */
export function endExpiredHolds(host: Host, now: number, newId: () => string): void {
  if (dropExpiredHolds(host, now)) reissue(host, newId());
}

function nextVersion({ desired, ahead }: Host): number {
  return Math.max(desired.version, ahead?.resync ? (ahead.catalog?.version ?? 0) : 0) + 1;
}

/** A host that has been away may still have what an earlier rollback abandoned, so the first that it missed stays. */
function rollbacksAfter({ desired, report }: Host, moves: Move[], version: number): Desired['rollbacks'] {
  const reported = report?.agent.catalog?.version ?? 0;
  return [
    ...desired.rollbacks.filter(({ namespace }) => !moves.some((move) => move.namespace === namespace)),
    ...moves.flatMap(({ namespace, target: movesTo, withdrawsTo: target = movesTo }) => {
      const missed = desired.rollbacks.find((each) => each.namespace === namespace && each.version > reported);
      const latest = { namespace, version, revision: target };
      return missed && (missed.revision ?? 0) < target ? [missed, latest] : [latest];
    }),
  ];
}

/** An entry stays until the host has reported a catalog that has it. */
function undoneInputsAfter({ desired, report }: Host, changed: Decided[], version: number): Desired['undoneInputs'] {
  const reported = report?.agent.catalog?.version ?? 0;
  const added = changed.flatMap(({ move: { namespace, from } }) =>
    (from?.undoesInputs ?? []).map((policy) => ({ namespace, policy, version })),
  );
  const unreported = desired.undoneInputs?.filter((each) => each.version > reported) ?? [];
  const latest = new Map([...unreported, ...added].map((each) => [policyKey(each), each]));
  return latest.size > 0 ? [...latest.values()] : undefined;
}

/** Whether nothing on the host still waits to be reverted, nor could come to: by a hold, a trial or what is blocked. */
export function hasDoneReverts(host: Host): boolean {
  const { desired, report } = host;
  if (report?.agent.appliedVersion !== desired.version || allHolds(host).length > 0) return false;
  if (desired.placements.some(({ blocked, errors }) => blocked.length + errors.length > 0)) return false;
  return report.policies.every(({ status }) => status === 'converged' || status === 'drifted');
}

/** The manifest of a namespace that no longer reaches the host goes with the first catalog after its reverts. */
function manifestsAfter(host: Host, decided: Decided[], issues: boolean): Desired['manifests'] {
  const hasCaughtUp = issues && hasDoneReverts(host);
  const others = host.desired.manifests?.filter(
    ({ namespace }) => !decided.some(({ move }) => move.namespace === namespace),
  );
  const manifests = [
    ...((!hasCaughtUp && others) || []),
    ...decided.flatMap(({ move: { namespace }, manifest }) => (manifest ? { namespace, digest: manifest.digest } : [])),
  ];
  return manifests.length > 0 ? manifests : undefined;
}

/**
 * Whether the latest apply or rollback is why the host's catalog changes, or can't. It isn't for a host that joins or is
 * relabelled meanwhile. It may be for a reader of `fleet()`, by way of the facts that it changed on other hosts.
 */
function isAffected({ move: { from, target }, slots, readsFleet }: Decided, changes: boolean): boolean {
  if (!from) return false;
  if (from.target !== target) return changes || slots.some(isStuck);
  return changes && (from.admission !== undefined || readsFleet);
}

/** Makes a decision the host's own. A new catalog is issued only if the host would notice a difference. */
export function adopt(host: Host, decided: Decided[], now: number, newId: () => string): void {
  const resync = host.ahead?.resync ?? false;
  const version = nextVersion(host);
  const changed = decided.filter(
    ({ move, slots, manifest }) => changesCatalog(slots) || manifest?.digest !== manifestOf(host, move.namespace),
  );
  const hasHoldExpired = dropExpiredHolds(host, now);
  const issues = resync || changed.length > 0 || host.desired.version === 0 || hasHoldExpired;

  const rollbacks = rollbacksAfter(
    host,
    changed.map(({ move }) => move).filter(({ rollsBack, withdrawsTo }) => rollsBack || withdrawsTo !== undefined),
    version,
  );
  const placements = decided.filter(({ reaches }) => reaches).map((each) => nextPlacement(each, version, resync, now));
  const manifests = manifestsAfter(host, decided, issues);
  const { manifestsSince = host.desired.version } = host.desired;
  host.desired = { ...host.desired, placements, manifests, manifestsSince, rollbacks };
  if (issues) host.desired.undoneInputs = undoneInputsAfter(host, changed, version);
  // Versions of a history that the host never saw must not make it revert or retry anything.
  if (resync) Object.assign(host.desired, { rollbacks: [], undoneInputs: undefined, retryAt: 0 });
  // Whatever version a foreign catalog has, the host may revert of it only what this store's manifests list.
  if (resync && host.ahead?.catalog) Object.assign(host.desired, { resyncedAt: version, manifestsSince: 0 });
  if (issues) reissue(host, newId());
  if (resync) host.ahead = undefined;

  for (const each of decided) {
    if (isAffected(each, changed.includes(each))) host.changedIn = Math.max(host.changedIn, each.lastChange);
  }
  host.decisions++;
}

export function catalogOf(desired: Desired): Catalog {
  const { version, id, placements, manifests, manifestsSince, resyncedAt, retryAt, retried, rollbacks } = desired;
  const holds = holdsInCatalog(desired);
  const policies = placements.flatMap(({ namespace, assignments }) =>
    assignments.map(({ policy, revision, digest, since, changed }) => ({
      namespace,
      policy,
      revision,
      digest,
      since,
      changed,
    })),
  );
  const { undoneInputs, rebootTurn } = desired;
  return {
    version,
    id,
    policies,
    manifests,
    manifestsSince,
    resyncedAt,
    holds,
    retryAt,
    retried,
    rebootTurn,
    rollbacks,
    undoneInputs,
  };
}

/** Of its policies and its manifests. */
export function digestsOf({ placements, manifests = [] }: Desired): string[] {
  const digests = manifests.map(({ digest }) => digest);
  for (const { assignments } of placements) for (const { digest } of assignments) digests.push(digest);
  return digests;
}
