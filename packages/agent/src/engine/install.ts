import { isDeepStrictEqual } from 'node:util';
import type { CatalogEntry } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Parts } from './parts.ts';
import { Plan } from './plan.ts';
import { appliedVersionsIn, recordProgress, versionsIn } from './progress.ts';
import { type Move, planUndoing, stepsWith } from './reverts.ts';
import { Lane, revertStep, type Step, stepsOf } from './step.ts';
import { groupBy, StepIndex } from './step-index.ts';

function retire(step: Step): void {
  step.retired = true;
  for (const set of [step.lane.due, step.lane.troubled, step.lane.unjudged]) set.delete(step);
}

/** A purge has more to remove once a resource below it has left, in whatever policy. */
function mindsOthers(step: Step): boolean {
  const watches = step.ask((provider, resource) => provider.watches?.(resource)) ?? [];
  return watches.some((watch) => 'path' in watch && watch.depth !== undefined);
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
  lane.steps = policy ? stepsOf(lane, policy, versionsIn(entry), parts.providers.find) : [];
  lane.hasProgressed = true;
  lane.checks = lane.steps.filter((step) => step.provider?.judges);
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
  const { journal, notifications, intents, clock } = parts;
  const replaced = journal.table('replaced');
  const reverts = journal.table('reverts');
  for (const [key, { left }] of reverts.rows) {
    if (!left || stepsWith(after, left.identity).length === 0) continue;
    replaced.set(left.identity, left.replaced);
    reverts.delete(key);
  }
  const reverting = new Set([...reverts.rows.values()].map(({ resource }) => resource.id));
  notifications.keepOnly((id) => reverting.has(id) || after.withId(id).length > 0);
  const undoing = planUndoing({ ...move, replaced: replaced.rows });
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

/**
 * Makes the scheduler work on the catalog that the journal holds. Policies that didn't change keep their steps.
 * `isAbandoned` is absent at the start, when there is nothing to move away from. It doesn't await, so all that it
 * journals becomes durable together.
 */
export function install(parts: Parts, isAbandoned?: (lane: Lane) => boolean): void {
  const { journal, scheduler, trials } = parts;
  const entries = new Map(
    journal
      .table('catalogs')
      .get('held')
      ?.policies.map((entry) => [policyKey(entry), entry]),
  );
  const before = isAbandoned && scheduler.plan.live;
  const lanes = new Map(scheduler.plan.lanes.map((lane) => [lane.key, lane]));
  for (const { namespace, policy } of entries.values()) laneIn(lanes, namespace, policy);
  const keysOf = (test: (lane: Lane) => unknown): Set<string> =>
    new Set([...lanes.values()].filter(test).map(({ key }) => key));
  const advancing = keysOf(({ key, entry }) => entry && (entries.get(key)?.revision ?? 0) > entry.revision);
  const refilled = [...lanes.values()].filter((lane) => {
    lane.entry = entries.get(lane.key);
    lane.report = undefined;
    const enforced = lane.entry && trials.enforced(lane.entry);
    if (isSameBody(lane.held, enforced)) return false;
    fill(parts, lane, enforced, before);
    return true;
  });
  const live = new StepIndex([...lanes.values()].flatMap((lane) => lane.steps));
  const hasMoved = before && refilled.length > 0;
  const unenforced = keysOf(({ held }) => held && !parts.bodies.get(held.digest)?.enforce);
  if (hasMoved) undo(parts, { before, after: live, isAbandoned, advancing, unenforced });
  const reverts = fillReverts(parts, lanes);
  const progress = journal.table('progress');
  for (const key of progress.rows.keys()) if (!entries.has(key)) progress.delete(key);

  // The catalog's order, not the order of arrival, so that a restart changes nothing.
  const leaving = [...lanes.values()].filter((lane) => !lane.entry && lane.reverts.length > 0);
  const plan = new Plan([...leaving, ...[...entries.keys()].flatMap((key) => lanes.get(key) ?? [])], live);
  parts.secrecy.follow(plan.order);
  parts.once.prune(live.steps);
  parts.holds.refresh();
  scheduler.load(plan);
  for (const step of reverts) scheduler.mark(step, 'due');
  for (const lane of refilled) for (const step of lane.steps) scheduler.mark(step, 'due');
  if (hasMoved) for (const step of live.steps.filter(mindsOthers)) scheduler.mark(step, 'due');
}
