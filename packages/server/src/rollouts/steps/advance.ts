import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { RolloutWait } from '@trueup/shared/api/rollouts';
import { formatDuration } from '@trueup/shared/duration';
import {
  hasGone,
  isInCurrentStep,
  isLimited,
  isPending,
  type Participant,
  type PolicyChange,
  type RolloutRecord,
} from '../../model/rollout.ts';
import { type Choice, chooseSteps, lacksCanary, type Step } from './choose-steps.ts';
import type { Health } from './health.ts';
import { hasLostAllCanaries, heldProofs, Proofs, sizeOf, standingProofs } from './proof.ts';
import { nextOpening } from './windows.ts';

/** How long a host may be away, as when the change restarts its agent, before that is a failure. */
const silenceGraceMs = 20_000;
/** After a server starts, its hosts need longer than that to come back. */
export const reconnectGraceMs = 120_000;
/** How long a busy reconciler may take to show whether the last step has unblocked a policy. */
const unblockingGraceMs = 10_000;

export interface Situation extends Choice {
  rollout: RolloutRecord;
  settings: RolloutSettings;
  participants: Participant[];
  /** Of those that have moved. One that isn't listed keeps its status. */
  health: ReadonlyMap<string, Health>;
  /** The ephemeral hosts among those. */
  ephemeral?: ReadonlySet<string>;
  /** Some catalogs are still to be decided, so what is blocked may be about to change. */
  isReconciling: boolean;
  now: number;
  /** Time that no server was watching doesn't count against a host. */
  watchingSince: number;
}

/** What a late failure takes back. */
export type Undo = { of: 'revision' } | { of: 'policies'; policies: string[] } | { of: 'nothing'; why: string };

export type Next =
  | { action: 'wait'; for: RolloutWait['for']; soakingSince?: number; reason?: string; until?: number }
  /** Before these two, the caller makes sure that `hosts` still answer. */
  | { action: 'pass' | 'complete'; hosts: string[] }
  | ({ action: 'step' } & Step)
  | { action: 'fail'; reason: string; undo?: Undo };

const waitsForAnswer = 'It waits for a host that has gone silent.';

export const isJudged = ({ step, status, done }: Participant): boolean => step > 0 && status !== 'failed' && !done;

const namesOf = (participants: Participant[]): string[] => participants.map(({ name }) => name);

/** For how long the rollout has been in its step, or has waited for its present reason, while a server watched. */
function elapsed({ rollout, now, watchingSince }: Situation): number {
  return now - Math.max(rollout.stepStartedAt, watchingSince);
}

function judged(participant: Participant, situation: Situation): Participant {
  const { rollout, settings, health, now, watchingSince } = situation;
  const seen = health.get(participant.name);
  if (!seen || !isJudged(participant)) return participant;
  const isCurrent = isInCurrentStep(participant, rollout);
  if (seen.health === 'healthy') {
    const changes = participant.changes.map((change): PolicyChange => {
      const missing = hasGone(change) && seen.missing?.find(({ policy }) => policy === change.policy);
      return missing ? { ...change, state: missing.state } : change;
    });
    const message = seen.missing?.[0]?.message;
    return { ...participant, changes, status: isCurrent ? 'healthy' : participant.status, message };
  }
  const failed = (message: string): Participant => ({ ...participant, status: 'failed', message });
  if (seen.health === 'failed') return failed(seen.message);

  if (seen.health === 'silent') {
    const grace = Math.min(seen.since <= watchingSince ? reconnectGraceMs : silenceGraceMs, settings.stepTimeoutMs);
    // A host that stays connected and answers no probe has no time at which it left.
    const isOverdue = rollout.reason === waitsForAnswer && elapsed(situation) >= settings.stepTimeoutMs;
    if (isOverdue || now - Math.max(seen.since, watchingSince) >= grace) return failed(seen.message);
    if (!isCurrent) return { ...participant, message: seen.message };
  }
  if (!isCurrent) return participant;
  // One that was healthy has the length of the soak on top, so that a short lapse late in it is not a timeout.
  const allowed = settings.stepTimeoutMs + (participant.status === 'healthy' ? settings.soakMs : 0);
  // A step can't pass while the rollout is paused, so it can't run out of time for a host that was healthy.
  const isExcused = rollout.state === 'paused' && participant.status === 'healthy';
  const spent = Math.min(elapsed(situation), now - ((seen.health === 'moving' && seen.timedFrom) || 0));
  if (spent < allowed || isExcused) return { ...participant, message: seen.message };
  return failed(`It was not healthy within ${formatDuration(settings.stepTimeoutMs)}. ${seen.message}`);
}

