// A rollout completes when no connected host can take another step. Hosts that were offline, paused or blocked then belong
// to its catch-up, which takes them by the same rules: in batches, inside the windows, and behind a canary where a policy
// is unproven. It is a record of its own, so that the ended rollout stays as it was. The next apply or rollback discards
// it, and finds its hosts again.

import { hasGone, isOpen, lastProven, type RolloutRecord } from '../model/rollout.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { catchUpSettings, openCatchUp } from './catch-up-record.ts';
import type { Course, Standing, Turn } from './course.ts';
import { commandIn } from './describe.ts';
import { withLateHosts } from './late-hosts.ts';
import { announce, type ChangeRepositories, endChange, saveGeneration } from './record-change.ts';
import { admit, type RevisionDeps, stillUnproven } from './revision-course.ts';
import { rollBackTo } from './rollback.ts';
import type { Undo } from './steps/advance.ts';
import { healthOf } from './steps/health.ts';
import { isInUse, predecessorOf, untriedOn } from './what-changed.ts';

/**
 * The namespace's latest change, if hosts wait to catch up with it and no catch-up is there to take them. After a restore
 * none is due, since no host can take a step before the resync.
 */
export async function lacksCatchUp(
  store: Reads<'rollouts' | 'blocked' | 'settings'>,
  namespace: string,
): Promise<RolloutRecord | undefined> {
  const latest = await store.rollouts.latest(namespace);
  if (latest?.state !== 'completed' || !(await store.blocked.hasDeferred(latest))) return undefined;
  if (await store.settings.get('restored')) return undefined;
  const catchUp = await store.rollouts.beside(namespace, 'catch-up');
  return !catchUp || catchUp.state === 'completed' ? latest : undefined;
}

/** For hosts that turn out to be late only afterwards: they joined meanwhile, or a rollback returned them to waiting. */
export async function startCatchUps(
  store: StoreOf<ChangeRepositories | 'blocked' | 'revisions' | 'settings'>,
): Promise<void> {
  if (!(await store.blocked.hasDeferred())) return;
  for (const { name } of await store.namespaces.list()) {
    if (!(await lacksCatchUp(store, name))) continue;
    await store.write(async (tx) => {
      const entry = await lacksCatchUp(tx, name);
      if (!entry) return;
      const settings = await catchUpSettings(tx, entry);
      const ended = await tx.rollouts.beside(name, 'catch-up');
      if (!ended) return void (await openCatchUp(tx, entry, settings, await tx.rollouts.participants(entry.id)));
      await tx.rollouts.save({ ...ended, state: 'running', endedAt: undefined, stepStartedAt: tx.now });
    });
  }
}

/** Gives every host the last proven revision of these policies, and leaves the rest of the revision in place. */
async function withdraw({ tx, rollout }: Turn, policies: string[]): Promise<void> {
  const namespace = await tx.namespaces.get(rollout.namespace);
  if (!namespace.unproven) return;
  const earlier = namespace.unproven.withdrawn?.policies ?? [];
  namespace.unproven.withdrawn = { revision: rollout.revision, policies: [...new Set([...earlier, ...policies])] };
  await saveGeneration(tx, namespace);
  await tx.dirty.markNamespace(namespace.name);
  const told = `${policies.join(', ')} went back to the last proven revision, until the next apply.`;
  rollout.reason = `${rollout.reason} ${told}`;
  announce(tx, rollout, 'rollout.rolled-back', `Of revision ${rollout.revision}, ${told}`);
}

