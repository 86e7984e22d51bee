// Which hosts go next. A host takes all of its changes that can go in one step, since a site's policies may depend on each
// other in ways that it doesn't declare. So it can be a canary only if each of its unproven changes has room for one more.
// Where several tiers share a changed policy, one tier's canary proves that policy before the others' follow.

import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import { groupBy } from '@trueup/shared/group-by';
import {
  type Goal,
  isLimited,
  lastProven,
  type Participant,
  type PolicyChange,
  type RolloutRecord,
} from '../../model/rollout.ts';
import { activeKey, type Proofs, proofKey, sizeOf } from './proof.ts';

/** What the fleet allows at this moment. */
export interface Choice {
  /** The hosts that are connected, and neither paused nor ahead. */
  available: ReadonlySet<string>;
  /** The policies whose `waits_for` is not met. */
  awaiting: ReadonlySet<string>;
  /** The hosts of `canary_hosts`. */
  pool?: ReadonlySet<string>;
  /** With `spread`: that label's value, for each host that has it. */
  spread?: ReadonlyMap<string, string>;
}

export interface Step {
  hosts: string[];
  /** Each of its hosts takes a change that is unproven. */
  isCanary: boolean;
}

export interface StepInputs extends Choice {
  rollout: Pick<RolloutRecord, 'limit' | 'spreadValue' | 'earlier'>;
  settings: RolloutSettings;
  participants: Participant[];
  proofs: Proofs;
}

export function canGo({ state, kind, policy }: PolicyChange, awaiting: Choice['awaiting']): boolean {
  return state === 'waiting' && !(kind === 'update' && awaiting.has(policy));
}

function canariesAmong(ready: Participant[], { rollout, proofs, awaiting, pool, spread }: StepInputs): string[] {
  const usesPool = new Map<string, boolean>();
  /** A change that reaches no host of `canary_hosts` takes its canaries elsewhere, or it could never be proven. */
  const isEligible = ({ name }: Participant, change: PolicyChange): boolean => {
    if (!pool || pool.has(name) || change.installed) return true;
    const key = proofKey(change);
    const isCandidate = (other: Participant): boolean =>
      pool.has(other.name) && (!isLimited(rollout) || !!other.inLimit);
    if (!usesPool.has(key)) usesPool.set(key, proofs.hostsWith(change).some(isCandidate));
    return !usesPool.get(key);
  };

  const chosen: string[] = [];
  const taken = new Map<string, number>();
  for (const idle of [false, true]) {
    for (const participant of ready) {
      const changes = participant.changes.filter((change) => canGo(change, awaiting) && !proofs.isProven(change));
      if (changes.length === 0 || changes.every((change) => change.idle) !== idle) continue;
      // A host with nothing to do is a canary only for want of one that has.
      if (idle && changes.some((change) => taken.has(activeKey(change)))) continue;
      const fits = (change: PolicyChange): boolean =>
        (taken.get(proofKey(change)) ?? 0) < proofs.roomFor(change) && isEligible(participant, change);
      const [first = participant.name] = chosen;
      if (!changes.every(fits) || spread?.get(first) !== spread?.get(participant.name)) continue;
      chosen.push(participant.name);
      for (const key of changes.map(proofKey)) taken.set(key, (taken.get(key) ?? 0) + 1);
    }
  }
  return chosen;
}

function batchesAmong(ready: Participant[], inputs: StepInputs): string[][] {
  const { rollout, settings, participants, proofs, awaiting, spread } = inputs;
  const proven = ready.filter(({ changes }) =>
    changes.every((each) => !canGo(each, awaiting) || proofs.isProven(each)),
  );
  // A host with a policy that still waits for others would need a second step for it, so it goes last.
  const whole = proven.filter(({ changes }) =>
    changes.every((each) => each.state !== 'waiting' || canGo(each, awaiting)),
  );
  const names = (whole.length > 0 ? whole : proven).map(({ name }) => name);
  const total = participants.length + (rollout.earlier?.hosts ?? 0);
  const size = Math.max(1, sizeOf(settings.batch, total, Math.ceil));

  // One value of the label is finished before the next begins.
  const isCurrent = (value: string | undefined): number => Number(value === rollout.spreadValue);
  const groups = [...groupBy(names, (name) => spread?.get(name))].sort(([a], [b]) => isCurrent(b) - isCurrent(a));
  return groups.flatMap(([, group]) =>
    Array.from({ length: Math.ceil(group.length / size) }, (_, index) => group.slice(index * size, (index + 1) * size)),
  );
}

/** A step of canaries, if some change can have one. Otherwise the batches of all hosts whose changes are proven. */
export function chooseSteps(inputs: StepInputs): Step[] {
  const { rollout, participants, available, awaiting } = inputs;
  const ready = participants.filter(
    ({ name, status, inLimit, changes }) =>
      status !== 'failed' &&
      available.has(name) &&
      (inLimit || !isLimited(rollout)) &&
      changes.some((change) => canGo(change, awaiting)),
  );
  const canaries = canariesAmong(ready, inputs);
  if (canaries.length > 0) return [{ hosts: canaries, isCanary: true }];
  return batchesAmong(ready, inputs).map((hosts) => ({ hosts, isCanary: false }));
}

/**
 * With no step to take: whether the rollout has yet to try its revision anywhere, and could if the right host were there.
 * It then waits for that host, and fails without it.
 */
export function lacksCanary(
  { rollout, participants, proofs, available, awaiting }: StepInputs,
  { before, step }: { before: Pick<Goal, 'revision' | 'unproven'>; step: number },
): boolean {
  const sound = participants.filter(({ status }) => status !== 'failed');
  if (isLimited(rollout))
    return step === 0 && sound.some(({ inLimit, changes }) => inLimit && changes.some((each) => canGo(each, awaiting)));
  if (proofs.provenKeys.length > 0) return false;

  // What an earlier revision left unproven has been waiting for its hosts all along, and must not fail this one.
  const isOwn = ({ policy }: PolicyChange): boolean =>
    lastProven(before.unproven, policy, before.revision) === undefined;
  const needsCanary = (change: PolicyChange): boolean =>
    canGo(change, awaiting) && !proofs.isProven(change) && isOwn(change);
  // With fewer connected hosts than `canary` asks for, those that are away finish the proof when they catch up.
  const hasPassed = sound.some(({ changes }) => changes.some(({ state }) => state === 'passed'));
  return sound.some(({ name, changes }) => changes.some(needsCanary) && (!hasPassed || available.has(name)));
}

/** The host's changes once it has taken its step. */
export function changesTaken({ changes }: Participant, proofs: Proofs, awaiting: Choice['awaiting']): PolicyChange[] {
  return changes.map((change) =>
    canGo(change, awaiting) ? { ...change, state: 'taken', canary: !proofs.isProven(change) || undefined } : change,
  );
}