/** Autoscaling takes hosts away at any time. Only of a canary is it worth assuming that the change did it. */
function judgedOrGone(participant: Participant, situation: Situation): Participant | [] {
  const { name, changes } = participant;
  const now = judged(participant, situation);
  const failsBySilence =
    isJudged(participant) && now.status === 'failed' && situation.health.get(name)?.health === 'silent';
  return failsBySilence && situation.ephemeral?.has(name) && !changes.some(({ canary }) => canary) ? [] : now;
}

function failureOf(participants: Participant[], { rollout, settings }: Situation): string | undefined {
  const failures = participants.filter(({ status }) => status === 'failed');
  const [first] = failures;
  if (!first) return undefined;
  const { hosts = 0, failed = 0 } = rollout.earlier ?? {};
  const goingOn = participants.filter(({ status, failedEarlier }) => failedEarlier && status !== 'failed').length;
  const allowed = sizeOf(settings.maxFailed, participants.length + hosts, Math.floor) - failed - goingOn;
  if (failures.length <= allowed && !hasLostAllCanaries(participants)) return undefined;
  const others = failures.length > 1 ? ` (and ${failures.length - 1} more)` : '';
  return `${first.name} failed${others}: ${first.message}`;
}

function withinStep(participants: Participant[], { rollout, settings, health, now }: Situation): Next {
  const healthOf = ({ name }: Participant): Health['health'] | undefined => health.get(name)?.health;
  const moved = participants.filter(isJudged);
  const current = moved.filter((each) => isInCurrentStep(each, rollout));
  if (current.some((each) => healthOf(each) !== 'healthy') || moved.some((each) => healthOf(each) === 'silent'))
    return { action: 'wait', for: 'step' };
  const soakingSince = rollout.soakingSince ?? now;
  const soaks = !rollout.skipsSoak && current.some(({ changes }) => changes.some(({ state }) => state === 'taken'));
  if (soaks && now - soakingSince < settings.soakMs) return { action: 'wait', for: 'soak', soakingSince };
  return { action: 'pass', hosts: namesOf(current) };
}

function waitForWindow({ settings, now }: Situation): Next | undefined {
  const until = nextOpening(settings.windows, now);
  return until === undefined
    ? undefined
    : { action: 'wait', for: 'window', reason: 'It waits for a maintenance window.', until };
}

const waitForPromotion: Next = { action: 'wait', for: 'promotion', reason: 'It waits for "trueup rollout promote".' };

