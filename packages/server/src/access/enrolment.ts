// A host enrols once. An admin makes a join token, which names the servers and their CA, and may limit the host's name and
// set its labels. The agent sends the token's secret with its own public key, and gets back a credential that the CA
// signed. From then on the host proves itself with its key alone.

import type { JoinTokenEntry, JoinTokenRequest } from '@trueup/shared/api/access';
import type { Clock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isHostPublicKey } from '@trueup/shared/protocol/host-key';
import { encodeJoinToken, newSecret, serversOf } from '@trueup/shared/protocol/join-token';
import type { EnrolReply, EnrolRequest, Trust } from '@trueup/shared/protocol/messages';
import { alternativesTo } from '@trueup/shared/protocol/server-addresses';
import { canariesAmong, isInReboot } from '../hosts/ephemeral.ts';
import { byServer, type RemovalRepositories, removeHosts } from '../hosts/removal.ts';
import type { Uptime } from '../hosts/uptime.ts';
import { mayBeReturning, type Span } from '../model/absence.ts';
import { joiningHold } from '../model/holds.ts';
import { type Host, newHost } from '../model/host.ts';
import { authorityId } from '../model/key-rotation.ts';
import { matchesHostPattern } from '../model/name-pattern.ts';
import { timestamp } from '../model/timestamp.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import type { JoinToken } from '../store/tokens.ts';
import { type Authority, claimsOf } from '../trust/authority.ts';
import type { OutsideTls } from '../trust/outside-tls.ts';

export interface EnrolmentDeps {
  store: StoreOf<EnrolmentRepositories>;
  clock: Clock;
  authority: Authority;
  uptime: Pick<Uptime, 'spans'>;
  outside(): OutsideTls;
  trust(): Trust;
  lease: { peerUrls(): string[]; unheardUrls(): string[] };
}

type EnrolmentRepositories = 'joinTokens' | 'settings' | RemovalRepositories;

const entryOf = (token: JoinToken): JoinTokenEntry => ({ ...token, expiresAt: timestamp(token.expiresAt) });

export async function createJoinToken(
  { store, clock, authority, outside, lease }: EnrolmentDeps,
  { labels = {}, name, uses, ttl = '1h', ephemeral, paused }: JoinTokenRequest,
): Promise<JoinTokenEntry & { token: string; warnings: string[] }> {
  // A pattern that can't be read should fail now, and not on the host.
  if (name !== undefined) matchesHostPattern(name, '');
  if (ephemeral !== undefined && parseDuration(ephemeral) < 1000)
    throw new TrueupError(
      'invalid-request',
      'ephemeral must be 1s or more, or its hosts would be removed as they join.',
    );
  const [url = '', ...peers] = lease.peerUrls();
  const otherUrls = alternativesTo(url, peers);
  const secret = newSecret(otherUrls);
  const expiresAt = Math.round(clock.now() + parseDuration(ttl));
  const stored: JoinToken = { id: clock.id().slice(0, 12), labels, name, uses, used: 0, ephemeral, paused, expiresAt };
  const entry = entryOf(stored);
  await store.write((tx) => tx.joinTokens.add(secret, stored));
  const token = { url, fingerprint: outside().anchor ?? authority.current.fingerprint, secret };
  const warnings =
    name === undefined
      ? ['This token allows any host name, and so whatever a site grants by name. Limit it with --name PATTERN.']
      : [];
  const leftOut = otherUrls.slice(serversOf(token).length - 1);
  if (leftOut.length > 0)
    warnings.push(
      `The token has no room for ${leftOut.join(', ')}. Hosts learn of those servers once they have joined.`,
    );
  const unheard = alternativesTo(url, lease.unheardUrls());
  if (unheard.length > 0)
    warnings.push(
      `The token leaves out ${unheard.join(', ')}, which this server has not heard from since it started. Hosts learn of every server once they have joined.`,
    );
  return { ...entry, token: encodeJoinToken(token), warnings };
}

export async function listJoinTokens(store: Reads<'joinTokens'>, now: number): Promise<JoinTokenEntry[]> {
  return (await store.joinTokens.unexpired(now)).map(entryOf);
}

export async function revokeJoinToken(store: StoreOf<'joinTokens'>, id: string): Promise<void> {
  if (!(await store.write((tx) => tx.joinTokens.remove(id))))
    throw new TrueupError('not-found', `There is no join token "${id}". See "trueup join-token list".`);
}

/** Only reads, so a flood of bad tokens doesn't queue up behind the store's writes. */
export async function isLiveJoinToken(store: Reads<'joinTokens'>, secret: string, now: number): Promise<boolean> {
  return ((await store.joinTokens.find(secret))?.expiresAt ?? now) > now;
}

const nameTaken = (name: string, why: string, code = 'name-taken'): TrueupError =>
  new TrueupError(code, `A host "${name}" is already enrolled. ${why}`);

