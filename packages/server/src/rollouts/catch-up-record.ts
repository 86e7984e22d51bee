import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import { isPending, lastProven, type Participant, type RolloutRecord, withoutSteps } from '../model/rollout.ts';
import type { Reads, Tx } from '../store/store.ts';
import { Proofs } from './steps/proof.ts';

/** For a catch-up that no rollout hands its settings to. The record of a rollback has none. */
export async function catchUpSettings(
  store: Reads<'revisions'>,
  { namespace, revision }: RolloutRecord,
): Promise<RolloutSettings> {
  return (await store.revisions.get(namespace, revision)).summary.rollout ?? withoutSteps;
}

/**
 * Starts the catch-up of a completed change, with the hosts that it left and the canaries whose proof isn't whole.
 * It returns how many hosts are late.
 */
export async function openCatchUp(
  tx: Tx<'rollouts' | 'namespaces'>,
  entry: RolloutRecord,
  settings: RolloutSettings,
  participants: Participant[],
  { onlyIfNeeded, pausedFor }: { onlyIfNeeded?: boolean; pausedFor?: string } = {},
): Promise<number> {
  const { id, namespace, kind, revision, before, author, message, step, round, proven } = entry;
  const proofs = new Proofs(participants, settings, proven);
  const carried = participants.flatMap((participant): Participant | [] => {
    const changes = participant.changes.filter(
      (change) => change.state === 'waiting' || (change.state !== 'missed' && !proofs.isProven(change)),
    );
    return participant.status === 'failed' || changes.length === 0 ? [] : { ...participant, changes, done: true };
  });
  const late = carried.filter(({ changes }) => changes.some(isPending)).length;
  if (late === 0 && onlyIfNeeded) return 0;

  const { unproven } = await tx.namespaces.get(namespace);
  const catchUp: RolloutRecord = {
    id: await tx.rollouts.nextIdBeside(),
    beside: { kind: 'catch-up', of: id },
    ...{ namespace, kind, revision, author, message, settings, step, round },
    proven: proofs.provenKeys,
    before: { ...before, targets: [] },
    state: pausedFor === undefined ? 'running' : 'paused',
    reason: pausedFor,
    startedAt: tx.now,
    passed: true,
    stepStartedAt: tx.now,
    toProve: unproven?.policies.flatMap(([policy]) =>
      lastProven(unproven, policy, revision) === undefined ? [] : policy,
    ),
    earlier: {
      hosts: (entry.earlier?.hosts ?? 0) + participants.length - carried.length,
      failed: (entry.earlier?.failed ?? 0) + participants.filter(({ status }) => status === 'failed').length,
    },
    turn: 0,
  };
  await tx.rollouts.save(catchUp);
  await tx.rollouts.saveParticipants(catchUp.id, carried);
  return late;
}
