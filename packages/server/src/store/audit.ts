import type { AuditEntry } from '@trueup/shared/api/audit';
import type { Selectable } from 'kysely';
import { withoutTokens } from '../trust/without-tokens.ts';
import { parseRecord } from './rows.ts';
import type { Transaction } from './store.ts';
import type { AuditRow } from './tables.ts';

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

export async function insertAuditEntry(tx: Transaction, write: AuditedWrite): Promise<number> {
  const row = { ...rowOf(write), at: tx.now };
  return (await tx.db.insertInto('audit').values(row).returning('id').executeTakeFirstOrThrow()).id;
}

export async function completeAuditEntry(tx: Transaction, id: number, write: AuditedWrite): Promise<void> {
  await tx.db.updateTable('audit').set(rowOf(write)).where('id', '=', id).execute();
}

export function auditEntryOf(row: Selectable<AuditRow>): AuditEntry {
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
