import { TrueupError } from '@trueup/shared/errors';
import { type Expression, type SqlBool, sql } from 'kysely';
import type { Host } from '../model/host.ts';
import { chunks, selectInChunks } from './chunks.ts';
import { ticketOf } from './counters.ts';
import { parseRecord } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

export const marks = {
  label: (pair: string): string => `label ${pair}`,
  namespace: (name: string): string => `namespace ${name}`,
  /** Both `NAME` and `NAMESPACE/NAME` are marked. */
  policy: (name: string): string => `policy ${name}`,
  drift: 'drift',
};

export function marksOf(host: Host): string {
  const drifted = host.report?.policies.some(({ resources }) =>
    resources.some(({ status }) => status === 'drifted' || status === 'flapping'),
  );
  const lines = [
    ...Object.entries(host.labels).map(([key, value]) => marks.label(`${key}=${value}`)),
    ...host.desired.holdings.flatMap(({ namespace, assignments }) => [
      marks.namespace(namespace),
      ...assignments.flatMap(({ policy }) => [marks.policy(policy), marks.policy(`${namespace}/${policy}`)]),
    ]),
    ...(drifted ? [marks.drift] : []),
  ];
  return `\n${lines.join('\n')}\n`;
}

/** Unlike LIKE, this has no wildcards, and minds case on both databases. */
export function contains(column: string, text: string): Expression<SqlBool> {
  return sql<SqlBool>`replace(${sql.ref(column)}, ${text}, '') <> ${sql.ref(column)}`;
}

export function hasMark(mark: string): Expression<SqlBool> {
  return contains('hosts.marks', `\n${mark}\n`);
}

export function noSuchHost(name: string): TrueupError {
  return new TrueupError('not-found', `There is no host "${name}". See "trueup hosts list".`);
}

export async function readHosts(db: Database, names: string[]): Promise<Map<string, Host>> {
  const rows = await selectInChunks(names, (some) =>
    db.selectFrom('hosts').select(['name', 'record']).where('name', 'in', some).execute(),
  );
  return new Map(rows.map((row) => [row.name, parseRecord<Host>(row)]));
}

export async function readHost(db: Database, name: string): Promise<Host> {
  const host = (await readHosts(db, [name])).get(name);
  if (!host) throw noSuchHost(name);
  return host;
}

export async function hostNames(db: Database, where?: Expression<SqlBool>): Promise<string[]> {
  const query = db.selectFrom('hosts').select('name').orderBy('name');
  return (await (where ? query.where(where) : query).execute()).map(({ name }) => name);
}

/** Marks hosts whose catalog must be decided again. */
export async function markDirtyWhere(tx: Transaction, where: Expression<SqlBool>): Promise<void> {
  const ticket = await ticketOf(tx);
  await tx.db
    .updateTable('hosts')
    .set({ dirty_until: ticket, dirty_since: sql`case when dirty_since = 0 then ${ticket} else dirty_since end` })
    .where(where)
    .execute();
}

export async function markDirty(tx: Transaction, names: string[]): Promise<void> {
  for (const some of chunks(names)) await markDirtyWhere(tx, sql<SqlBool>`name in (${sql.join(some)})`);
}

export const everyHost = sql<SqlBool>`1 = 1`;

export async function wasIssued(db: Database, held: { host: string; id: string }[]): Promise<Set<string>> {
  const rows = await selectInChunks(held, (some) =>
    db
      .selectFrom('issued')
      .select(['host', 'id'])
      .where((eb) => eb.or(some.map(({ host, id }) => eb.and({ host, id }))))
      .execute(),
  );
  return new Set(rows.map(({ host, id }) => `${host}/${id}`));
}
