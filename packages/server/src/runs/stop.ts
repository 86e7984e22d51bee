import { TrueupError } from '@trueup/shared/errors';
import type { RunRecord } from '../model/run.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { advance, endRun, situationOf, type Watch } from './advance.ts';
import { unbegun } from './pace.ts';
import { RunEdit, type RunRepositories } from './run-edit.ts';

/** No other host begins, and those that run are told to stop. The run ends when they have said that they did. */
export async function cancelRun(
  { store, lease }: { store: StoreOf<RunRepositories>; lease: Watch },
  id: string,
  by: string,
): Promise<RunRecord> {
  const watchingSince = await lease.watchingSince();
  return store.write(async (tx) => {
    const run = await tx.runs.find(id);
    if (run?.cancelledBy !== undefined) return run;
    if (!run || run.endedAt !== undefined) throw new TrueupError('run-ended', `Run ${id} has already ended.`);
    const edit = new RunEdit(tx, run);
    run.cancelledBy = by;
    run.stop ??= { cause: 'cancel', message: `The run was cancelled by ${by}.` };
    const running = await tx.runs.inPhases(id, ['handed']);
    if (running.length > 0) tx.hint({ type: 'orders', hosts: running.map(({ host }) => host) });
    await advance(edit, await situationOf(tx, run, { now: tx.now, watchingSince }));
    return run;
  });
}

/**
 * What a run did after the backup was made is lost. So even a host that the backup shows as waiting may have run it, and is
 * `unknown`. A host that still has its result replaces that when it connects.
 */
export async function endRunsAfterRestore(tx: Tx<RunRepositories>): Promise<void> {
  const message = 'The store was restored from a backup that was made while this run was open.';
  for (const run of await tx.runs.open()) {
    const edit = new RunEdit(tx, run);
    run.stop = { cause: 'restore', message };
    for (const row of await tx.runs.inPhases(run.id, [...unbegun, 'handed', 'undraining'])) {
      const lost = row.endedAt === undefined && {
        status: 'unknown' as const,
        message: `${message} It may have run since, and will not begin now.`,
        endedAt: tx.now,
      };
      edit.put(row, { ...row, ...lost, phase: 'done', dueAt: undefined });
    }
    await endRun(edit);
    await edit.save();
  }
}
