import type { JoinTokenEntry } from '@trueup/shared/api/access';
import type { Role } from '@trueup/shared/api/route';
import { sha256 } from '@trueup/shared/digest';
import { deleteRows, findRow, insertNew, parseRecord } from './rows.ts';
import type { Database, Tables } from './tables.ts';
import type { Write } from './write.ts';

// Only a token's digest is stored. A token is long and random, so a slow hash would add nothing.

/** What an API token allows. */
export interface Caller {
  id: string;
  name: string;
  role: Role;
  /** Set for a runner, and for no other role. */
  tasks?: string[];
  /** Absent: all of them. */
  namespaces?: string[];
  createdAt: number;
  createdBy?: string;
  expiresAt?: number;
}

/**
 * Release 0.1.0 lets a role that it doesn't know do everything. So a runner is stored under a hash that the release never
 * looks for, and with the least role that it knows.
 */
const runnerHash = (token: string): string => `runner:${sha256(token)}`;

function callerOf(row: { record: string }): Caller {
  const caller = parseRecord<Caller>(row);
  return caller.tasks ? { ...caller, role: 'runner' } : caller;
}

export const apiTokenReads = (db: Database) => ({
  async list(): Promise<Caller[]> {
    return (await db.selectFrom('api_tokens').select('record').execute()).map(callerOf);
  },

  async find(token: string): Promise<Caller | undefined> {
    const row = await db
      .selectFrom('api_tokens')
      .select('record')
      .where('hash', 'in', [sha256(token), runnerHash(token)])
      .executeTakeFirst();
    return row && callerOf(row);
  },
});

export const apiTokenWrites = ({ db }: Write) => ({
  async add(token: string, caller: Caller): Promise<void> {
    const isRunner = caller.role === 'runner';
    const record = JSON.stringify(isRunner ? { ...caller, role: 'viewer', tasks: caller.tasks ?? [] } : caller);
    await insertNew(db, 'api_tokens', [{ id: caller.id, hash: isRunner ? runnerHash(token) : sha256(token), record }]);
  },

  async remove(ids: string[]): Promise<void> {
    if (ids.length > 0) await db.deleteFrom('api_tokens').where('id', 'in', ids).execute();
  },
});

export type JoinToken = Omit<JoinTokenEntry, 'expiresAt'> & { expiresAt: number };

function joinTokenOf(row: Tables['join_tokens']): JoinToken {
  const terms = parseRecord<Pick<JoinToken, 'labels' | 'name' | 'uses' | 'ephemeral' | 'paused'>>(row);
  return { id: row.id, ...terms, used: row.used, expiresAt: row.expires_at };
}

export const joinTokenReads = (db: Database) => ({
  async unexpired(now: number): Promise<JoinToken[]> {
    const live = db.selectFrom('join_tokens').selectAll().where('expires_at', '>', Math.round(now));
    return (await live.orderBy('expires_at').execute()).map(joinTokenOf);
  },

  async find(secret: string): Promise<JoinToken | undefined> {
    const row = await findRow(db, 'join_tokens', { hash: sha256(secret) });
    return row && joinTokenOf(row);
  },
});

export const joinTokenWrites = ({ db }: Write) => ({
  async add(secret: string, { id, used, expiresAt, ...terms }: JoinToken): Promise<void> {
    const row = { id, hash: sha256(secret), expires_at: expiresAt, used, record: JSON.stringify(terms) };
    await insertNew(db, 'join_tokens', [row]);
  },

  async setUsed(id: string, used: number): Promise<void> {
    await db.updateTable('join_tokens').set({ used }).where('id', '=', id).execute();
  },

  /** False if there is no such token. */
  async remove(id: string): Promise<boolean> {
    return (await deleteRows(db, 'join_tokens', [{ id }])) > 0;
  },
});
