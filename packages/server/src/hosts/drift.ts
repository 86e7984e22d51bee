import type { DriftEntry } from '@trueup/shared/api/activity';
import type { QueryOf, ReplyOf } from '@trueup/shared/api/routes';
import { listOperations } from '../activity/activity.ts';
import { readPage } from '../common/page.ts';
import type { Host } from '../model/host.ts';
import type { Scope } from '../model/reach.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Reads } from '../store/store.ts';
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
  store: Reads<'hosts' | 'operations'>,
  query: QueryOf<'GET /drift'>,
  scope: Scope,
): Promise<ReplyOf<'GET /drift'>> {
  const { host, namespace, cursor } = query;
  const drifted = { drifted: true, namespaces: scope, names: host === undefined ? undefined : [host] } as const;
  const read = (limit: number) => store.hosts.list({ ...drifted, after: cursor }, limit);
  const { rows, nextCursor } = await readPage(query, read, ({ name }) => name);
  const repairs = { host, namespace, cause: 'drift', outcome: 'succeeded', limit: latestRepairs } as const;
  return {
    drift: rows.flatMap((row) => driftOf(limitedTo(row, namespace === undefined ? scope : [namespace]))),
    repaired: cursor === undefined ? (await listOperations(store, repairs, scope)).operations : [],
    nextCursor,
  };
}

export async function driftHistory(
  store: Reads<'hosts' | 'operations'>,
  now: number,
  overMs: number,
  scope: Scope,
): Promise<ReplyOf<'GET /drift/history'>> {
  const width = Math.max(1, Math.ceil(Math.min(overMs, now) / buckets));
  const start = Math.round(now) + 1 - width * buckets;
  const { byBucket, resources } = await store.operations.countRepairs(scope, start, width, mostRepaired);
  return {
    buckets: Array.from({ length: buckets }, (_, index) => ({
      from: timestamp(start + index * width),
      repairs: byBucket.get(index) ?? 0,
    })),
    resources,
  };
}