/** Throws unless a new machine may take this host's name. An agent asks again after `unavailable`. */
async function requireReplaceable(
  tx: Tx<EnrolmentRepositories>,
  host: Host,
  token: JoinToken,
  uptime: Span[],
): Promise<void> {
  const { name } = host;
  if (!token.ephemeral || !host.ephemeralMs)
    throw nameTaken(name, `Pass another --name, or run "trueup hosts remove ${name}".`);
  if (host.server !== null) throw nameTaken(name, 'It is ephemeral, but its name is free only once it is offline.');
  if (isInReboot(host)) throw nameTaken(name, 'It is ephemeral, but has yet to recover from a reboot.');
  if (mayBeReturning(host, uptime))
    throw nameTaken(name, 'It may be on its way back from an outage of the server. Try again shortly.', 'unavailable');
  if ((await canariesAmong(tx, [name])).size > 0)
    throw nameTaken(name, 'It is a canary whose silence a rollout has yet to judge. Try again shortly.', 'unavailable');
}

/** `admitted` has the hosts of this batch, which are not stored yet. */
async function admit(
  { clock, authority }: EnrolmentDeps,
  tx: Tx<EnrolmentRepositories>,
  hosts: HostEdit,
  { secret, name, publicKey }: EnrolRequest,
  admitted: Set<Host>,
  uptime: Span[],
): Promise<Host> {
  const refuse = (why: string): TrueupError =>
    new TrueupError('invalid-token', `${why} Make one with "trueup join-token create".`);
  const token = await tx.joinTokens.find(secret);
  if (!token) throw refuse('This server does not know that join token.');
  const enrolled = hosts.find(name);
  // The reply to an earlier try may have been lost. The credential is of no use without the private key.
  if (enrolled?.publicKey === publicKey) return enrolled;
  if (token.expiresAt <= tx.now) throw refuse('The join token has expired.');
  if (token.used >= (token.uses ?? limits.joinTokenUses)) throw refuse('The join token is used up.');
  if (token.name !== undefined && !matchesHostPattern(token.name, name)) {
    throw new TrueupError(
      'forbidden',
      `The join token allows only the names ${token.name}, and not "${name}". Pass another --name.`,
    );
  }
  if (enrolled) {
    if (admitted.has(enrolled)) throw nameTaken(name, 'Pass another --name.');
    await requireReplaceable(tx, enrolled, token, uptime);
    const message = 'Removed, since it is ephemeral and a new machine has taken its name.';
    await removeHosts(tx, [enrolled], { message, data: { cause: 'replaced', joinToken: token.id }, by: byServer });
  }
  await tx.joinTokens.setUsed(token.id, token.used + 1);
  const host = newHost({ name, enrolment: clock.id(), keySerial: 1, publicKey, labels: token.labels }, tx.now);
  if (token.ephemeral) host.ephemeralMs = parseDuration(token.ephemeral);
  if (token.paused) host.desired.holds.push(joiningHold(`join token ${token.id}`));
  host.signer = authorityId(authority.newest.fingerprint);
  // The reply carries them, and the agent stores it whole or not at all.
  host.trusts = authority.all.map(({ fingerprint }) => authorityId(fingerprint));
  if (await tx.settings.get('restored')) host.ahead = { unknownHost: false, resync: false };
  tx.events.push({ type: 'host.enrolled', host: name, message: 'Enrolled.', data: { joinToken: token.id } });
  admitted.add(host);
  return hosts.add(host);
}

/** Enrols many hosts in one commit. A request that is refused has its error in its place. */
export async function enrolAll(deps: EnrolmentDeps, requests: EnrolRequest[]): Promise<(EnrolReply | TrueupError)[]> {
  const { store, authority, trust } = deps;
  const uptime = await deps.uptime.spans();
  const admitted = await store.write((tx) =>
    tx.hosts.edit(
      requests.map(({ name }) => name),
      async (hosts) => {
        const results: (Host | TrueupError)[] = [];
        const added = new Set<Host>();
        for (const request of requests) {
          try {
            if (!isHostPublicKey(request.publicKey))
              throw new TrueupError('invalid-request', 'The public key is not an Ed25519 key.');
            results.push(await admit(deps, tx, hosts, request, added, uptime));
          } catch (error) {
            if (!(error instanceof TrueupError)) throw error;
            results.push(error);
          }
        }
        // Versions begin again, so a machine that brings an earlier journal would ignore its new catalogs. It must be ahead.
        await tx.hosts.forgetIssued([...added].map(({ name }) => name));
        return results;
      },
    ),
  );
  return admitted.map((host) => {
    if (host instanceof TrueupError) return host;
    const claims = claimsOf(host);
    return { credential: authority.issue(claims), trust: trust(), paused: claims.paused };
  });
}
