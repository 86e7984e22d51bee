import type { Rollout } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import type { Core } from '../core.ts';
import { timestamp } from '../model/host-view.ts';
import type { Request } from '../refusal.ts';
import { readNamespace } from '../store/namespaces.ts';
import { readParticipants, writeParticipants, writeRollout } from '../store/rollouts.ts';
import type { Transaction } from '../store/store.ts';
import type { Database } from '../store/tables.ts';
import { announce, endChange, latestChange, namespaceTag } from './changes.ts';
import { historyEntryOf, isOpen, type Participant, type RolloutRecord } from './rollout.ts';

export async function describeRollout(db: Database, rollout: RolloutRecord): Promise<Rollout> {
  const { step, soakingSince, settings } = rollout;
  const participants = await readParticipants(db, rollout.id);
  return {
    ...historyEntryOf(rollout),
    step,
    soakingUntil: soakingSince === undefined ? undefined : timestamp(soakingSince + (settings?.soakMs ?? 0)),
    hosts: participants.map(({ name, step, status, message }) => ({ name, step, status, message })),
  };
}

const moves = {
  async pause(tx: Transaction, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'paused') return;
    await writeRollout(tx, {
      ...rollout,
      state: 'paused',
      reason: `Paused by ${author}.`,
      soakingSince: undefined,
      turn: rollout.turn + 1,
    });
    announce(tx, rollout, 'rollout.paused', `${author} paused the rollout of revision ${rollout.revision}.`);
  },

  /** Hosts that failed are judged anew, as part of the current step. */
  async resume(tx: Transaction, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'running') return;
    if (await tx.settings.get('restored')) {
      throw new TrueupError('restored', 'No host can take a step after a restore, until "trueup hosts resync --all".');
    }
    const failed = (await readParticipants(tx.db, rollout.id)).filter(({ status }) => status === 'failed');
    const again = failed.map(
      (each): Participant => ({ ...each, step: rollout.step, status: 'moving', message: undefined }),
    );
    await writeParticipants(tx, rollout.id, again);
    const passed = rollout.passed && again.length === 0;
    await writeRollout(tx, {
      ...rollout,
      state: 'running',
      reason: undefined,
      hasFailed: undefined,
      passed,
      stepStartedAt: tx.now,
      turn: rollout.turn + 1,
    });
    announce(tx, rollout, 'rollout.resumed', `${author} resumed the rollout of revision ${rollout.revision}.`);
  },

  async abort(tx: Transaction, rollout: RolloutRecord, author: string): Promise<void> {
    await endChange(tx, rollout, 'aborted', `Aborted by ${author}.`);
    announce(tx, rollout, 'rollout.aborted', `${author} aborted the rollout of revision ${rollout.revision}.`);
  },
};

export function steerRollout(
  core: Core,
  namespace: string,
  move: keyof typeof moves,
  request: Request,
): Promise<Rollout> {
  return core.store.write(async (tx) => {
    const tag = namespaceTag(await readNamespace(tx.db, namespace));
    request.precondition?.(tag);
    const rollout = await latestChange(tx.db, namespace);
    if (!rollout || !isOpen(rollout)) throw new TrueupError('no-rollout', 'No rollout is under way.');
    await moves[move](tx, rollout, request.author);
    return describeRollout(tx.db, (await latestChange(tx.db, namespace)) ?? rollout);
  });
}

/** The hosts may be further along than the store knows, and their silence must not end in a rollback. */
export async function pauseAfterRestore(tx: Transaction, rollout: RolloutRecord): Promise<void> {
  await moves.pause(tx, rollout, 'trueup restore');
}
