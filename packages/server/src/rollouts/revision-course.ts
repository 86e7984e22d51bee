// The rollout of a new revision. A host takes its step when its target is set to the revision, and its changes are admitted.

import { placementOf } from '../model/host.ts';
import { hasGone, type Participant, type Unproven } from '../model/rollout.ts';
import type { CompileDeps } from '../reconcile/compile-pass.ts';
import { openCatchUp } from './catch-up-record.ts';
import type { Course, Turn } from './course.ts';
import { type LateStore, withLateHosts } from './late-hosts.ts';
import { readAwaiting } from './read-choice.ts';
import { announce, endChange, moveAll, saveGeneration } from './record-change.ts';
import { rollBackTo } from './rollback.ts';
import { healthOf } from './steps/health.ts';
import { untriedOn } from './what-changed.ts';

export type RevisionDeps = CompileDeps & { store: LateStore };

/** Lets the next decision about each of these hosts give it the revision, but for what it is no canary for. */
export async function admit({ tx, rollout, proofs }: Turn, moving: Participant[]): Promise<void> {
  const { namespace, revision, toProve = [] } = rollout;
  const unproven = proofs.unprovenAmong(toProve);
  const changesOf = new Map(moving.map(({ name, changes }) => [name, changes]));
  await tx.hosts.editEach([...changesOf.keys()], (host, hosts) => {
    const gone = changesOf.get(host.name)?.filter((change) => hasGone(change) && change.kind !== 'cleanup') ?? [];
    const policies = gone.map(({ policy }) => policy);
    // A host that is to lose a policy may have been relabelled into it since, and is no canary for its new revision.
    const except = unproven.filter((each) => !gone.some(({ policy, kind }) => policy === each && kind === 'update'));
    const placement = placementOf(host, namespace);
    if (placement) placement.admission = { revision, policies, except };
    // A decision that is being made now doesn't know of the admission, and must not use it up.
    host.decisions++;
    hosts.markDirty(host);
  });
}

/** `unproven` without what the rollout has proven, and without what its revision no longer changes. */
export function stillUnproven({ rollout, proofs }: Turn, unproven: Unproven | undefined): Unproven | undefined {
  const withdrawn = unproven?.withdrawn?.revision === rollout.revision ? unproven.withdrawn : undefined;
  const names = new Set([...proofs.unprovenAmong(rollout.toProve ?? []), ...(withdrawn?.policies ?? [])]);
  const policies = unproven?.policies.filter(([policy]) => names.has(policy)) ?? [];
  return policies.length > 0 ? { policies, withdrawn } : undefined;
}

export async function completeRevision(turn: Turn): Promise<void> {
  const { tx, rollout, participants } = turn;
  const namespace = await tx.namespaces.get(rollout.namespace);
  const unproven = stillUnproven(turn, namespace.unproven);
  await moveAll(tx, namespace, { revision: rollout.revision, targets: [], unproven });
  await endChange(tx, rollout, 'completed');
  const late = await openCatchUp(tx, rollout, rollout.settings, participants, { onlyIfNeeded: true });
  const rest = late === 0 ? '' : `, but for ${late === 1 ? '1 host that is' : `${late} hosts that are`} to catch up`;
  announce(tx, rollout, 'rollout.completed', `Revision ${rollout.revision} is rolled out${rest}.`);
}

export const revisionCourse = (deps: RevisionDeps): Course => ({
  subject: ({ revision }) => `Revision ${revision}`,
  healthOf,
  untriedOn: (rollout, passing) => untriedOn(deps, rollout, passing),

  async refresh(rollout, stored) {
    const participants = await withLateHosts(deps.store, rollout, stored);
    const revision = await deps.store.revisions.get(rollout.namespace, rollout.revision);
    return { participants, awaiting: await readAwaiting(deps, revision, participants) };
  },

  async move(turn, moving) {
    const { tx, rollout } = turn;
    await tx.namespaces.setTargets(
      rollout.namespace,
      moving.map(({ name }) => [name, rollout.revision]),
    );
    await saveGeneration(tx, await tx.namespaces.get(rollout.namespace));
    await admit(turn, moving);
  },

  complete: completeRevision,

  async fail({ tx, rollout }, reason) {
    const { onFailure } = rollout.settings;
    announce(tx, rollout, 'rollout.failed', `The rollout of revision ${rollout.revision} failed. ${reason}`);
    if (onFailure === 'pause') return void Object.assign(rollout, { state: 'paused', hasFailed: true, reason });
    await endChange(tx, rollout, onFailure === 'abort' ? 'failed' : 'rolled-back', reason);
    if (onFailure === 'rollback') await rollBackTo(tx, rollout.namespace, rollout.before, 'trueup', reason);
  },
});
