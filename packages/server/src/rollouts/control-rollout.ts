import type { Rollout } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import type { Requester } from '../common/refusal.ts';
import { timestamp } from '../model/host-view.ts';
import { historyEntryOf, isOpen, type Participant, type RolloutRecord } from '../model/rollout.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { announce, endChange, namespaceTag } from './record-change.ts';

export async function describeRollout(store: Reads<'rollouts'>, rollout: RolloutRecord): Promise<Rollout> {
  const { step, soakingSince, settings } = rollout;
  const participants = await store.rollouts.participants(rollout.id);
  return {
    ...historyEntryOf(rollout),
    step,
    soakingUntil: soakingSince === undefined ? undefined : timestamp(soakingSince + (settings?.soakMs ?? 0)),
    hosts: participants.map(({ name, step, status, message }) => ({ name, step, status, message })),
  };
}

const actions = {
  async pause(tx: Tx<'rollouts'>, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'paused') return;
    await tx.rollouts.save({
      ...rollout,
      state: 'paused',
      reason: `Paused by ${author}.`,
      soakingSince: undefined,
    });
    announce(tx, rollout, 'rollout.paused', `${author} paused the rollout of revision ${rollout.revision}.`);
  },

  /** Hosts that failed are evaluated again, as part of the current step. */
  async resume(tx: Tx<'rollouts' | 'settings'>, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'running') return;
    if (await tx.settings.get('restored')) {
      throw new TrueupError('restored', 'No host can take a step after a restore, until "trueup hosts resync --all".');
    }
    const failed = (await tx.rollouts.participants(rollout.id)).filter(({ status }) => status === 'failed');
    const again = failed.map(
      (each): Participant => ({ ...each, step: rollout.step, status: 'moving', message: undefined }),
    );
    await tx.rollouts.saveParticipants(rollout.id, again);
    const passed = rollout.passed && again.length === 0;
    await tx.rollouts.save({
      ...rollout,
      state: 'running',
      reason: undefined,
      hasFailed: undefined,
      passed,
      stepStartedAt: tx.now,
    });
    announce(tx, rollout, 'rollout.resumed', `${author} resumed the rollout of revision ${rollout.revision}.`);
  },

  async abort(tx: Tx<'rollouts'>, rollout: RolloutRecord, author: string): Promise<void> {
    await endChange(tx, rollout, 'aborted', `Aborted by ${author}.`);
    announce(tx, rollout, 'rollout.aborted', `${author} aborted the rollout of revision ${rollout.revision}.`);
  },
};

export function controlRollout(
  store: StoreOf<'namespaces' | 'rollouts' | 'settings'>,
  namespace: string,
  action: keyof typeof actions,
  request: Requester,
): Promise<Rollout> {
  return store.write(async (tx) => {
    const tag = namespaceTag(await tx.namespaces.get(namespace));
    request.precondition?.(tag);
    const rollout = await tx.rollouts.latest(namespace);
    if (!rollout || !isOpen(rollout)) throw new TrueupError('no-rollout', 'No rollout is under way.');
    await actions[action](tx, rollout, request.author);
    return describeRollout(tx, (await tx.rollouts.latest(namespace)) ?? rollout);
  });
}

/** The hosts may be further along than the store knows, and their silence must not end in a rollback. */
export async function pauseAfterRestore(tx: Tx<'rollouts'>, rollout: RolloutRecord): Promise<void> {
  await actions.pause(tx, rollout, 'trueup restore');
}
