// Writes what `advance` has decided.

import type { Host } from '../model/host.ts';
import {
  isInCurrentStep,
  isPending,
  type Participant,
  type PolicyChange,
  type RolloutRecord,
} from '../model/rollout.ts';
import type { Course, Turn } from './course.ts';
import { announce } from './record-change.ts';
import { isJudged, type Next } from './steps/advance.ts';
import { type Choice, changesTaken, type Step } from './steps/choose-steps.ts';
import { canTakeStep, labelsDigest, priorFailuresOf } from './steps/health.ts';
import { nextOpening } from './steps/windows.ts';

type Wait = Extract<Next, { action: 'wait' }>;

/** What the record says while it waits. A paused rollout keeps the reason for which it was paused. */
export function whileWaiting({ state, passed }: RolloutRecord, next: Wait): Partial<RolloutRecord> {
  if (state === 'paused') return {};
  const { soakingSince, reason, until } = next;
  return { soakingSince, reason, waits: passed ? { for: next.for, until } : undefined };
}

/** A host that an unfinished rollout left may fail because of that revision, which the other hosts are yet to get. */
async function priorFailuresOn({ tx, rollout, participants }: Turn, hosts: Host[]): Promise<Map<string, string[]>> {
  const leftOver = new Set([
    ...rollout.before.targets.map(([name]) => name),
    ...participants.flatMap(({ name, leftOver }) => (leftOver ? name : [])),
  ]);
  const names = hosts.map(({ name }) => name).filter((name) => leftOver.has(name));
  const earlier = await tx.rollouts.earlierFailures(rollout, names);
  return new Map(
    hosts.map((host) => {
      const failedThen = new Set(earlier.get(host.name));
      const failures = priorFailuresOf(host, rollout.namespace);
      return [host.name, leftOver.has(host.name) ? failures.filter((each) => failedThen.has(each)) : failures];
    }),
  );
}

/**
 * A catch-up stops judging its hosts while it waits for others. The canaries of a proof that isn't whole are judged again
 * beside the next one, since they may have failed or lost the change meanwhile. One that is away has nothing new to tell.
 */
async function withEarlierCanaries(
  { tx, rollout, participants, proofs }: Turn,
  choice: Choice,
): Promise<Participant[]> {
  if (rollout.beside?.kind !== 'catch-up') return participants;
  const isRecalled = ({ name, status, done, changes }: Participant): boolean =>
    done === true &&
    status !== 'failed' &&
    choice.available.has(name) &&
    changes.some((change) => change.state === 'passed' && !proofs.isProven(change));
  const recalled = new Map(participants.filter(isRecalled).map((each) => [each.name, { ...each, done: undefined }]));
  await tx.rollouts.saveParticipants(rollout.id, [...recalled.values()]);
  return participants.map((each) => recalled.get(each.name) ?? each);
}

/**
 * The apply may have found that an unproven policy does nothing new on a host, which then needs no canary. That was under
 * the labels that it had then. These are the step's hosts that have others now, with that finding taken back.
 */
function relabelledAmong({ rollout, participants, proofs }: Turn, hosts: Map<string, Host>): Participant[] {
  if (rollout.beside?.kind === 'inputs') return [];
  const unproven = proofs.unprovenAmong(rollout.toProve ?? []);
  const isExcused = (change: PolicyChange): boolean =>
    isPending(change) && (change.idle ?? change.proven ?? false) && unproven.includes(change.policy);
  return participants.flatMap((participant): Participant | [] => {
    const { name, labels, changes } = participant;
    const host = hosts.get(name);
    if (!host || !changes.some(isExcused) || labels === undefined || labels === labelsDigest(host)) return [];
    return {
      ...participant,
      changes: changes.map((each) => (isExcused(each) ? { ...each, idle: undefined, proven: undefined } : each)),
    };
  });
}

