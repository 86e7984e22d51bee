import { randomBytes } from 'node:crypto';
import type { Role } from '@trueup/shared/api/route';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { insertNew, parseRecord } from '../store/rows.ts';
import type { Core } from './core.ts';

export interface Caller {
  name: string;
  role: Role;
  /** Absent: all of them. */
  namespaces?: string[];
  expiresAt?: number;
}

/** Only its digest is stored. It is long and random, so a slow hash would add nothing. */
export async function createApiToken({ store, clock }: Core, caller: Caller): Promise<string> {
  const token = `trueup_${randomBytes(32).toString('base64url')}`;
  const row = { id: clock.id().slice(0, 12), hash: sha256(token), record: JSON.stringify(caller) };
  await store.write((tx) => insertNew(tx.db, 'api_tokens', [row]));
  return token;
}

export async function authenticate({ store, clock }: Core, token: string | undefined): Promise<Caller> {
  if (!token) throw new TrueupError('unauthenticated', 'Send an API token as "Authorization: Bearer TOKEN".');
  const row = await store.db
    .selectFrom('api_tokens')
    .select('record')
    .where('hash', '=', sha256(token))
    .executeTakeFirst();
  if (!row) throw new TrueupError('unauthenticated', 'The server does not know this API token.');
  const caller = parseRecord<Caller>(row);
  if ((caller.expiresAt ?? Number.POSITIVE_INFINITY) <= clock.now()) {
    throw new TrueupError('unauthenticated', 'This API token has expired.');
  }
  return caller;
}
