import type { DriftEntry } from '@trueup/shared/api/activity';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { sql } from 'kysely';
import { listOperations } from '../activity/operations.ts';
import { pageOf, pageSize } from '../common/page.ts';
import type { Host } from '../model/host.ts';
import { timestamp } from '../model/host-view.ts';
import { hasMark, marks } from '../store/hosts.ts';
import { parseRecord } from '../store/rows.ts';
import { hostsIn, matching, rowsIn, type Scope } from '../store/scope.ts';
import type { Database } from '../store/tables.ts';
import { limitedTo } from './shared-host.ts';

const latestRepairs = 100;
const buckets = 48;
const mostRepaired = 50;

function driftOf({ name, report }: Host): DriftEntry[] {
  return (report?.policies ?? []).flatMap(({ namespace, policy, resources }) =>
    resources.flatMap(({ id, status, action = 'update', diff = '' }) =>
      status === 'drifted' || status === 'flapping'
        ? [{ host: name, namespace, policy, resource: id, action, diff, status }]
        : [],
    ),
  );
}

export async function listDrift(
  db: Database,
  query: QueryOf<'GET /drift'>,
  scope: Scope,
): Promise<ReplyOf<'GET /drift'>> {
  const { host, namespace, cursor } = query;
  const found = await db
    .selectFrom('hosts')
    .select(['name', 'record'])
    .where(hasMark(marks.drift))
    .where(hostsIn(scope))
    .where(matching({ name: host }))
    .where('name', '>', cursor ?? '')
    .orderBy('name')
    .limit(pageSize(query) + 1)
    .execute();
  const { rows, nextCursor } = pageOf(found, query, ({ name }) => name);
  const repairs = { host, namespace, cause: 'drift', outcome: 'succeeded', limit: latestRepairs } as const;
  return {
    drift: rows.flatMap((row) =>
      driftOf(limitedTo(parseRecord<Host>(row), namespace === undefined ? scope : [namespace])),
    ),
    repaired: cursor === undefined ? (await listOperations(db, repairs, scope)).operations : [],
    nextCursor,
  };
}

export async function driftHistory(
  db: Database,
  now: number,
  overMs: number,
  scope: Scope,
): Promise<ReplyOf<'GET /drift/history'>> {
  const width = Math.max(1, Math.ceil(Math.min(overMs, now) / buckets));
  const start = Math.round(now) + 1 - width * buckets;
  const repairs = db
    .selectFrom('operations')
    .where('cause', '=', sql.lit('drift'))
    .where('outcome', '=', 'succeeded')
    .where('stored_at', '>=', start)
    .where(rowsIn(scope))
    .select(({ fn }) => fn.countAll<number>().as('repairs'));
  const overTime = await repairs
    .select(sql<number>`(stored_at - ${sql.lit(start)}) / ${sql.lit(width)}`.as('bucket'))
    .groupBy('bucket')
    .execute();
  const counts = new Map(overTime.map((row) => [row.bucket, row.repairs]));
  return {
    buckets: Array.from({ length: buckets }, (_, index) => ({
      from: timestamp(start + index * width),
      repairs: counts.get(index) ?? 0,
    })),
    resources: await repairs
      .select(({ fn }) => ['resource', fn.count<number>('host').distinct().as('hosts')])
      .groupBy('resource')
      .orderBy('repairs', 'desc')
      .orderBy('resource')
      .limit(mostRepaired)
      .execute(),
  };
}