/** No host can take a step now. `left` are those with a change that has not gone. */
function withoutStep(left: Participant[], proofs: Proofs, situation: Situation): Next | undefined {
  const { rollout, settings, available, isReconciling, now, watchingSince } = situation;
  const settling = 'It waits for catalogs to be compiled.';
  const mayUnblock = left.some(({ name }) => available.has(name)) || rollout.beside?.kind === 'catch-up';
  const hasSettled =
    rollout.reason !== undefined && (rollout.reason !== settling || elapsed(situation) >= unblockingGraceMs);
  if (isReconciling && mayUnblock && !hasSettled) return { action: 'wait', for: 'step', reason: settling };

  if (rollout.beside) {
    if (left.length === 0) return undefined;
    const isReady = ({ name, changes }: Participant): boolean =>
      available.has(name) && changes.some(({ state }) => state === 'waiting');
    if (rollout.needsPromotion) return waitForPromotion;
    const otherwise = rollout.beside.kind === 'inputs' ? 'busy with another change' : 'blocked';
    return left.some(isReady)
      ? { action: 'wait', for: 'canary', reason: 'It waits for a host that can be a canary.' }
      : { action: 'wait', for: 'hosts', reason: `It waits for hosts that are offline, paused or ${otherwise}.` };
  }
  if (lacksCanary({ ...situation, proofs }, rollout)) {
    const which = isLimited(rollout) ? 'host of the limit' : settings.canaryHosts ? 'host of canary_hosts' : 'host';
    const hasOne = situation.participants.some(({ changes }) => changes.some(({ state }) => state === 'passed'));
    const reason = hasOne
      ? `It needs another canary, and no further affected ${which} is connected and enforcing.`
      : `No affected ${which} is connected and enforcing, so none can be a canary.`;
    // A wait for a window, or an earlier canary's soak, is not time in which a canary was sought.
    const isOverdue = rollout.reason === reason && elapsed(situation) >= settings.stepTimeoutMs;
    return (
      waitForWindow(situation) ?? (isOverdue ? { action: 'fail', reason } : { action: 'wait', for: 'canary', reason })
    );
  }
  if (isLimited(rollout) || (rollout.needsPromotion && left.length > 0)) return waitForPromotion;
  // Hosts that a restart cut off get time to return, so that a failure on them still undoes the whole revision.
  const isCutOff =
    watchingSince > rollout.startedAt && now - watchingSince < Math.min(reconnectGraceMs, settings.stepTimeoutMs);
  const isAway = ({ name, changes }: Participant): boolean =>
    !available.has(name) && changes.some(({ state }) => state === 'waiting');
  return isCutOff && left.some(isAway)
    ? { action: 'wait', for: 'hosts', reason: 'It waits for hosts to reconnect.' }
    : undefined;
}

function betweenSteps(participants: Participant[], proofs: Proofs, situation: Situation): Next {
  const { rollout, health } = situation;
  const moved = participants.filter(isJudged);
  if (moved.some(({ name }) => health.get(name)?.health === 'silent'))
    return { action: 'wait', for: 'step', reason: waitsForAnswer };
  const [step] = chooseSteps({ ...situation, participants, proofs });
  if (step && rollout.needsPromotion && !step.isCanary) return waitForPromotion;
  if (step) return waitForWindow(situation) ?? { action: 'step', ...step };
  const left = participants.filter(({ status, changes }) => status !== 'failed' && changes.some(isPending));
  return withoutStep(left, proofs, { ...situation, participants }) ?? { action: 'complete', hosts: namesOf(moved) };
}

export interface Advance {
  participants: Participant[];
  proofs: Proofs;
  next: Next;
}

/** How an open rollout's hosts stand, and what it does next. A paused one is judged too, but does nothing. */
export function advance(situation: Situation): Advance {
  const { rollout, settings, pool } = situation;
  const participants = situation.participants.flatMap((participant) => judgedOrGone(participant, situation));
  // What a catch-up proves is the namespace's at once, unless it awaits a promotion, and new hosts may have taken it.
  const isShared = rollout.beside?.kind === 'catch-up' && !rollout.needsPromotion;
  const standing = isShared ? (rollout.proven ?? []) : standingProofs(participants, rollout.proven);
  // Only a revision's own rollout lists every host that has taken its changes.
  const proven = rollout.beside ? standing : heldProofs(participants, standing);
  const proofs = new Proofs(participants, settings, proven, pool);
  const nextAction = (): Next => {
    if (rollout.state === 'paused') return { action: 'wait', for: 'resume' };
    const reason = failureOf(participants, situation);
    if (reason !== undefined) return { action: 'fail', reason };
    return rollout.passed ? betweenSteps(participants, proofs, situation) : withinStep(participants, situation);
  };
  return { participants, proofs, next: nextAction() };
}