async function startStep(course: Course, turn: Turn, { hosts: names, isCanary }: Step, choice: Choice): Promise<void> {
  const { tx, rollout, proofs } = turn;
  const hosts = await tx.hosts.byName(names);
  const relabelled = relabelledAmong(turn, hosts);
  // The next turn chooses the step again.
  if (relabelled.length > 0) return tx.rollouts.saveParticipants(rollout.id, relabelled);
  const participants = isCanary ? await withEarlierCanaries(turn, choice) : turn.participants;
  const failures = await priorFailuresOn(turn, [...hosts.values()].filter(canTakeStep));
  const step = isCanary && proofs.provenKeys.length === 0 ? Math.max(1, rollout.step) : rollout.step + 1;
  const round = (rollout.round ?? rollout.step) + 1;
  const moving = participants.flatMap((participant): Participant | [] => {
    const [host, failing] = [hosts.get(participant.name), failures.get(participant.name)];
    if (!host || !failing) return [];
    return {
      ...participant,
      ...{ step, round, status: 'moving', message: undefined, done: undefined, labels: labelsDigest(host) },
      changes: changesTaken(participant, proofs, choice.awaiting),
      // What has begun to fail since its earlier step in this rollout is no excuse.
      priorFailures: isJudged(participant) ? participant.priorFailures : failing,
    };
  });
  const [first] = moving;
  if (!first) return;
  await tx.rollouts.saveParticipants(rollout.id, moving);
  await course.move(turn, moving);
  Object.assign(rollout, {
    ...{ step, round, passed: false, stepStartedAt: tx.now, reason: undefined, waits: undefined, skipsSoak: undefined },
    isCanaryStep: isCanary || undefined,
    spreadValue: choice.spread?.get(first.name),
    needsPromotion: rollout.needsPromotion || (isCanary && rollout.settings.promote === 'manual') || undefined,
  } satisfies Partial<RolloutRecord>);
  const who = moving.length === 1 ? first.name : `${moving.length} hosts`;
  const late = rollout.beside?.kind === 'catch-up' ? ', catching up' : '';
  announce(
    tx,
    rollout,
    'rollout.step',
    `${course.subject(rollout)} goes to ${who} (${isCanary ? 'canary' : `step ${step}`}${late}).`,
  );
}

async function passStep({ tx, rollout, participants }: Turn): Promise<void> {
  const passing = participants.filter((each) => isJudged(each) && isInCurrentStep(each, rollout));
  await tx.rollouts.saveParticipants(
    rollout.id,
    passing.map((each) => ({
      ...each,
      changes: each.changes.map((change) => (change.state === 'taken' ? { ...change, state: 'passed' } : change)),
    })),
  );
  Object.assign(rollout, { passed: true, soakingSince: undefined, skipsSoak: undefined, stepStartedAt: tx.now });
}

/**
 * The hosts of a catch-up, or of a round of inputs, are judged for as long as it is at work, and not while it waits for
 * others to return. A late host that failed within `max_failed` is free from then on to take its other changes.
 */
async function stopJudging({ tx, rollout, participants }: Turn): Promise<void> {
  if (!rollout.beside) return;
  const isTolerated = ({ status, done }: Participant): boolean =>
    rollout.beside?.kind === 'catch-up' && status === 'failed' && !done;
  await tx.rollouts.saveParticipants(
    rollout.id,
    participants.filter((each) => isJudged(each) || isTolerated(each)).map((each) => ({ ...each, done: true })),
  );
}

export async function takeTurn(course: Course, turn: Turn, next: Next, choice: Choice): Promise<void> {
  const { tx, rollout, proofs } = turn;
  rollout.proven = proofs.provenKeys;
  if (!rollout.needsPromotion || next.action === 'complete') await course.shareProofs?.(turn);
  switch (next.action) {
    case 'wait':
      if (rollout.state === 'running' && rollout.passed && next.reason !== rollout.reason)
        rollout.stepStartedAt = tx.now;
      if (next.for === 'hosts' || next.for === 'canary') await stopJudging(turn);
      Object.assign(rollout, whileWaiting(rollout, next));
      break;
    case 'pass':
      await passStep(turn);
      break;
    case 'step':
      // The window may have closed while this write waited for its turn.
      if (nextOpening(rollout.settings.windows, tx.now) === undefined) await startStep(course, turn, next, choice);
      break;
    case 'fail':
      Object.assign(rollout, { soakingSince: undefined, waits: undefined });
      await course.fail(turn, next.reason, next.undo);
      break;
    case 'complete':
      await stopJudging(turn);
      await course.complete(turn);
  }
  // A rollback discards the catch-up that asked for it.
  if (await tx.rollouts.find(rollout.namespace, rollout.id)) await tx.rollouts.save(rollout);
}
