// Release 0.1.0 kept less of a rollout: no blocked policies, no difference between an update and a removal, and nothing of
// what is unproven. One that is open at an upgrade gets the rest here, by comparing the revision with the hosts as an apply
// does. That takes the compiler, so the store's migration can't do it.

import type { Plan } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import { isInCurrentStep, isOpen, type Participant, type PolicyChange, type RolloutRecord } from '../model/rollout.ts';
import type { ChangeRepositories } from '../rollouts/record-change.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { affectedHosts } from './affected-hosts.ts';
import { markUnproven } from './apply.ts';
import type { ProposalDeps } from './proposed-catalogs.ts';

export type AdoptDeps = ProposalDeps & { store: StoreOf<ChangeRepositories> & Reads<'plans' | 'revisions'> };

const isReleased = ({ toProve, beside }: RolloutRecord): boolean => !toProve && !beside;

/** `found` are the host's changes by today's comparison. */
function changesOf(stored: Participant, found: PolicyChange[], rollout: RolloutRecord): PolicyChange[] {
  const unlisted = stored.changes.filter(({ policy }) => !found.some((each) => each.policy === policy));
  if (stored.step === 0) return [...found, ...unlisted];
  // A healthy host of the current step has yet to get through its soak.
  const state = stored.status === 'healthy' && !isInCurrentStep(stored, rollout) ? 'passed' : 'taken';
  const moved = found.map((change): PolicyChange => {
    const known = stored.changes.find(({ policy }) => policy === change.policy);
    if (change.state === 'blocked' || !(known || change.installed)) return change;
    const canary = stored.step === 1 || undefined;
    return { ...change, state: known?.state === 'missed' ? 'missed' : state, installed: undefined, canary };
  });
  // On this host these are as they were at the last completed revision, so it says nothing about them.
  return [...moved, ...unlisted.map((change): PolicyChange => ({ ...change, state, proven: true }))];
}

/** Without its plan, no host counts as one that has nothing to do. */
async function planOf(store: Reads<'plans'>, { namespace, plan = '' }: RolloutRecord): Promise<Pick<Plan, 'hosts'>> {
  try {
    return (await store.plans.get(namespace, plan)).plan;
  } catch (error) {
    if (error instanceof TrueupError && error.code === 'not-found') return { hosts: [] };
    throw error;
  }
}

async function adopt(
  deps: AdoptDeps,
  { namespace, id, revision: number }: RolloutRecord,
  plan: Pick<Plan, 'hosts'>,
): Promise<void> {
  // The comparison sees that a host has already lost a policy only if that policy is marked as unproven.
  await deps.store.write(async (tx) => {
    const [record, rollout] = [await tx.namespaces.get(namespace), await tx.rollouts.get(namespace, id)];
    if (!isOpen(rollout) || !isReleased(rollout)) return;
    markUnproven(record, await tx.rollouts.participants(id));
    await tx.namespaces.save(record);
  });
  const affected = await affectedHosts(deps, { revision: await deps.store.revisions.get(namespace, number), plan });
  await deps.store.write(async (tx) => {
    // An operator may have paused or ended it meanwhile.
    const rollout = await tx.rollouts.get(namespace, id);
    if (!isOpen(rollout) || !isReleased(rollout)) return;
    const stored = await tx.rollouts.participants(id);
    const found = new Map(affected.map(({ name, changes }) => [name, changes]));
    const listed = new Set(stored.map(({ name }) => name));
    const firstRank = (stored.at(-1)?.rank ?? -1) + 1;
    const participants = [
      ...stored.map((each) => ({ ...each, changes: changesOf(each, found.get(each.name) ?? [], rollout) })),
      ...affected.filter(({ name }) => !listed.has(name)).map((each, index) => ({ ...each, rank: firstRank + index })),
    ];
    const record = await tx.namespaces.get(namespace);
    rollout.toProve = markUnproven(record, participants);
    await tx.namespaces.save(record);
    await tx.rollouts.save(rollout);
    await tx.rollouts.saveParticipants(id, participants);
  });
}

/** It must have finished before any rollout is driven. */
export async function adoptReleasedRollouts(deps: AdoptDeps): Promise<void> {
  for (const rollout of await deps.store.rollouts.inState('running', 'paused')) {
    if (isReleased(rollout)) await adopt(deps, rollout, await planOf(deps.store, rollout));
  }
}
