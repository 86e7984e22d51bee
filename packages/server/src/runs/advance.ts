// A run does something once on a fixed set of hosts: a command, or a task of the site. All its state is in the store, as
// a row for the run and a row for each host (model/run.ts), so it outlives its client and any server.
//
// Whatever changes a run also moves it on, in the same write: its start (start.ts), a host's pull or result (exchange.ts),
// and a cancel (stop.ts). So the next host gets its order with the commit that stores the last one's result, on whichever
// server that is. The driver (drive.ts) adds only what time decides. The rules are pure, in pace.ts and hand-over.ts.

import { hostCount, isTask, type RunRecord, stateOfRun } from '../model/run.ts';
import type { Reads } from '../store/store.ts';
import type { NewEvent } from '../store/write.ts';
import {
  admit,
  hindered,
  isOver,
  type Moment,
  movingHosts,
  reconnectingUntil,
  roomIn,
  type Situation,
  stopOf,
  unbegun,
  withdraw,
} from './pace.ts';
import type { RunEdit } from './run-edit.ts';

export interface Watch {
  /** Ask it before a write begins, since it reads the store. */
  watchingSince(): Promise<number>;
  /** Brings that answer up to date inside the write, which may have waited long for the store. */
  stillWatchingSince(earlier: number): number;
}

export async function situationOf(store: Reads<'namespaces'>, run: RunRecord, moment: Moment): Promise<Situation> {
  return { ...moment, run, grants: (await store.namespaces.get(run.namespace)).grants };
}

/** It leaves the command out, since webhooks take events to other systems. */
export function eventOf(run: RunRecord, type: string, message: string): NewEvent {
  const { id, namespace, work, by, target } = run;
  const data = { run: id, ...(isTask(work) && { task: work.task }), target, by, hosts: hostCount(run) };
  const ending = run.endedAt !== undefined && { state: stateOfRun(run), counts: run.counts };
  const subject = isTask(work) ? `Run ${id} of the task ${work.task}` : `Run ${id}`;
  return { type, namespace, message: `${subject} ${message}`, data: { ...data, ...ending } };
}

/** With `spread`, one tier is finished before the next begins. */
async function nextInQueue({ tx, run }: RunEdit, at: Situation) {
  const limit = roomIn(run);
  const ofTier = await tx.runs.queue(run.id, run.tier, limit);
  if (ofTier.length > 0 || movingHosts(run) > 0) return ofTier;
  const rows = await tx.runs.queue(run.id, undefined, limit);
  const next = rows[0]?.tier ?? run.tier;
  // A restart of the server must not let a later tier overtake the hosts that have yet to connect again.
  const until = reconnectingUntil(at);
  if (until !== undefined && (await tx.runs.hasAway(run.id, [run.tier, next], until))) return [];
  // Nor may any host overtake one that is out of service already, however long that is waited for.
  const isFirstOver = run.beginsWithLeft && run.tier === 0 && next > 0;
  if (isFirstOver && (await tx.runs.hasAway(run.id, [0, 0], Number.MAX_SAFE_INTEGER))) return [];
  run.tier = next;
  return rows.filter(({ tier }) => tier === run.tier);
}

async function fillBatch(edit: RunEdit, at: Situation): Promise<void> {
  const { tx, run } = edit;
  while (run.phases.queued && roomIn(run) > 0) {
    await edit.flush();
    const rows = await nextInQueue(edit, at);
    if (rows.length === 0) return;
    const standings = await tx.runs.standings(rows.map(({ host }) => host));
    for (const row of rows) edit.put(row, hindered(row, standings.get(row.host), at) ?? admit(row, run, at.now));
  }
}

export async function endRun(edit: RunEdit): Promise<void> {
  const { tx, run } = edit;
  if (run.phases.stranded) {
    await edit.flush();
    for (const row of await tx.runs.inPhases(run.id, ['stranded']))
      edit.put(row, { ...row, phase: 'done', dueAt: undefined });
  }
  run.endedAt = tx.now;
  const counts = Object.entries(run.counts).map(([status, count]) => `${count} ${status}`);
  tx.events.push(eventOf(run, 'run.ended', `ended: ${counts.sort().join(', ')}.`));
}

/** Stops the run or fills its batch, ends it if no host is left, and saves it. */
export async function advance(edit: RunEdit, at: Situation): Promise<void> {
  const { tx, run } = edit;
  if (run.endedAt === undefined) {
    run.stop = stopOf(run, at.now);
    if (!run.stop) await fillBatch(edit, at);
    else if (unbegun.some((phase) => run.phases[phase])) {
      await edit.flush();
      for (const row of await tx.runs.inPhases(run.id, unbegun)) edit.put(row, withdraw(row, run.stop, at.now));
    }
    if (isOver(run)) await endRun(edit);
  }
  await edit.save();
}
