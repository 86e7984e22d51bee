import { isDeepStrictEqual } from 'node:util';
import { firstLevel } from '@trueup/shared/level';
import type { CatalogEntry, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Journal } from '../journal/journal.ts';
import type { Parts } from './parts.ts';
import { Declared } from './plan/declared.ts';
import { Departures, type Move } from './plan/departures.ts';
import { Plan } from './plan/plan.ts';
import { wantedAgain } from './plan/sameness.ts';
import { Lane, revertStep, type Step, stepsOf } from './plan/step.ts';
import { groupBy, StepIndex } from './plan/step-index.ts';
import { readDormant, recordDormant } from './state/dormant.ts';
import { appliedVersionsIn, recordProgress, versionsIn } from './state/progress.ts';

function retire(step: Step): void {
  step.retired = true;
  for (const set of [step.lane.due, step.lane.troubled, step.lane.unjudged]) set.delete(step);
}

/** What makes a move, beyond the catalog that the journal now holds. */
export interface Cause extends Pick<Move, 'abandoned' | 'unconfirmed'> {
  /** The version of the catalog that was held before, if this is a move to another. */
  from?: number;
}

export function heldManifests({ journal, bodies }: Parts): RenderedPolicy[] {
  return (journal.table('catalogs').get('held')?.manifests ?? []).flatMap(({ digest }) => bodies.get(digest) ?? []);
}

export function unconfirmedPolicies({ journal, bodies }: Parts): RenderedPolicy[] {
  return [...journal.table('trials').rows.values()].flatMap(
    ({ reverted, digest }) => (reverted && bodies.get(digest)) || [],
  );
}

/** An upgrade of the agent must not correct what its predecessor converged, so that waits for the policy's next change. */
export function asEnforced(journal: Journal, digest: string, policy: RenderedPolicy): RenderedPolicy {
  const level = journal.table('levels').get(digest);
  return level === undefined || policy.level === undefined
    ? policy
    : { ...policy, level: level > firstLevel ? level : undefined };
}

const isSameBody = (a: CatalogEntry | undefined, b: CatalogEntry | undefined): boolean =>
  a?.digest === b?.digest && a?.since === b?.since && isDeepStrictEqual(a?.changed, b?.changed);

/** Gives the lane the steps of this entry. Each takes over how far its predecessor had come. */
function fill(parts: Parts, lane: Lane, entry: CatalogEntry | undefined, before: StepIndex | undefined): void {
  const table = parts.journal.table('progress');
  const progress = table.get(lane.key);
  const policy = entry && parts.bodies.get(entry.digest);
  for (const step of lane.steps) retire(step);
  lane.held = policy && entry;
  lane.steps = policy
    ? stepsOf(lane, asEnforced(parts.journal, entry.digest, policy), versionsIn(entry), parts.providers.find, entry)
    : [];
  lane.hasProgressed = true;
  lane.checks = lane.steps.filter((step) => step.provider?.kind === 'check');
  parts.machine.protectState(lane.steps);
  const journalled = appliedVersionsIn(progress);
  for (const step of lane.steps) {
    const old = before?.withId(step.id).find((each) => each.lane === lane);
    if (!before) step.appliedVersion = journalled(step);
    else if (old?.hasConverged && old.sameAs(step)) step.appliedVersion = step.version;
    else if (old) step.appliedVersion = Math.min(old.appliedVersion, step.version - 1);
  }
  if (before && progress) recordProgress(table, lane, progress.version, lane.steps);
}

/** Journals what the move has to undo, and drops what was kept for resources that have left. */
function undo(parts: Parts, move: Omit<Move, 'replaced'>): void {
  const { after } = move;
  const { journal, notifications, intents, clock, scheduler } = parts;
  const replaced = journal.table('replaced');
  const reverts = journal.table('reverts');
  const unfinished = scheduler.plan.lanes.flatMap((lane) => lane.reverts);
  const calledOff = wantedAgain(unfinished, after.live);
  const departures = new Departures({ ...move, replaced: replaced.rows });
  for (const step of unfinished) {
    const left = reverts.get(step.key)?.left;
    const identity = left && calledOff.get(left.identity);
    if (left && identity !== undefined) replaced.set(identity, left.replaced);
    else if (!departures.isWithdrawn(step, scheduler.plan.declared)) continue;
    reverts.delete(step.key);
  }
  const undoing = departures.plan();
  after.dormant = new StepIndex(undoing.dormant);
  recordDormant(journal, undoing.dormant);
  notifications.keepOnly(() => [
    ...after.live.steps,
    ...undoing.dormant,
    ...unfinished.filter(({ key }) => reverts.get(key)),
  ]);
  for (const [identity, record] of undoing.records) replaced.set(identity, record);
  for (const revert of undoing.reverts) reverts.set(clock.id(), revert);
  for (const step of undoing.kept) intents.reportKept(step, `What this ${step.resource.type} did can't be undone.`);
}

