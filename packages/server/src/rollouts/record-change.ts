import { TrueupError } from '@trueup/shared/errors';
import { type Goal, isLimited, isOpen, isPending, type RolloutRecord } from '../model/rollout.ts';
import { taskChanges } from '../model/task-changes.ts';
import { timetableFor } from '../model/timetable.ts';
import { beginStaging, type StagingRepositories } from '../reconcile/fleet-changes.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, Tx } from '../store/store.ts';
import { commandIn, waitOf } from './describe.ts';
import { recordOutcomes } from './outcome.ts';

// A change is an apply or a rollback, and is one entry in its namespace's history. These are the steps that they share.

export type ChangeRepositories = 'namespaces' | 'rollouts' | 'hosts' | 'operations' | 'revisions' | StagingRepositories;

export const namespaceTag = ({ generation }: Namespace): string => String(generation);

/** An apply with a limit may replace a rollout that is still limited, which this then returns. */
export async function refuseDuringRollout(
  store: Reads<'rollouts'>,
  namespace: string,
  { hasLimit }: { hasLimit: boolean },
): Promise<RolloutRecord | undefined> {
  const latest = await store.rollouts.latest(namespace);
  if (!latest || !isOpen(latest)) return undefined;
  if (isLimited(latest) && hasLimit) return latest;
  const command = (words: string): string => commandIn(namespace, words);
  if (isLimited(latest)) {
    throw new TrueupError(
      'rollout-in-progress',
      `The rollout of revision ${latest.revision} is limited to ${latest.limit?.target}. Apply with --limit again, ` +
        `go on with ${command('rollout promote')}, or end it with ${command('rollback')} or ${command('rollout abort')}.`,
    );
  }
  // Waiting is no advice where the rollout itself waits for an operator.
  const waits = await waitOf(store, latest);
  const advice =
    waits?.for === 'promotion' || waits?.for === 'resume'
      ? `${waits.message} To end it, run`
      : 'Wait for it, or end it with';
  throw new TrueupError(
    'rollout-in-progress',
    `The rollout of revision ${latest.revision} is ${latest.state}. ${advice} ${command('rollout abort')}.`,
  );
}

async function whyLateHostsStopped({ rollouts }: Reads<'rollouts'>, namespace: Namespace): Promise<string | undefined> {
  const catchUp = await rollouts.beside(namespace.name, 'catch-up');
  if (!catchUp) {
    // An apply that never completed has only taken the late hosts over.
    const latest = await rollouts.latest(namespace.name);
    const before = latest?.kind === 'apply' ? latest.before : undefined;
    return before?.revision === namespace.revision ? before.lateHostsStopped : undefined;
  }
  if (catchUp.state === 'running' || catchUp.state === 'completed') return undefined;
  // One that a rollback has just opened has yet to find its hosts.
  const hosts = await rollouts.participants(catchUp.id);
  return hosts.length === 0 || hosts.some(({ changes }) => changes.some(isPending)) ? catchUp.reason : undefined;
}

/** Adds an entry to the namespace's history. The caller stores both. */
export async function beginChange(
  tx: Tx<ChangeRepositories>,
  namespace: Namespace,
  change: Pick<RolloutRecord, 'kind' | 'revision' | 'author' | 'message' | 'plan' | 'settings' | 'limit'>,
): Promise<RolloutRecord> {
  await recordOutcomes(tx, namespace.name, change.kind);
  const lateHostsStopped = await whyLateHostsStopped(tx, namespace);
  await tx.rollouts.removeBeside(namespace.name, 'catch-up');
  const to = await tx.revisions.orEmpty(namespace.name, change.revision);
  const settings = change.kind === 'rollback' && to ? to.summary.rollout : change.settings;
  if (settings?.inputs) await beginStaging(tx, namespace, change.revision);
  const { revision, unproven } = namespace;
  const tasks = taskChanges(await tx.revisions.orEmpty(namespace.name, revision), to);
  namespace.lastChange = await tx.rollouts.nextId();
  return {
    ...change,
    ...(tasks.length > 0 && { tasks }),
    id: namespace.lastChange,
    namespace: namespace.name,
    before: { revision, targets: await tx.namespaces.targets(namespace.name), unproven, lateHostsStopped },
    state: 'running',
    startedAt: tx.now,
    step: 0,
    passed: true,
    stepStartedAt: tx.now,
    recordsOutcome: true,
    turn: 0,
  };
}

export async function endChange(
  tx: Tx<'rollouts'>,
  rollout: RolloutRecord,
  state: RolloutRecord['state'],
  reason?: string,
): Promise<void> {
  Object.assign(rollout, {
    state,
    reason,
    endedAt: rollout.endedAt ?? tx.now,
    soakingSince: undefined,
    waits: undefined,
  });
  await tx.rollouts.save(rollout);
}

export function announce(tx: Tx<never>, rollout: RolloutRecord, type: string, message: string): void {
  const { namespace, id, beside, revision, step } = rollout;
  tx.events.push({ type, namespace, message, data: { rollout: beside?.of ?? id, revision, step } });
}

export async function saveGeneration(tx: Tx<'namespaces'>, namespace: Namespace): Promise<void> {
  namespace.generation++;
  await tx.namespaces.save(namespace);
}

/** Says what every host of the namespace should have. */
export async function moveAll(
  tx: Tx<'namespaces' | 'revisions' | 'dirty'>,
  namespace: Namespace,
  to: Goal,
): Promise<void> {
  const { tasks = [] } = (await tx.revisions.orEmpty(namespace.name, to.revision))?.summary ?? {};
  const timetable = timetableFor(tasks, namespace.timetable ?? [], tx.now);
  namespace.timetable = timetable.length > 0 ? timetable : undefined;
  namespace.revision = to.revision;
  namespace.unproven = to.unproven;
  await saveGeneration(tx, namespace);
  await tx.namespaces.clearTargets(namespace.name);
  await tx.namespaces.setTargets(namespace.name, to.targets);
  await tx.dirty.markNamespace(namespace.name);
}
