import type { Applied } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import { isOpen, type RolloutRecord } from '../rollouts/rollout.ts';
import { readNamespace, readRevision } from '../store/namespaces.ts';
import type { Transaction } from '../store/store.ts';
import { announce, beginChange, endChange, latestChange, moveAll, namespaceTag } from './changes.ts';
import type { Core } from './core.ts';
import { caughtUp } from './reconcile.ts';
import type { Request } from './refusal.ts';

/** Moves every host at once, and tells them to revert what leaves their catalogs. */
export async function rollBackTo(
  tx: Transaction,
  name: string,
  to: RolloutRecord['before'],
  author: string,
  message: string,
): Promise<RolloutRecord> {
  const namespace = await readNamespace(tx.db, name);
  const rollback = await beginChange(tx, namespace, { kind: 'rollback', revision: to.revision, author, message });
  namespace.lastRollback = rollback.id;
  await moveAll(tx, namespace, to);
  await endChange(tx, rollback, 'completed');
  announce(
    tx,
    rollback,
    'rollout.rolled-back',
    `${author} rolled back to revision ${to.revision}${message ? `: ${message}` : '.'}`,
  );
  return rollback;
}

export async function rollBack(
  core: Core,
  name: string,
  wish: { revision?: number; message?: string },
  { author, precondition }: Request,
): Promise<Applied> {
  const rollback = await core.store.write(async (tx) => {
    const namespace = await readNamespace(tx.db, name);
    precondition?.(namespaceTag(namespace));
    const latest = await latestChange(tx.db, name);
    if (!latest) throw new TrueupError('nothing-to-roll-back', 'Nothing has been applied yet.');
    if (wish.revision === undefined && latest.kind === 'rollback') {
      throw new TrueupError(
        'nothing-to-roll-back',
        'The latest apply is already rolled back. To go elsewhere, name a revision from "trueup history".',
      );
    }
    if (wish.revision) await readRevision(tx.db, name, wish.revision);
    const to = wish.revision === undefined ? latest.before : { revision: wish.revision, targets: [] };
    if (latest.kind === 'apply' && (isOpen(latest) || to.revision !== latest.revision)) {
      const earlier = latest.state === 'running' || latest.reason === undefined ? '' : ` Before that: ${latest.reason}`;
      await endChange(tx, latest, 'rolled-back', `Rolled back by ${author}.${earlier}`);
    }
    return rollBackTo(tx, name, to, author, wish.message ?? '');
  });
  await caughtUp(core);
  return { revision: rollback.revision, unchanged: false, rollout: rollback.id };
}
