// The store records one connection for each host, so every server agrees on which is current. A hello proves the
// host's key, is checked against a clone, and is admitted under a new epoch, which makes the checkpoints of any earlier
// connection stale. The current connection may pull the host's catalog (pulls.ts) and download its files (downloads.ts).
// Hellos and disconnects of many hosts share one commit.

import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { isHostPublicKey, verifyChallenge } from '@trueup/shared/protocol/host-key';
import type { AgentMessages, ServerMessages, Trust } from '@trueup/shared/protocol/messages';
import { protocolVersions } from '@trueup/shared/protocol/transport';
import type { Lease } from '../cluster/lease.ts';
import { Batcher } from '../common/batcher.ts';
import { type HostChannel, probeTimeoutMs } from '../common/host-channel.ts';
import { perMinute, RateLimiter } from '../common/rate-limiter.ts';
import type { Vault } from '../common/vault.ts';
import { markForeignAhead } from '../hosts/ahead.ts';
import { receiptFor, takesDecommission } from '../hosts/decommission.ts';
import { joiningHold } from '../model/holds.ts';
import { type HostHead, type HostSummary, type Identity, newHost } from '../model/host.ts';
import { authorityId, type KeyPolicy, needsNewKey } from '../model/key-rotation.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { type Authority, type Claims, claimsOf, readCredential } from '../trust/authority.ts';
import { downloadToken } from './downloads.ts';

type Repositories = 'decommissions' | 'hosts' | 'operations' | 'runs' | 'servers';

export interface ConnectionDeps {
  /** This server's. */
  id: string;
  store: StoreOf<Repositories>;
  lease: Pick<Lease, 'require'>;
  authority: Authority;
  vault: Vault;
  channel: HostChannel;
  clock: Clock;
  heartbeatMs: number;
  trust(): Trust;
  keyPolicy(): KeyPolicy;
}

type Hello = AgentMessages['hello'];
export type Refused = ServerMessages['refusal'];
export type Greeted = { host: string; enrolment: string; welcome: ServerMessages['welcome'] } | Refused;

interface Admission {
  hello: Hello;
  identity: Claims;
  protocol: number;
  /** The authority that signed its credential, where the key is new to the store. */
  signer: string | undefined;
  /** The host's connection when it was checked for a clone. If another has come since, that check no longer counts. */
  replaces: string;
}

export const refusal = (code: string, message: string, retryAfterMs?: number): Refused => ({
  type: 'refusal',
  code,
  message,
  retryAfterMs,
});

export const revoked = refusal(
  'revoked',
  'This host was removed from the fleet. Enrol it again with an empty state folder.',
);
const decommissioned = refusal('decommissioned', 'An operator has decommissioned this host.');
export const wasRenamed = refusal('renamed', 'This host has been renamed, and must connect again.');
const replacedKey = refusal(
  'unauthenticated',
  'This key has been replaced by a newer one. If the host came back from a snapshot, remove it and enrol it again.',
);
const cloneMessage =
  'Another agent with the same identity is connected, so this one is a clone. Enrol it with an empty state folder.';

/** A newer key that the CA signed replaces the stored one. That is how keys rotate, also across a restore. */
function mayActAs(stored: HostHead, claimed: Identity): boolean {
  if (stored.enrolment !== claimed.enrolment) return false;
  return stored.publicKey === claimed.publicKey || claimed.keySerial > stored.keySerial;
}

/** Only its signature tells a credential with a former name from an edited one, unless its authority has been withdrawn. */
function isFromBeforeRename(authority: Authority, { signer }: HostHead, credential: string): boolean {
  const isWithdrawn = !authority.all.some(({ fingerprint }) => authorityId(fingerprint) === signer);
  return isWithdrawn || authority.signerOf(credential) !== undefined;
}

/** The host of each credential's enrolment, whatever it is called by now, or else the one that has its name. */
async function hostsClaimed(store: Reads<'hosts'>, claims: Identity[]): Promise<(HostHead | undefined)[]> {
  const byName = await store.hosts.heads(claims.map(({ name }) => name));
  const unmatched = claims.filter(({ name, enrolment }) => byName.get(name)?.enrolment !== enrolment);
  const names = await store.hosts.namesOfEnrolments(unmatched.map(({ enrolment }) => enrolment));
  const renamed = await store.hosts.heads([...names.values()]);
  return claims.map(({ name, enrolment }) => renamed.get(names.get(enrolment) ?? '') ?? byName.get(name));
}

/** Who is connected, under which epoch. */
export class Connections {
  readonly #hellos: RateLimiter;
  readonly #reads: Batcher<Identity, HostHead | undefined>;
  readonly #admissions: Batcher<Admission, Greeted>;
  readonly #edits: Batcher<{ name: string; edit(host: HostSummary, tx: Tx<Repositories>): void }, void>;