/** Gives each lane a step for each of its reverts in the journal. Returns the new ones. */
function fillReverts(parts: Parts, lanes: Map<string, Lane>): Step[] {
  const records = parts.journal.table('reverts').rows;
  const byLane = groupBy(records, ([, record]) => [policyKey(record)]);
  for (const { namespace, policy } of records.values()) laneIn(lanes, namespace, policy);
  const added: Step[] = [];
  for (const lane of lanes.values()) {
    for (const step of lane.reverts) if (!records.has(step.key)) retire(step);
    const known = new Map(lane.reverts.map((step) => [step.key, step]));
    lane.reverts = (byLane.get(lane.key) ?? []).map(([key, record]) => {
      const step = known.get(key) ?? revertStep(lane, key, record, parts.providers.find);
      if (!known.has(key)) added.push(step);
      return step;
    });
  }
  return added;
}

function laneIn(lanes: Map<string, Lane>, namespace: string, policy: string): Lane {
  const lane = lanes.get(policyKey({ namespace, policy })) ?? new Lane(namespace, policy);
  lanes.set(lane.key, lane);
  return lane;
}

export function markPurges({ scheduler }: Parts): void {
  for (const step of scheduler.plan.live.steps) if (step.mindsOthers) scheduler.mark(step, 'due');
}

/**
 * Makes the scheduler work on the catalog that the journal holds. Policies that didn't change keep their steps.
 * `cause` is absent at the start, when there is nothing to move away from. It doesn't await, so all that it
 * journals becomes durable together.
 */
export function install(parts: Parts, cause?: Cause): void {
  const { journal, scheduler, trials } = parts;
  const catalog = journal.table('catalogs').get('held');
  const entries = new Map(catalog?.policies.map((entry) => [policyKey(entry), entry]));
  const before = cause && scheduler.plan.live;
  const lanes = new Map(scheduler.plan.lanes.map((lane) => [lane.key, lane]));
  for (const { namespace, policy } of entries.values()) laneIn(lanes, namespace, policy);
  const refilled = [...lanes.values()].filter((lane) => {
    lane.entry = entries.get(lane.key);
    lane.report = undefined;
    const enforced = lane.entry && trials.enforced(lane.entry);
    if (isSameBody(lane.held, enforced)) return false;
    fill(parts, lane, enforced, before);
    return true;
  });
  const live = new StepIndex([...lanes.values()].flatMap((lane) => lane.steps));
  const manifests = heldManifests(parts);
  const declared = new Declared(live, {
    manifests,
    unconfirmed: unconfirmedPolicies(parts),
    find: parts.providers.find,
  });
  const earlier = scheduler.plan.declared;
  declared.dormant = before ? earlier.dormant : new StepIndex(readDormant(journal, parts.bodies, parts.providers.find));
  const hasMoved = before && (refilled.length > 0 || !declared.waitsAs(earlier));
  if (hasMoved) {
    const { from = catalog?.version ?? 0, ...why } = cause;
    const unenforced = [...lanes.values()].filter(({ held }) => held && !parts.bodies.get(held.digest)?.enforce);
    undo(parts, {
      ...why,
      before: earlier.dormant.steps.length === 0 ? before : new StepIndex([...before.steps, ...earlier.dormant.steps]),
      after: declared,
      manifests: from >= (catalog?.manifestsSince ?? Number.POSITIVE_INFINITY) ? manifests : undefined,
      resyncedAt: catalog?.resyncedAt,
      unenforced: new Set(unenforced.map(({ key }) => key)),
      isAlias: parts.machine.aliasesIn(declared),
    });
  }
  const reverts = fillReverts(parts, lanes);
  const progress = journal.table('progress');
  for (const key of progress.rows.keys()) if (!entries.has(key)) progress.delete(key);

  // The catalog's order, not the order of arrival, so that a restart changes nothing.
  const leaving = [...lanes.values()].filter((lane) => !lane.entry && lane.reverts.length > 0);
  const plan = new Plan([...leaving, ...[...entries.keys()].flatMap((key) => lanes.get(key) ?? [])], declared);
  parts.secrecy.follow(plan.order);
  parts.once.prune([...live.steps, ...declared.dormant.steps]);
  const isUnshielded = parts.holds.refresh();
  scheduler.load(plan);
  for (const step of reverts) scheduler.mark(step, 'due');
  for (const lane of refilled) for (const step of lane.steps) scheduler.mark(step, 'due');
  if (hasMoved || isUnshielded) markPurges(parts);
}
