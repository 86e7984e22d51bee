import type { Progress } from '@trueup/shared/api/changes';
import type { HostStatus } from '@trueup/shared/api/hosts';
import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { type SqlBool, sql } from 'kysely';
import type { Core } from '../core.ts';
import { limitedTo } from '../hosts/shared-host.ts';
import type { Host } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import { historyEntryOf, type RolloutRecord } from '../model/rollout.ts';
import { unreadFleetChange } from '../reconcile/wake.ts';
import { readCounter } from '../store/counters.ts';
import { hasMark, marks } from '../store/hosts.ts';
import { operationOf } from '../store/operations.ts';
import { parseRecord } from '../store/rows.ts';
import type { Database } from '../store/tables.ts';
import { reconnectGraceMs } from './advance.ts';

async function hasWorkQueued(db: Database): Promise<boolean> {
  const { rows } =
    await sql`select 1 from hosts where dirty_since > 0 union all select 1 from conditions where stale > 0 limit 1`.execute(
      db,
    );
  return rows.length > 0 || (await unreadFleetChange(db)) !== undefined;
}

async function keptSince(
  db: Database,
  { namespace, kind, state, startedAt }: RolloutRecord,
): Promise<Progress['kept']> {
  if (kind !== 'rollback' && state !== 'rolled-back') return [];
  const rows = await db
    .selectFrom('operations')
    .selectAll()
    .where((eb) => eb.and({ namespace, outcome: 'kept' }))
    .where('stored_at', '>=', startedAt)
    .orderBy('host')
    .orderBy('position')
    .limit(limits.pageItems)
    .execute();
  return rows.map(operationOf).map(({ host, resource, message = '' }) => ({ host, resource, message }));
}

/** A host that a server's end cut off in the middle of a change isn't offline yet: it needs time to return. */
function isOnItsWayBack(host: HostStatus, rollout: RolloutRecord, watchingSince: number, now: number): boolean {
  const { connected, state, since } = host;
  const leftAt = Date.parse(since ?? '');
  const wasCutOff = !connected && state === 'pending' && leftAt >= rollout.startedAt && leftAt <= watchingSince;
  return wasCutOff && now - watchingSince < reconnectGraceMs;
}

/** How far the hosts that change `id` affected have got. Without an id, all hosts of the namespace count. */
export async function progressOf(
  core: Core,
  namespace: string,
  id?: number,
  { listEarly = false } = {},
): Promise<Progress> {
  const { store } = core;
  const { db } = store;
  await store.namespaces.get(namespace);
  const ticket = await readCounter(db, 'ticket');
  const rollout = id === undefined ? undefined : await store.rollouts.get(namespace, id);
  const queued = await hasWorkQueued(db);
  const concerned = db
    .selectFrom('hosts')
    .where(hasMark(marks.namespace(namespace)))
    .where('changed_in', '>=', id ?? 0);
  const counts = await concerned
    .select(({ fn }) => ['state', fn.countAll<number>().as('count')])
    .groupBy('state')
    .execute();
  const states = Object.fromEntries(counts.map(({ state, count }) => [state, count]));
  // One change can cause the next, so an unchanged ticket shows that none slipped between the queries above.
  const quiet =
    !queued && rollout?.state !== 'running' && !states.converging && (await readCounter(db, 'ticket')) === ticket;

  const rows =
    quiet || listEarly
      ? await concerned.select('record').where(sql<SqlBool>`state <> 'converged'`).orderBy('name').execute()
      : [];
  const unconverged = rows
    .map((row) => statusOf(limitedTo(parseRecord<Host>(row), [namespace])))
    .filter(({ state }) => state !== 'converged');
  const watchingSince = await core.lease.watchingSince();
  const settled =
    quiet && !unconverged.some((host) => rollout && isOnItsWayBack(host, rollout, watchingSince, core.clock.now()));
  const participants = rollout ? await store.rollouts.countByStatus(rollout.id) : {};
  const isSoundlyPaused = rollout?.state === 'paused' && !rollout.hasFailed && !participants.failed;
  const ended = !rollout || rollout.state === 'completed' || isSoundlyPaused;
  return {
    settled,
    succeeded: settled && ended && unconverged.every(({ state }) => state !== 'failed'),
    hosts: counts.reduce((sum, { count }) => sum + count, 0),
    states,
    unconverged: settled || listEarly ? unconverged : [],
    kept: settled && rollout ? await keptSince(db, rollout) : [],
    rollout: rollout && { ...historyEntryOf(rollout), step: rollout.step, hosts: participants },
  };
}

export async function waitUntilSettled(
  core: Core,
  namespace: string,
  id: number | undefined,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Progress> {
  const deadline = core.clock.elapsed() + timeoutMs;
  const isOver = (): boolean => signal.aborted || core.clock.elapsed() >= deadline;
  for (;;) {
    // Counting reads every host, and nothing has settled while work is queued.
    while (!isOver() && (await hasWorkQueued(core.store.db))) await sleep(core.clock, 25, signal);
    const isLast = isOver();
    const progress = await progressOf(core, namespace, id, { listEarly: isLast });
    if (progress.settled || isLast) return progress;
    await sleep(core.clock, 50 + progress.hosts / 50, signal);
  }
}
