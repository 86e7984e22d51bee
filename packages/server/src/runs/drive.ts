// What time decides in a run: its expiry, and the hosts whose `dueAt` has come. A host that waits in the queue has none,
// and one that runs has only its deadline, so a look reads few rows however many hosts the run has.

import type { Clock } from '@trueup/shared/clock';
import type { StoreOf } from '../store/store.ts';
import { advance, situationOf, type Watch } from './advance.ts';
import { followsDrain, reviewDrain } from './draining.ts';
import { review } from './pace.ts';
import { RunEdit, type RunRepositories } from './run-edit.ts';

export interface DriveDeps {
  store: StoreOf<RunRepositories>;
  clock: Clock;
  lease: Watch;
  signal: AbortSignal;
}

async function drive({ store, lease, signal }: DriveDeps, id: string): Promise<void> {
  const watchingSince = await lease.watchingSince();
  await store.write(async (tx) => {
    const run = await tx.runs.find(id);
    // A server that shuts down hangs up on its hosts, and that must not be held against them.
    if (!run || signal.aborted) return;
    const edit = new RunEdit(tx, run);
    const at = await situationOf(tx, run, { now: tx.now, watchingSince: lease.stillWatchingSince(watchingSince) });
    const rows = await tx.runs.dueHosts(id, tx.now);
    const standings = await tx.runs.standings(rows.map(({ host }) => host));
    for (const row of rows) edit.put(row, (followsDrain(row) ? reviewDrain : review)(row, standings.get(row.host), at));
    await advance(edit, at);
  });
}

/** A background task. All state is in the store, so any server can do it. */
export async function driveRuns(deps: DriveDeps): Promise<undefined> {
  for (const id of await deps.store.runs.due(Math.round(deps.clock.now()))) await drive(deps, id);
}
