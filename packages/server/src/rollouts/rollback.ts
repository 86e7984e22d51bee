import type { Applied } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Requester } from '../common/refusal.ts';
import type { Goal, RolloutRecord } from '../model/rollout.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { catchUpSettings, openCatchUp } from './catch-up-record.ts';
import { announce, beginChange, type ChangeRepositories, endChange, moveAll, namespaceTag } from './record-change.ts';

export type RollbackDeps = CatchUpDeps & { store: StoreOf<ChangeRepositories | 'revisions'> };

/** Moves every host at once, and tells them to revert what leaves their catalogs. */
export async function rollBackTo(
  tx: Tx<ChangeRepositories>,
  name: string,
  to: Goal,
  author: string,
  message: string,
): Promise<RolloutRecord> {
  const namespace = await tx.namespaces.get(name);
  const rollback = await beginChange(tx, namespace, { kind: 'rollback', revision: to.revision, author, message });
  namespace.lastRollback = rollback.id;
  // A host that release 0.1.0 removed is still listed, and must not leave its revision to the next one of its name.
  const enrolled = new Set(to.targets.length > 0 ? await tx.hosts.names() : []);
  await moveAll(tx, namespace, { ...to, targets: to.targets.filter(([host]) => enrolled.has(host)) });
  await endChange(tx, rollback, 'completed');
  // Otherwise a catch-up would start by itself, and take the revision to the hosts that it was kept from.
  if (to.lateHostsStopped !== undefined) {
    const settings = await catchUpSettings(tx, rollback);
    await openCatchUp(tx, rollback, settings, [], { pausedFor: to.lateHostsStopped });
  }
  announce(
    tx,
    rollback,
    'rollout.rolled-back',
    `${author} rolled back to revision ${to.revision}${message ? `: ${message}` : '.'}`,
  );
  return rollback;
}

/** "rollback 7" is easily typed for "undo 7", and would send a revision that failed to every host, past gate and canary. */
async function requireWayBack(
  store: Reads<'revisions' | 'rollouts'>,
  namespace: Namespace,
  number: number,
): Promise<void> {
  await store.revisions.get(namespace.name, number);
  const history = await store.rollouts.list(namespace.name, limits.pageItems);
  const apply = history.find(({ kind, revision }) => kind === 'apply' && revision === number);
  if (!apply) return;
  if (apply === history[0] && apply.state === 'completed') {
    throw new TrueupError(
      'nothing-to-roll-back',
      `The hosts already have revision ${number}. To undo it, run "trueup rollback" with no revision.`,
    );
  }
  if (namespace.revision === number || history.some(({ before }) => before.revision === number)) return;
  throw new TrueupError(
    'never-completed',
    `The rollout of revision ${number} never completed, so there is no going back to it. ` +
      'Name the revision to return to, or apply that site again.',
  );
}

/** What was unproven of a revision when the namespace left it is unproven when it returns. */
async function goalAt(store: Reads<'rollouts'>, namespace: Namespace, revision: number): Promise<Goal> {
  const history = await store.rollouts.list(namespace.name, limits.pageItems);
  const left = history.find(({ before }) => before.revision === revision)?.before;
  const { unproven } = namespace.revision === revision ? namespace : (left ?? {});
  return { revision, targets: [], unproven, lateHostsStopped: left?.lateHostsStopped };
}

export async function rollBack(
  deps: RollbackDeps,
  name: string,
  options: { revision?: number; message?: string },
  { author, precondition }: Requester,
): Promise<Applied> {
  const rollback = await deps.store.write(async (tx) => {
    const namespace = await tx.namespaces.get(name);
    precondition?.(namespaceTag(namespace));
    const latest = await tx.rollouts.latest(name);
    if (!latest) throw new TrueupError('nothing-to-roll-back', 'Nothing has been applied yet.');
    if (options.revision === undefined && latest.kind === 'rollback') {
      throw new TrueupError(
        'nothing-to-roll-back',
        'The latest apply is already rolled back. To go elsewhere, name a revision from "trueup history".',
      );
    }
    if (options.revision) await requireWayBack(tx, namespace, options.revision);
    const to = options.revision === undefined ? latest.before : await goalAt(tx, namespace, options.revision);
    if (latest.kind === 'apply') {
      const earlier = latest.state === 'running' || latest.reason === undefined ? '' : ` Before that: ${latest.reason}`;
      await endChange(tx, latest, 'rolled-back', `Rolled back by ${author}.${earlier}`);
    }
    return rollBackTo(tx, name, to, author, options.message ?? '');
  });
  await caughtUp(deps);
  return { revision: rollback.revision, unchanged: false, rollout: rollback.id };
}
