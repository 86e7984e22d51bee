import type { AuditEntry } from '@trueup/shared/api/audit';
import type { Selectable } from 'kysely';
import { withoutTokens } from '../common/without-tokens.ts';
import type { Scope } from '../model/reach.ts';
import { contains, insertNew, matching, parseRecord, rowsIn } from './rows.ts';
import type { AuditRow, Database } from './tables.ts';
import type { Write } from './write.ts';

export type AuditedWrite = Omit<AuditEntry, 'id' | 'at'>;

/** PostgreSQL stores no NUL, and a refused request has not been checked for one. */
const column = (text: string): string => withoutTokens(text).replaceAll('\0', '\uFFFD').slice(0, 512);
const orNull = (text: string | undefined): string | null => (text === undefined ? null : column(text));

function rowOf(write: AuditedWrite): Omit<AuditRow, 'id' | 'at'> {
  const { actor, tokenId, namespace, host, action, outcome, ...rest } = write;
  return {
    actor: orNull(actor),
    token_id: orNull(tokenId),
    namespace: orNull(namespace),
    host: orNull(host),
    action: column(action),
    outcome,
    record: withoutTokens(JSON.stringify(rest)),
  };
}

function auditEntryOf(row: Selectable<AuditRow>): AuditEntry {
  return {
    id: row.id,
    at: new Date(row.at).toISOString(),
    actor: row.actor ?? undefined,
    tokenId: row.token_id ?? undefined,
    action: row.action,
    namespace: row.namespace ?? undefined,
    host: row.host ?? undefined,
    outcome: row.outcome as AuditEntry['outcome'],
    ...parseRecord<Pick<AuditEntry, 'address' | 'details' | 'code'>>(row),
  };
}

/** `actor` is a token's name or id, and `action` any part of one. Times are in milliseconds. */
type AuditFilter = Partial<
  Record<'actor' | 'action' | 'namespace' | 'host' | 'outcome', string> & Record<'since' | 'until', number>
>;

export const auditReads = (db: Database) => ({
  /** Newest first. */
  async before(filter: AuditFilter, scope: Scope, id: number, limit: number): Promise<AuditEntry[]> {
    const { actor, action, namespace, host, outcome, since, until } = filter;
    let query = db
      .selectFrom('audit')
      .selectAll()
      .where(matching({ namespace, host, outcome }))
      .where(rowsIn(scope))
      .where('id', '<', id);
    if (actor !== undefined) query = query.where((eb) => eb.or({ actor, token_id: actor }));
    if (action) query = query.where(contains('action', action));
    if (since !== undefined) query = query.where('at', '>=', since);
    if (until !== undefined) query = query.where('at', '<', until);
    return (await query.orderBy('id', 'desc').limit(limit).execute()).map(auditEntryOf);
  },
});

export const auditWrites = ({ db, now }: Write) => ({
  async add(write: AuditedWrite): Promise<number> {
    const row = { ...rowOf(write), at: now };
    return (await db.insertInto('audit').values(row).returning('id').executeTakeFirstOrThrow()).id;
  },

  addAll: (writes: AuditedWrite[]): Promise<void> =>
    insertNew(
      db,
      'audit',
      writes.map((write) => ({ ...rowOf(write), at: now })),
    ),

  async complete(id: number, write: AuditedWrite): Promise<void> {
    await db.updateTable('audit').set(rowOf(write)).where('id', '=', id).execute();
  },
});