  constructor(private readonly deps: ConnectionDeps) {
    const { store, clock } = deps;
    this.#hellos = new RateLimiter(clock, perMinute(limits.hostConnectionsPerMinute));
    this.#reads = new Batcher(clock, (claims) => hostsClaimed(store, claims));
    this.#admissions = new Batcher(clock, (admissions) => store.write((tx) => this.#admitAll(tx, admissions)));
    this.#edits = new Batcher(clock, (edits) =>
      store.write((tx) =>
        tx.hosts.editSummaries(
          edits.map(({ name }) => name),
          (hosts) =>
            edits.map(({ name, edit }) => {
              const host = hosts.find(name);
              return host && edit(host, tx);
            }),
        ),
      ),
    );
  }

  async greet(hello: Hello, nonce: string): Promise<Greeted> {
    const identity = readCredential(hello.credential);
    const unauthenticated = refusal(
      'unauthenticated',
      "This server does not accept the host's key. Was it enrolled with another server?",
    );
    if (!identity || !verifyChallenge(identity.publicKey, nonce, hello.signature)) return unauthenticated;
    const stored = await this.#reads.add(identity);
    if (stored?.enrolment === identity.enrolment && stored.name !== identity.name) {
      if (!isFromBeforeRename(this.deps.authority, stored, hello.credential)) return unauthenticated;
      identity.name = stored.name;
    }
    const known = stored?.enrolment === identity.enrolment && stored.publicKey === identity.publicKey;
    const signer = known ? undefined : this.deps.authority.signerOf(hello.credential);
    // The authority that signed it may have been withdrawn since, and the host no longer has its old key.
    const awaited = stored?.nextKey === identity.publicKey && identity.keySerial === stored.keySerial + 1;
    const order = known ? undefined : await this.deps.store.decommissions.find(identity.enrolment);
    if (order && (signer || order.keys.includes(identity.publicKey))) {
      if (!takesDecommission(hello.features)) return revoked;
      return { ...decommissioned, receipt: receiptFor(this.deps.vault, order.enrolment) };
    }
    if (!known && !signer && !awaited) return unauthenticated;
    if (!known && (await this.deps.store.hosts.revokedAmong([identity.enrolment])).size > 0) return revoked;
    if (stored && !mayActAs(stored, identity))
      return stored.enrolment === identity.enrolment ? replacedKey : unauthenticated;
    const waitMs = this.#hellos.spend(identity.name);
    if (waitMs > 0) return refusal('rate-limited', 'This host connects too often.', waitMs);

    const protocol = Math.max(...protocolVersions.filter((version) => hello.protocols.includes(version)));
    if (protocol < 1) {
      const message = `The agent speaks protocol ${hello.protocols.join(', ')}, and the server ${protocolVersions.join(', ')}. Upgrade the older one.`;
      await this.notice(identity.name, 'host.refusal', 'unsupported-protocol', message);
      return refusal('unsupported-protocol', message, 60_000);
    }
    if (stored?.server && stored.process !== hello.process) {
      const probed = await this.deps.channel.ask(stored, { type: 'probe' }, probeTimeoutMs);
      if ('answer' in probed) {
        await this.notice(
          identity.name,
          'host.clone',
          'clone',
          'A second agent with the same identity, a clone, was refused.',
        );
        return refusal('clone', cloneMessage, 30_000);
      }
    }
    return this.#admissions.add({ hello, identity, protocol, signer, replaces: stored?.connection ?? '' });
  }

  /** The new key takes over when it is first used, and until then the old one works. */
  async credentialFor(name: string, connection: string, publicKey: string): Promise<string | undefined> {
    let identity: Claims | undefined;
    await this.#edits.add({
      name,
      edit(host) {
        if (host.connection !== connection || !isHostPublicKey(publicKey) || publicKey === host.publicKey) return;
        host.nextKey = publicKey;
        identity = { ...claimsOf(host), publicKey, keySerial: host.keySerial + 1 };
      },
    });
    return identity && this.deps.authority.issue(identity);
  }

  leave(name: string, connection: string): Promise<void> {
    return this.#edits.add({
      name,
      edit(host, tx) {
        if (host.connection === connection) Object.assign(host, { server: null, since: tx.now });
      },
    });
  }

  /** Tells the operator. One that repeats is told once an hour. */
  notice(name: string, type: string, code: string, message: string): Promise<void> {
    return this.#edits.add({
      name,
      edit(host, tx) {
        if (host.notice?.message === message && tx.now - host.notice.at < 3_600_000) return;
        host.notice = { code, message, at: tx.now };
        tx.events.push({ type, host: name, message, data: { code } });
      },
    });
  }

  async drained(): Promise<void> {
    await this.#admissions.drained();
    await this.#edits.drained();
  }

  async #admitAll(tx: Tx<Repositories>, admissions: Admission[]): Promise<Greeted[]> {
    await this.deps.lease.require(tx);
    const names = admissions.map(({ identity }) => identity.name);
    const removed = await tx.hosts.revokedAmong(admissions.map(({ identity }) => identity.enrolment));
    const ranOnce = await tx.operations.ranOnce(names);
    const wanted = await tx.runs.wantedAmong(names);
    tx.hint({ type: 'connections', hosts: names });
    return tx.hosts.editSummaries(names, async (hosts) => {
      // A host that was renamed since its hello was read must not be taken for one that the store doesn't know.
      const unfound = admissions.flatMap(({ identity }) => (hosts.find(identity.name) ? [] : identity.enrolment));
      const renamed = await tx.hosts.namesOfEnrolments(unfound);
      const outcomes = admissions.map((admission) => {
        const { enrolment } = admission.identity;
        const refused = removed.has(enrolment) ? revoked : renamed.has(enrolment) ? wasRenamed : undefined;
        return { admission, outcome: refused ?? this.#admit(tx, hosts, admission) };
      });
      const catalogs = outcomes.flatMap(({ admission, outcome }) =>
        'type' in outcome ? [] : [{ host: outcome.host, catalog: admission.hello.catalog }],
      );
      await markForeignAhead(tx, catalogs);
      return outcomes.map(({ admission, outcome }) => {
        if ('type' in outcome) return outcome;
        const commands = (ranOnce.get(outcome.host.name) ?? []).map(({ once, outcome }) => ({ once, outcome }));
        const { name: host, enrolment } = outcome.host;
        const welcome = this.#welcome(outcome.host, admission, commands, tx.now);
        return { host, enrolment, welcome: { ...welcome, runs: wanted.has(host) || undefined } };
      });
    });
  }

  #admit(
    tx: Tx<Repositories>,
    hosts: HostEdit<HostSummary>,
    { hello, identity, signer, replaces }: Admission,
  ): { host: HostSummary } | Refused {
    let host = hosts.find(identity.name);
    if (host && (host.connection !== replaces || !mayActAs(host, identity))) {
      return refusal('busy', 'Another connection of this host was accepted just now.');
    }
    if (!host) {
      const { paused, ...claimed } = identity;
      host = hosts.add({ ...newHost(claimed, tx.now), signer, ahead: { unknownHost: true, resync: false } });
      if (paused) host.desired.holds.push(joiningHold('its join token'));
      tx.events.push({
        type: 'host.ahead',
        host: host.name,
        message: 'The CA signed this host, but the store does not know it.',
      });
    }
    if (canonicalJson(host.types) !== canonicalJson(hello.types)) hosts.markDirty(host);
    if (host.publicKey !== identity.publicKey) {
      const { publicKey, keySerial } = identity;
      Object.assign(host, {
        publicKey,
        keySerial,
        signer,
        keyedAt: tx.now,
        rekey: undefined,
        nextKey: undefined,
      } satisfies Partial<HostSummary>);
      tx.events.push({ type: 'host.rekeyed', host: host.name, message: 'It has a new key.', data: { keySerial } });
    }
    const trusted = this.deps.authority.all.filter(
      ({ fingerprint }) => hello.authorities?.includes(fingerprint) ?? false,
    );
    if (hello.authorities) host.trusts = trusted.map(({ fingerprint }) => authorityId(fingerprint));
    Object.assign(host, {
      epoch: Math.max(host.epoch, hello.epoch) + 1,
      connection: this.deps.clock.id(),
      seq: 0,
      server: this.deps.id,
      process: hello.process,
      since: tx.now,
      agentVersion: hello.version,
      types: hello.types,
      features: hello.features,
    } satisfies Partial<HostSummary>);
    return { host };
  }

  #welcome(
    host: HostSummary,
    { hello, protocol }: Admission,
    ranOnce: ServerMessages['welcome']['ranOnce'],
    now: number,
  ): ServerMessages['welcome'] {
    const trust = this.deps.trust();
    return {
      type: 'welcome',
      protocol,
      epoch: host.epoch,
      connection: host.connection,
      heartbeatMs: this.deps.heartbeatMs,
      now,
      name: host.name,
      downloadToken: downloadToken(this.deps.vault, host),
      ahead: host.ahead !== undefined,
      ranOnce,
      packagesDigest: host.packagesDigest,
      trust: sha256(canonicalJson(trust)) === hello.trustDigest ? undefined : trust,
      rekey: needsNewKey(host, this.deps.keyPolicy()) || undefined,
    };
  }
}