/** A policy that has been proven is never rolled back for a late host's sake: the rest of the fleet is doing well on it. */
async function undoOf(deps: RevisionDeps, { rollout, participants, proofs }: Standing): Promise<Undo | undefined> {
  const changes = participants.flatMap(({ status, changes }) => (status === 'failed' ? changes : []));
  const blamed = changes.filter((change) => hasGone(change) && !proofs.isProven(change)).map(({ policy }) => policy);
  // Where only a policy's removal is unproven, going back would take its proven update from the hosts that keep it.
  const policies = proofs
    .unprovenAmong(rollout.toProve ?? [])
    .filter((policy) => blamed.includes(policy) && !proofs.isProven({ policy, kind: 'update', state: 'passed' }));
  if (rollout.settings.onFailure !== 'rollback' || policies.length === 0) return undefined;

  const { kind, before } = rollout;
  const isOwn = (policy: string): boolean => lastProven(before.unproven, policy, before.revision) === undefined;
  const isAllUnproven = kind === 'apply' && proofs.provenKeys.length === 0 && policies.every(isOwn);
  if (isAllUnproven && !(await isInUse(deps, rollout))) return { of: 'revision' };
  const predecessor = await predecessorOf(deps, rollout, policies);
  if (predecessor === undefined) return { of: 'policies', policies };
  const why = `${policies.join(', ')} can't go back alone, having taken over resources of ${predecessor}.`;
  return { of: 'nothing', why: `${why} Apply a mended site, or run ${commandIn(rollout.namespace, 'rollback')}.` };
}

async function carryOut(turn: Turn, undo: Undo, reason: string): Promise<void> {
  const { tx, rollout, participants } = turn;
  if (undo.of === 'nothing') rollout.reason = `${reason} ${undo.why}`;
  else if (undo.of === 'policies') {
    const others = participants.map((each) => ({
      ...each,
      changes: each.changes.filter(({ policy }) => !undo.policies.includes(policy)),
    }));
    await tx.rollouts.saveParticipants(rollout.id, others);
    await withdraw(turn, undo.policies);
  } else {
    const entry = await tx.rollouts.get(rollout.namespace, rollout.beside?.of ?? rollout.id);
    await endChange(tx, entry, 'rolled-back', reason);
    await rollBackTo(tx, entry.namespace, entry.before, 'trueup', reason);
  }
}

export const catchUpCourse = (deps: RevisionDeps): Course => ({
  subject: ({ revision }) => `Revision ${revision}`,
  healthOf,
  untriedOn: (rollout, passing) => untriedOn(deps, rollout, passing),
  // The reconciler has judged each `waits_for` already: only what can go is deferred.
  refresh: async (rollout, stored) => ({
    participants: await withLateHosts(deps.store, rollout, stored),
    awaiting: new Set(),
  }),
  // No target moves, and so no plan is outdated: catching up must not hold up the next apply.
  move: admit,

  async shareProofs(turn) {
    const namespace = await turn.tx.namespaces.get(turn.rollout.namespace);
    const unproven = stillUnproven(turn, namespace.unproven);
    if (unproven?.policies.length !== namespace.unproven?.policies.length)
      await turn.tx.namespaces.save({ ...namespace, unproven });
  },

  async complete({ tx, rollout, participants }) {
    await endChange(tx, rollout, 'completed');
    if (participants.some(({ step }) => step > 0))
      announce(tx, rollout, 'rollout.completed', `The late hosts have caught up with revision ${rollout.revision}.`);
  },

  undoOf: (standing) => undoOf(deps, standing),

  async fail(turn, reason, undo) {
    const { tx, rollout } = turn;
    announce(tx, rollout, 'rollout.failed', `Catching up with revision ${rollout.revision} has stopped. ${reason}`);
    Object.assign(rollout, { state: 'paused', hasFailed: true, reason });
    if (undo) await carryOut(turn, undo, reason);
  },
});

/** Whether some of the namespace's revision will never reach its hosts unless the site is applied again. */
export async function hasStoppedCatchingUp(
  store: Reads<'rollouts' | 'blocked'>,
  { name, revision }: Namespace,
): Promise<boolean> {
  const catchUp = await store.rollouts.beside(name, 'catch-up');
  if (catchUp) return isOpen(catchUp) ? catchUp.hasFailed === true : catchUp.state !== 'completed';
  // A rollout that was aborted or failed had taken the late hosts over, and has left them with no catch-up.
  const latest = await store.rollouts.latest(name);
  return latest?.state !== 'completed' && store.blocked.hasDeferred({ namespace: name, revision });
}
