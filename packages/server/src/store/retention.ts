import { limits } from '@trueup/shared/limits';
import { type SqlBool, sql } from 'kysely';
import { secretKey, unclaimed } from './claims.ts';
import type { StoredPlan } from './plans.ts';
import type { Revision } from './revisions.ts';
import { deleteRows, parseRecord } from './rows.ts';
import type { Database, Tables } from './tables.ts';
import type { Write } from './write.ts';

// Each read here returns one page, and takes the last item of the page before. Each write removes items of one page,
// and returns how many it removed.

/** The tables whose rows expire, with the columns of their key and their time. */
const dated = {
  events: { key: 'id', time: 'at' },
  operations: { key: 'position', time: 'stored_at' },
  audit: { key: 'id', time: 'at' },
  plan_headers: { key: 'id', time: 'created_at' },
  join_tokens: { key: 'id', time: 'expires_at' },
  decommissions: { key: 'enrolment', time: 'confirmed_at' },
  claims: { key: 'key', time: 'claimed_at' },
};
export type DatedTable = keyof typeof dated;

/** The rows of a table whose key, or whose time, is below a bound. */
export interface Expiry {
  table: DatedTable;
  by: 'key' | 'time';
  below: number;
}

export type Key = string | number;

export interface BlobPiece {
  digest: string;
  position: number;
}

export interface SecretVersion {
  namespace: string;
  name: string;
  version: number;
}

const isExpired = ({ table, by, below }: Expiry) => sql`${sql.id(dated[table][by])} < ${below}`;

const isOutdatedSecret = sql<SqlBool>`(deleted <> 0 or exists (select 1 from secrets as newer
  where newer.namespace = secrets.namespace and newer.name = secrets.name and newer.version > secrets.version))`;

/** A page of a table's keys, in order. `last` names their columns. */
async function keysAfter<Keys extends object>(
  db: Database,
  table: keyof Tables,
  last: Keys,
  where = sql`1 = 1`,
): Promise<Keys[]> {
  const columns = sql.join(Object.keys(last).map((column) => sql.id(column)));
  const page = sql<Keys>`select ${columns} from ${sql.id(table)} where ${where} and (${columns}) > (${sql.join(Object.values(last))})
    order by ${columns} limit ${limits.largePrunedPerWrite}`;
  return (await page.execute(db)).rows;
}

