// Proof belongs to a change of a policy, and not to a revision. A change is proven once enough hosts have taken it,
// still have it, and have passed their step. A policy's update and its removal are different changes.

import type { RolloutSettings, Share } from '@trueup/language/site/rollout-settings';
import { append } from '@trueup/shared/group-by';
import { hasGone, isPending, type Participant, type PolicyChange } from '../../model/rollout.ts';

export function sizeOf(share: Share, total: number, round: (n: number) => number): number {
  return 'count' in share ? share.count : round((total * share.percent) / 100);
}

/** Hosts with nothing to do prove a change only for each other, so theirs has a key of its own. */
export function proofKey({ kind, policy, idle }: PolicyChange): string {
  return `${kind} ${policy}${idle ? ' idle' : ''}`;
}

/** The key of the same change on hosts where it does something. */
export const activeKey = (change: PolicyChange): string => proofKey({ ...change, idle: undefined });

interface Entry {
  participant: Participant;
  change: PolicyChange;
}

/** How each change of a rollout stands. */
export class Proofs {
  readonly #entries = new Map<string, Entry[]>();
  readonly #proven: Set<string>;
  /** How many more canaries each unproven change may have. */
  readonly #room = new Map<string, number>();

  /** `proven` are the keys that were proven earlier, which stay so. `pool` has the hosts of `canary_hosts`. */
  constructor(
    participants: Participant[],
    { canary }: Pick<RolloutSettings, 'canary'>,
    proven: string[] = [],
    pool?: ReadonlySet<string>,
  ) {
    this.#proven = new Set(proven);
    for (const participant of participants) {
      for (const change of participant.changes) {
        if (!change.proven && change.state !== 'missed')
          append(this.#entries, proofKey(change), { participant, change });
      }
    }
    for (const [key, entries] of this.#entries) {
      const sound = entries.filter(({ participant }) => participant.status !== 'failed');
      const isInPool = ({ participant }: Entry): boolean => pool?.has(participant.name) ?? false;
      const possible = sound.some(isInPool) ? sound.filter((each) => isInPool(each) || hasGone(each.change)) : sound;
      const needed = Math.min(sizeOf(canary, entries.length, Math.ceil), Math.max(1, possible.length));
      if (sound.filter(({ change }) => change.state === 'passed').length >= needed) this.#proven.add(key);
      else this.#room.set(key, needed - sound.filter(({ change }) => hasGone(change)).length);
    }
  }

  get provenKeys(): string[] {
    return [...this.#proven];
  }

  isProven(change: PolicyChange): boolean {
    return change.proven === true || this.#proven.has(proofKey(change)) || this.#proven.has(activeKey(change));
  }

  roomFor(change: PolicyChange): number {
    return this.#room.get(proofKey(change)) ?? 0;
  }

  /** The hosts that have this change, and have not failed. */
  hostsWith(change: PolicyChange): Participant[] {
    const entries = this.#entries.get(proofKey(change)) ?? [];
    return entries.map(({ participant }) => participant).filter(({ status }) => status !== 'failed');
  }

  /** One of each change that is not proven. */
  unproven(): PolicyChange[] {
    return [...this.#entries.values()].flatMap(([first]) =>
      first && !this.isProven(first.change) ? first.change : [],
    );
  }

  /** Those of these policies that aren't proven. One whose hosts have all left is among them: nothing has tried it. */
  unprovenAmong(policies: string[]): string[] {
    const open = new Set(this.unproven().flatMap(({ kind, policy }) => (kind === 'cleanup' ? [] : policy)));
    const tried = (policy: string): boolean =>
      (['update', 'removal'] as const).some((kind) => this.isProven({ policy, kind, state: 'waiting', idle: true }));
    return policies.filter((policy) => open.has(policy) || !tried(policy));
  }
}

/**
 * Those of these proofs that still stand. One is lost if its canary fails or loses the change before any other host has
 * taken it, as can happen during a wait for a window or a promotion.
 */
export function standingProofs(participants: Participant[], proven: string[] = []): string[] {
  const [doubted, spread] = [new Set<string>(), new Set<string>()];
  for (const { status, changes } of participants) {
    for (const change of changes) {
      if (change.canary && (status === 'failed' || !hasGone(change))) doubted.add(proofKey(change));
      if (!change.canary && !change.proven && hasGone(change)) spread.add(proofKey(change));
    }
  }
  return proven.filter((key) => spread.has(key) || !doubted.has(key));
}

/**
 * Those of these proofs that some host still bears out, or that no host waits for. A host that is removed from the fleet
 * leaves the participants, so nothing else shows that its proof has gone with it.
 */
export function heldProofs(participants: Participant[], proven: string[]): string[] {
  const changes = participants.flatMap(({ changes }) => changes.filter((change) => !change.proven));
  const held = new Set(changes.filter(hasGone).map(proofKey));
  const awaited = new Set(changes.filter(isPending).map(proofKey));
  return proven.filter((key) => held.has(key) || !awaited.has(key));
}

/** Whether some change has had canaries, and all of them have failed. No `max_failed` covers that. */
export function hasLostAllCanaries(participants: Participant[]): boolean {
  const canaries = new Map<string, Participant[]>();
  for (const participant of participants) {
    for (const change of participant.changes) {
      if (change.canary && hasGone(change)) append(canaries, proofKey(change), participant);
    }
  }
  return [...canaries.values()].some((hosts) => hosts.every(({ status }) => status === 'failed'));
}
