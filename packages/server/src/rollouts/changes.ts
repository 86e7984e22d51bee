import { TrueupError } from '@trueup/shared/errors';
import { advanceCounter } from '../store/counters.ts';
import { hasMark, markDirtyWhere, marks } from '../store/hosts.ts';
import { type Namespace, readTargets, writeNamespace } from '../store/namespaces.ts';
import { listRollouts, writeRollout } from '../store/rollouts.ts';
import { insertNew } from '../store/rows.ts';
import type { Transaction } from '../store/store.ts';
import type { Database } from '../store/tables.ts';
import { isOpen, type RolloutRecord } from './rollout.ts';

// The steps that applies, rollouts and rollbacks share.

export const namespaceTag = ({ generation }: Namespace): string => String(generation);

export async function latestChange(db: Database, namespace: string): Promise<RolloutRecord | undefined> {
  return (await listRollouts(db, namespace, 1))[0];
}

export async function refuseDuringRollout(db: Database, namespace: string): Promise<void> {
  const latest = await latestChange(db, namespace);
  if (!latest || !isOpen(latest)) return;
  throw new TrueupError(
    'rollout-in-progress',
    `The rollout of revision ${latest.revision} is ${latest.state}. Wait for it, or end it with "trueup rollout abort".`,
  );
}

/** Adds an entry to the namespace's history. The caller stores both. */
export async function beginChange(
  tx: Transaction,
  namespace: Namespace,
  change: Pick<RolloutRecord, 'kind' | 'revision' | 'author' | 'message' | 'plan' | 'settings'>,
): Promise<RolloutRecord> {
  namespace.lastChange = await advanceCounter(tx, 'rollout');
  return {
    ...change,
    id: namespace.lastChange,
    namespace: namespace.name,
    before: { revision: namespace.revision, targets: await readTargets(tx.db, namespace.name) },
    state: 'running',
    startedAt: tx.now,
    step: 0,
    passed: true,
    stepStartedAt: tx.now,
    turn: 0,
  };
}

export async function endChange(
  tx: Transaction,
  rollout: RolloutRecord,
  state: RolloutRecord['state'],
  reason?: string,
): Promise<void> {
  Object.assign(rollout, { state, reason, endedAt: tx.now, soakingSince: undefined, turn: rollout.turn + 1 });
  await writeRollout(tx, rollout);
}

export function announce(tx: Transaction, rollout: RolloutRecord, type: string, message: string): void {
  const { namespace, id, revision, step } = rollout;
  tx.events.push({ type, namespace, message, data: { rollout: id, revision, step } });
}

export async function saveGeneration(tx: Transaction, namespace: Namespace): Promise<void> {
  namespace.generation++;
  await writeNamespace(tx, namespace);
}

/** Says what every host of the namespace should hold. */
export async function moveAll(tx: Transaction, namespace: Namespace, to: RolloutRecord['before']): Promise<void> {
  namespace.revision = to.revision;
  await saveGeneration(tx, namespace);
  await tx.db.deleteFrom('targets').where('namespace', '=', namespace.name).execute();
  await insertNew(
    tx.db,
    'targets',
    to.targets.map(([host, revision]) => ({ namespace: namespace.name, host, revision })),
  );
  await markDirtyWhere(tx, hasMark(marks.namespace(namespace.name)));
}
