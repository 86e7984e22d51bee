import { randomBytes } from 'node:crypto';
import type { JoinTokenEntry, JoinTokenRequest } from '@trueup/shared/api/access';
import { sha256 } from '@trueup/shared/digest';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isHostPublicKey } from '@trueup/shared/protocol/host-key';
import { encodeJoinToken } from '@trueup/shared/protocol/join-token';
import type { EnrolReply, EnrolRequest } from '@trueup/shared/protocol/messages';
import type { Core } from '../core.ts';
import { type Host, newHost } from '../model/host.ts';
import { timestamp } from '../model/host-view.ts';
import { authorityId } from '../model/key-rotation.ts';
import { matchesHostPattern } from '../model/name-pattern.ts';
import { HostEdit } from '../store/host-edit.ts';
import { insertNew, parseRecord } from '../store/rows.ts';
import type { Transaction } from '../store/store.ts';
import type { Tables } from '../store/tables.ts';

type Terms = Pick<JoinTokenEntry, 'labels' | 'name' | 'uses'>;

function entryOf(row: Tables['join_tokens']): JoinTokenEntry {
  return { id: row.id, ...parseRecord<Terms>(row), used: row.used, expiresAt: timestamp(row.expires_at) };
}

export async function createJoinToken(
  core: Core,
  { labels = {}, name, uses, ttl = '1h' }: JoinTokenRequest,
): Promise<JoinTokenEntry & { token: string; warnings: string[] }> {
  // A pattern that can't be read should fail now, and not on the host.
  if (name !== undefined) matchesHostPattern(name, '');
  const secret = randomBytes(24).toString('base64url');
  const terms: Terms = { labels, name, uses };
  const expires_at = Math.round(core.clock.now() + parseDuration(ttl));
  const row = {
    id: core.clock.id().slice(0, 12),
    hash: sha256(secret),
    expires_at,
    used: 0,
    record: JSON.stringify(terms),
  };
  const entry = entryOf(row);
  await core.store.write((tx) => insertNew(tx.db, 'join_tokens', [row]));
  const token = encodeJoinToken({
    url: core.trust().urls[0] ?? '',
    fingerprint: core.outside().anchor ?? core.authority.current.fingerprint,
    secret,
  });
  const warnings =
    name === undefined
      ? ['This token allows any host name, and so whatever a site grants by name. Limit it with --name PATTERN.']
      : [];
  return { ...entry, token, warnings };
}

export async function listJoinTokens({ store, clock }: Core): Promise<JoinTokenEntry[]> {
  const live = store.db.selectFrom('join_tokens').selectAll().where('expires_at', '>', Math.round(clock.now()));
  return (await live.orderBy('expires_at').execute()).map(entryOf);
}

export async function revokeJoinToken({ store }: Core, id: string): Promise<void> {
  const { numDeletedRows } = await store.write((tx) =>
    tx.db.deleteFrom('join_tokens').where('id', '=', id).executeTakeFirstOrThrow(),
  );
  if (numDeletedRows === 0n)
    throw new TrueupError('not-found', `There is no join token "${id}". See "trueup join-token list".`);
}

/** A look that needs no turn at writing. */
export async function isLiveJoinToken({ store, clock }: Core, secret: string): Promise<boolean> {
  const row = await store.db
    .selectFrom('join_tokens')
    .selectAll()
    .where('hash', '=', sha256(secret))
    .executeTakeFirst();
  return row !== undefined && row.expires_at > clock.now();
}

async function admit(
  core: Core,
  tx: Transaction,
  hosts: HostEdit,
  { secret, name, publicKey }: EnrolRequest,
): Promise<Host> {
  const refuse = (why: string): TrueupError =>
    new TrueupError('invalid-token', `${why} Make one with "trueup join-token create".`);
  const row = await tx.db.selectFrom('join_tokens').selectAll().where('hash', '=', sha256(secret)).executeTakeFirst();
  if (!row) throw refuse('This server does not know that join token.');
  const enrolled = hosts.find(name);
  // The reply to an earlier try may have been lost. The credential is of no use without the private key.
  if (enrolled?.publicKey === publicKey) return enrolled;
  const terms = parseRecord<Terms>(row);
  if (row.expires_at <= tx.now) throw refuse('The join token has expired.');
  if (row.used >= (terms.uses ?? limits.joinTokenUses)) throw refuse('The join token is used up.');
  if (terms.name !== undefined && !matchesHostPattern(terms.name, name)) {
    throw new TrueupError(
      'forbidden',
      `The join token allows only the names ${terms.name}, and not "${name}". Pass another --name.`,
    );
  }
  if (enrolled) {
    throw new TrueupError(
      'name-taken',
      `A host "${name}" is already enrolled. Pass another --name, or run "trueup hosts remove ${name}".`,
    );
  }
  await tx.db
    .updateTable('join_tokens')
    .set({ used: row.used + 1 })
    .where('id', '=', row.id)
    .execute();
  const host = newHost({ name, enrolment: core.clock.id(), keySerial: 1, publicKey, labels: terms.labels }, tx.now);
  host.signer = authorityId(core.authority.newest.fingerprint);
  // The reply carries them, and the agent stores it whole or not at all.
  host.trusts = core.authority.all.map(({ fingerprint }) => authorityId(fingerprint));
  if (await tx.settings.get('restored')) host.ahead = { stranger: false, resync: false };
  tx.events.push({ type: 'host.enrolled', host: name, message: 'Enrolled.', data: { joinToken: row.id } });
  return hosts.add(host);
}

/** Enrols many hosts in one commit. A request that is refused has its error in its place. */
export async function enrolAll(core: Core, requests: EnrolRequest[]): Promise<(EnrolReply | TrueupError)[]> {
  const admitted = await core.store.write((tx) =>
    HostEdit.run(
      tx,
      requests.map(({ name }) => name),
      async (hosts) => {
        const results: (Host | TrueupError)[] = [];
        for (const request of requests) {
          try {
            if (!isHostPublicKey(request.publicKey))
              throw new TrueupError('invalid-request', 'The public key is not an Ed25519 key.');
            results.push(await admit(core, tx, hosts, request));
          } catch (error) {
            if (!(error instanceof TrueupError)) throw error;
            results.push(error);
          }
        }
        return results;
      },
    ),
  );
  return admitted.map((host) =>
    host instanceof TrueupError ? host : { credential: core.authority.issue(host), trust: core.trust() },
  );
}
