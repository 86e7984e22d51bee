// Starts the runs of scheduled tasks. The leading server looks at each namespace's timetable (model/timetable.ts). For a
// time that has come it prepares the run, and then, in one write, checks that the time is still due, moves it on, and starts
// the run. So two servers that both think that they lead start one run between them, and a crash loses none.

import { quote } from '@trueup/language/site/wording';
import { sha256 } from '@trueup/shared/digest';
import { exactDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { timestamp } from '../model/timestamp.ts';
import { isFromTheFuture, movedPast, type TimetableEntry, timeToRun } from '../model/timetable.ts';
import { selectHosts } from '../rollouts/read-choice.ts';
import { type Proposal, proposeRun } from '../runs/propose.ts';
import type { RunRepositories } from '../runs/run-edit.ts';
import { type StartDeps, startRun } from '../runs/start.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { taskIn } from './find-task.ts';

type Repositories = RunRepositories | 'namespaces' | 'settings' | 'audit';
export type ScheduleDeps = { store: StoreOf<Repositories> } & StartDeps;

/** Why a time passes without a run. `code` is for the audit. */
interface Miss {
  type: 'schedule.skipped' | 'schedule.failed';
  code: string;
  why: string;
}

interface Firing {
  namespace: string;
  entry: TimetableEntry;
  /** The time that it is for. It is later than the entry's if some were missed. */
  time: number;
}

const actor = 'schedule';
const skipped = (code: string, why: string): Miss => ({ type: 'schedule.skipped', code, why });
const overdue = skipped(
  'overdue',
  `No server could start it within ${exactDuration(limits.scheduleLateMs)} of its time.`,
);

/** Any other error may pass, as an outage of the store does, so the time stays due. */
const lastingFaults = ['invalid-request', 'not-found', 'unreadable-revision', 'too-many'];

function missFrom(error: unknown): Miss {
  if (!(error instanceof TrueupError) || !lastingFaults.includes(error.code)) throw error;
  return { type: 'schedule.failed', code: error.code, why: error.message };
}

async function propose(
  deps: ScheduleDeps,
  { name, revision: number }: Namespace,
  task: string,
): Promise<Proposal | Miss> {
  const revision = await deps.store.revisions.get(name, number);
  const schedule = taskIn(revision, task)?.schedule;
  if (!schedule) throw new TrueupError('not-found', `Revision ${number} has no such schedule.`);
  const hosts = await selectHosts(deps, revision, schedule.hosts);
  if (hosts.length === 0) return skipped('no-hosts', `Its target, ${schedule.label}, matches no host.`);
  const waitOffline = schedule.waitOfflineMs ? exactDuration(schedule.waitOfflineMs) : undefined;
  return proposeRun(deps, name, { target: schedule.label, task, params: schedule.params, waitOffline }, hosts);
}

async function obstacleTo(tx: Tx<Repositories>, { namespace, entry }: Firing): Promise<Miss | undefined> {
  if (await tx.settings.get('restored'))
    return skipped('restored', 'The store was restored, and hosts wait for a resync.');
  const [open] = await tx.runs.open({ namespace, task: entry.task });
  return open && skipped('run-in-progress', `Run ${open.id} of it is still open.`);
}

function auditEntry({ namespace, entry, time }: Firing) {
  const action = `POST /namespaces/${namespace}/runs`;
  return { actor, address: '', action, namespace, details: { task: entry.task, scheduledFor: timestamp(time) } };
}

async function recordMiss(tx: Tx<'audit'>, firing: Firing, { type, code, why }: Miss, which = ''): Promise<void> {
  const { namespace, entry, time } = firing;
  const message = `The task ${quote(entry.task)} was not started for ${timestamp(time)}${which}. ${why}`;
  const audited = auditEntry(firing);
  tx.events.push({ type, namespace, message, data: { ...audited.details, code } });
  await tx.audit.add({ ...audited, outcome: 'refused', code });
}

async function start(
  tx: Tx<Repositories>,
  deps: ScheduleDeps,
  firing: Firing,
  proposal: Proposal,
): Promise<Miss | undefined> {
  const { namespace, entry, time } = firing;
  // If a failover loses this write, the time is due again. With the same id, a host that has taken the order knows it.
  const id = sha256(JSON.stringify([namespace, entry.task, time])).slice(0, 12);
  if (await tx.runs.find(id)) return skipped('already-started', `Run ${id} was started for that time already.`);
  const run = await startRun(tx, deps.clock, proposal, { by: actor, id });
  const audited = auditEntry(firing);
  const made = { run: run.id, target: run.target, ...run.work };
  await tx.audit.add({ ...audited, details: { ...audited.details, made }, outcome: 'succeeded' });
  return undefined;
}

async function fire(deps: ScheduleDeps, seen: Namespace, entry: TimetableEntry): Promise<void> {
  const now = Math.round(deps.clock.now());
  const time = timeToRun(entry, now);
  const prepared = time === undefined ? overdue : await propose(deps, seen, entry.task).catch(missFrom);
  await deps.store.write(async (tx) => {
    const namespace = await tx.namespaces.get(seen.name);
    const { timetable = [] } = namespace;
    const isDue = timetable.some(({ task, next }) => task === entry.task && next === entry.next);
    if (!isDue || namespace.generation !== seen.generation) return;
    namespace.timetable = timetable.flatMap((each) => (each.task === entry.task ? movedPast(each, now) : each));
    await tx.namespaces.save(namespace);

    const first: Firing = { namespace: seen.name, entry, time: entry.next };
    if (time === undefined) return recordMiss(tx, first, overdue, ', or for any time since');
    if (time > entry.next) {
      const late = skipped('missed', 'No server could start it then, and only the latest time is made up for.');
      await recordMiss(tx, first, late, `, or for any time before ${timestamp(time)}`);
    }
    const firing = { ...first, time };
    const miss =
      (await obstacleTo(tx, firing)) ??
      ('terms' in prepared ? await start(tx, deps, firing, prepared).catch(missFrom) : prepared);
    if (miss) await recordMiss(tx, firing, miss);
  });
}

function correctTimetable({ store }: ScheduleDeps, name: string): Promise<void> {
  return store.write(async (tx) => {
    const namespace = await tx.namespaces.get(name);
    namespace.timetable = namespace.timetable?.flatMap((each) =>
      isFromTheFuture(each, tx.now) ? movedPast(each, tx.now) : each,
    );
    await tx.namespaces.save(namespace);
  });
}

/** A background task. One schedule's error doesn't keep the others from their turn. */
export async function fireSchedules(deps: ScheduleDeps): Promise<undefined> {
  const errors: unknown[] = [];
  for (const namespace of await deps.store.namespaces.list()) {
    if (namespace.timetable?.some((entry) => isFromTheFuture(entry, deps.clock.now())))
      await correctTimetable(deps, namespace.name);
    for (const entry of namespace.timetable ?? []) {
      if (entry.next <= deps.clock.now())
        await fire(deps, namespace, entry).catch((error: unknown) => errors.push(error));
    }
  }
  if (errors.length > 0) throw errors[0];
}

/** The store that was lost may have started runs for the times since the backup, so none of those is made up for. */
export async function skipPastTimes(tx: Tx<'namespaces' | 'audit'>): Promise<void> {
  const miss = skipped('restored', 'The store was restored from a backup, and it may have run since that was made.');
  for (const namespace of await tx.namespaces.list()) {
    const past = namespace.timetable?.filter(({ next }) => next <= tx.now) ?? [];
    if (past.length === 0) continue;
    namespace.timetable = namespace.timetable?.flatMap((each) =>
      past.includes(each) ? movedPast(each, tx.now) : each,
    );
    await tx.namespaces.save(namespace);
    for (const entry of past) {
      await recordMiss(tx, { namespace: namespace.name, entry, time: entry.next }, miss, ', or for any time since');
    }
  }
}