export const retentionReads = (db: Database) => ({
  async expired(expiry: Expiry, last?: Key): Promise<Key[]> {
    const key = sql.id(dated[expiry.table].key);
    const after = last === undefined ? sql`` : sql`and ${key} > ${last}`;
    // A plan can have a row for every host.
    const limit = expiry.table === 'plan_headers' ? 1 : limits.prunedPerWrite;
    const page = sql<{ key: Key }>`select ${key} as key from ${sql.id(expiry.table)} where ${isExpired(expiry)} ${after}
      order by ${key} limit ${limit}`;
    return (await page.execute(db)).rows.map((row) => row.key);
  },

  /** For a table whose key counts up: its newest key, and its first since a time. Only the table's start is read. */
  async logBounds(table: DatedTable, since: number): Promise<{ newest: number; firstSince: number | undefined }> {
    const [from, key, time] = [sql.id(table), sql.id(dated[table].key), sql.id(dated[table].time)];
    const { rows } = await sql<{ newest: number | null; young: number | null }>`select
      (select max(${key}) from ${from}) as newest,
      (select ${key} from ${from} where ${time} >= ${since} order by ${key} limit 1) as young`.execute(db);
    return { newest: rows[0]?.newest ?? 0, firstSince: rows[0]?.young ?? undefined };
  },

  async plannedRevisions(last?: { id: string }): Promise<{ id: string; revision: Revision }[]> {
    const plans = db.selectFrom('plan_headers').select(['id', 'record']).orderBy('id').limit(1);
    const rows = await plans.where('id', '>', last?.id ?? '').execute();
    return rows.map((row) => ({ id: row.id, revision: parseRecord<StoredPlan>(row).revision }));
  },

  async revisions(last?: Revision): Promise<Revision[]> {
    const revisions = db.selectFrom('revisions').select('record').orderBy('namespace').orderBy('number').limit(1);
    const after = sql<SqlBool>`(namespace, number) > (${last?.namespace ?? ''}, ${last?.number ?? 0})`;
    return (await revisions.where(after).execute()).map(parseRecord<Revision>);
  },

  async revisionNumbers(namespace: string, last = 0): Promise<number[]> {
    const keys = await keysAfter(db, 'revisions', { number: last }, sql`namespace = ${namespace}`);
    return keys.map(({ number }) => number);
  },

  /** Those past the newest `keep`. A page has only one, since each can have a row for every host. */
  async oldRollouts(namespace: string, keep: number, last?: number): Promise<number[]> {
    const history = db.selectFrom('rollouts').select('id').where('namespace', '=', namespace).where('id', '>', 0);
    const ids = history.orderBy('id', 'desc');
    const rows = await (last === undefined ? ids.offset(keep) : ids.where('id', '<', last)).limit(1).execute();
    return rows.map(({ id }) => id);
  },

  async policyDigests(last = ''): Promise<string[]> {
    return (await keysAfter(db, 'rendered', { digest: last })).map(({ digest }) => digest);
  },

  blobPieces: (last: BlobPiece = { digest: '', position: 0 }) => keysAfter(db, 'blob_chunks', last),

  /** Those that are deleted or have a newer version. */
  outdatedSecrets(last: SecretVersion = { namespace: '', name: '', version: 0 }): Promise<SecretVersion[]> {
    return keysAfter(db, 'secrets', last, isOutdatedSecret);
  },
});

export const retentionWrites = (tx: Write) => ({
  /** The expiry is tested again, since a row may have been renewed. */
  async removeExpired(expiry: Expiry, keys: Key[]): Promise<number> {
    const [from, key] = [sql.id(expiry.table), sql.id(dated[expiry.table].key)];
    if (expiry.table === 'plan_headers')
      await tx.db.deleteFrom('plan_hosts').where('plan', 'in', keys.map(String)).execute();
    const remove = sql`delete from ${from} where ${key} in (${sql.join(keys)}) and ${isExpired(expiry)}`;
    return Number((await remove.execute(tx.db)).numAffectedRows);
  },

  async removeRollouts(ids: number[]): Promise<number> {
    await tx.db.deleteFrom('rollout_hosts').where('rollout', 'in', ids).execute();
    await tx.db.deleteFrom('rollouts').where('id', 'in', ids).execute();
    return ids.length;
  },

  async removeRevisions(namespace: string, numbers: number[]): Promise<number> {
    await tx.db.deleteFrom('revisions').where('namespace', '=', namespace).where('number', 'in', numbers).execute();
    return numbers.length;
  },

  async removePolicies(digests: string[]): Promise<number> {
    const unused = await unclaimed(tx, digests, String);
    if (unused.length > 0) await tx.db.deleteFrom('rendered').where('digest', 'in', unused).execute();
    return unused.length;
  },

  /** Counts files, by their first pieces. */
  async removeBlobPieces(pieces: BlobPiece[]): Promise<number> {
    const unused = await unclaimed(tx, pieces, ({ digest }) => digest);
    await deleteRows(tx.db, 'blob_chunks', unused);
    return unused.filter(({ position }) => position === 0).length;
  },

  async removeSecrets(versions: SecretVersion[]): Promise<number> {
    const unused = await unclaimed(tx, versions, ({ namespace, name, version }) => secretKey(namespace, name, version));
    const { numDeletedRows } = await tx.db
      .deleteFrom('secrets')
      .where(isOutdatedSecret)
      .where((eb) => eb.or(unused.map((row) => eb.and(row))))
      .executeTakeFirstOrThrow();
    return Number(numDeletedRows);
  },
});
