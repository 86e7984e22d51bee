import type { Rollout } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import { isLimited, isOpen, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { Reads, Tx } from '../store/store.ts';
import { describeRollout, waitOf } from './describe.ts';
import { announce, endChange } from './record-change.ts';

function nameOf({ beside, revision }: RolloutRecord): string {
  if (beside?.kind === 'inputs') return 'a round of staged inputs';
  return `the ${beside?.kind === 'catch-up' ? 'catching up with' : 'rollout of'} revision ${revision}`;
}

/** Whether a host of the limit could still take a step. Until none can, a promotion goes no further than the limit. */
async function hasMoreInLimit(tx: Tx<'rollouts' | 'hosts'>, rollout: RolloutRecord): Promise<boolean> {
  if (rollout.waits?.for === 'promotion' && !rollout.needsPromotion) return false;
  const available = new Set(await tx.hosts.names({ connected: true, states: statesBut('paused', 'ahead') }));
  return (await tx.rollouts.participants(rollout.id)).some(
    ({ name, inLimit, step, changes }) =>
      inLimit && step === 0 && available.has(name) && changes.some(({ state }) => state === 'waiting'),
  );
}

const actions = {
  async pause(tx: Tx<'rollouts'>, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'paused') return;
    await tx.rollouts.save({
      ...rollout,
      state: 'paused',
      reason: `Paused by ${author}.`,
      soakingSince: undefined,
      waits: undefined,
    });
    announce(tx, rollout, 'rollout.paused', `${author} paused ${nameOf(rollout)}.`);
  },

  /** Hosts that failed are evaluated again, as part of the current step. A soak from before the failure no longer counts. */
  async resume(tx: Tx<'rollouts' | 'settings'>, rollout: RolloutRecord, author: string): Promise<void> {
    if (rollout.state === 'running') return;
    if (await tx.settings.get('restored')) {
      throw new TrueupError('restored', 'No host can take a step after a restore, until "trueup hosts resync --all".');
    }
    const failed = (await tx.rollouts.participants(rollout.id)).filter(({ status }) => status === 'failed');
    const again = failed.map(
      (each): Participant => ({
        ...each,
        step: rollout.step,
        round: rollout.round,
        status: 'moving',
        message: undefined,
        done: undefined,
        changes: each.changes.map((change) => (change.state === 'passed' ? { ...change, state: 'taken' } : change)),
      }),
    );
    await tx.rollouts.saveParticipants(rollout.id, again);
    const passed = rollout.passed && again.length === 0;
    await tx.rollouts.save({
      ...rollout,
      state: 'running',
      reason: undefined,
      hasFailed: undefined,
      skipsSoak: again.length === 0 ? rollout.skipsSoak : undefined,
      passed,
      stepStartedAt: tx.now,
    });
    announce(tx, rollout, 'rollout.resumed', `${author} resumed ${nameOf(rollout)}.`);
  },

  /** During a step it ends the soak, and the wait that would follow. The step's hosts must still be healthy. */
  async promote(tx: Tx<'rollouts' | 'hosts'>, rollout: RolloutRecord, author: string): Promise<void> {
    const { state, passed, step, limit, needsPromotion } = rollout;
    const isAwaited = rollout.waits?.for === 'promotion' || (step > 0 && (needsPromotion || isLimited(rollout)));
    if (state === 'paused' || (passed && !isAwaited)) {
      const waits = await waitOf(tx, rollout);
      throw new TrueupError('nothing-to-promote', `There is nothing to promote now. ${waits?.message}`);
    }
    const lifts = limit !== undefined && !(await hasMoreInLimit(tx, rollout));
    await tx.rollouts.save({
      ...rollout,
      ...{ needsPromotion: undefined, reason: undefined, waits: undefined, skipsSoak: !passed || undefined },
      limit: lifts ? { ...limit, isLifted: true } : limit,
    });
    announce(tx, rollout, 'rollout.promoted', `${author} promoted ${nameOf(rollout)}.`);
  },

  async abort(tx: Tx<'rollouts'>, rollout: RolloutRecord, author: string): Promise<void> {
    await endChange(tx, rollout, 'aborted', `Aborted by ${author}.`);
    announce(tx, rollout, 'rollout.aborted', `${author} aborted ${nameOf(rollout)}.`);
  },
};

export type RolloutAction = keyof typeof actions;

/** The namespace's rollout, or its catch-up once it has completed. */
export async function openRolloutOf(
  { rollouts }: Reads<'rollouts'>,
  namespace: string,
): Promise<RolloutRecord | undefined> {
  const candidates = [await rollouts.latest(namespace), await rollouts.beside(namespace, 'catch-up')];
  return candidates.find((each) => each && isOpen(each));
}

export async function actOn(
  tx: Tx<'rollouts' | 'hosts' | 'settings'>,
  rollout: RolloutRecord,
  action: RolloutAction,
  author: string,
): Promise<Rollout> {
  await actions[action](tx, rollout, author);
  return describeRollout(tx, await tx.rollouts.get(rollout.namespace, rollout.id));
}

/** The hosts may be further along than the store knows, and their silence must not end in a rollback. */
export async function pauseAfterRestore(tx: Tx<'rollouts'>, rollout: RolloutRecord): Promise<void> {
  await actions.pause(tx, rollout, 'trueup restore');
}
