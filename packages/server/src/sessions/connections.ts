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
import { joiningHold } from '../model/holds.ts';
import { type HostHead, type HostSummary, type Identity, newHost } from '../model/host.ts';
import { authorityId, type KeyPolicy, needsNewKey } from '../model/key-rotation.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { type Authority, type Claims, claimsOf, readCredential } from '../trust/authority.ts';
import { downloadToken } from './downloads.ts';

type Repositories = 'hosts' | 'operations' | 'runs' | 'servers';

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

/** Who is connected, under which epoch. */
export class Connections {
  readonly #hellos: RateLimiter;
  readonly #reads: Batcher<string, HostHead | undefined>;
  readonly #admissions: Batcher<Admission, Greeted>;
  readonly #edits: Batcher<{ name: string; edit(host: HostSummary, tx: Tx<Repositories>): void }, void>;

  constructor(private readonly deps: ConnectionDeps) {
    const { store, clock } = deps;
    this.#hellos = new RateLimiter(clock, perMinute(limits.hostConnectionsPerMinute));
    this.#reads = new Batcher(clock, async (names) => {
      const hosts = await store.hosts.heads(names);
      return names.map((name) => hosts.get(name));
    });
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
    const stored = await this.#reads.add(identity.name);
    const known = stored?.enrolment === identity.enrolment && stored.publicKey === identity.publicKey;
    const signer = known ? undefined : this.deps.authority.signerOf(hello.credential);
    // The authority that signed it may have been withdrawn since, and the host no longer has its old key.
    const awaited = stored?.nextKey === identity.publicKey && identity.keySerial === stored.keySerial + 1;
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
      const outcomes = admissions.map((admission) => ({
        admission,
        outcome: removed.has(admission.identity.enrolment) ? revoked : this.#admit(tx, hosts, admission),
      }));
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
      downloadToken: downloadToken(this.deps.vault, host),
      ahead: host.ahead !== undefined,
      ranOnce,
      packagesDigest: host.packagesDigest,
      trust: sha256(canonicalJson(trust)) === hello.trustDigest ? undefined : trust,
      rekey: needsNewKey(host, this.deps.keyPolicy()) || undefined,
    };
  }
}
