// The gateway is the agents' way in. Each WebSocket (websocket.ts) becomes a session (session.ts), which checks every
// message against the protocol and the host's rates, and passes it to a batcher that all sessions share. So pulls,
// checkpoints and enrolments of many hosts take one query or one commit. The gateway keeps nothing that must outlive
// it: with each heartbeat it reads from the store whether a session is still current, and which catalog is newest.

import type { Cancel } from '@trueup/shared/clock';
import type { EnrolRequest } from '@trueup/shared/protocol/messages';
import type { Socket } from '@trueup/shared/protocol/transport';
import { type EnrolmentDeps, enrolAll } from '../access/enrolment.ts';
import { type CheckpointDeps, type Incoming, recordCheckpoints } from '../checkpoints/checkpoints.ts';
import { Batcher } from '../common/batcher.ts';
import type { HostQuestion, HostReply } from '../common/host-channel.ts';
import { type HostHead, offeredVersion } from '../model/host.ts';
import { isBehind, needsNewKey } from '../model/key-rotation.ts';
import { type ExchangeDeps, exchangeRuns, type RunMessage, weighRunMessage } from '../runs/exchange.ts';
import { type ConnectionDeps, Connections, refusal, revoked, wasRenamed } from '../sessions/connections.ts';
import { answerFetches, answerPulls, type Fetch, type Pull, type PullDeps } from '../sessions/pulls.ts';
import type { Hint } from '../store/hints.ts';
import type { Store } from '../store/store.ts';
import { HostRates } from './host-rates.ts';
import { Session, type SessionDeps, type SessionOwner } from './session.ts';

/** Each tick serves one share of the sessions, so that heartbeats don't all fall at once. */
const ticksPerHeartbeat = 10;
const replaced = refusal('replaced', 'A newer connection of this host has taken over.');

export type GatewayDeps = SessionDeps &
  ConnectionDeps &
  PullDeps &
  CheckpointDeps &
  ExchangeDeps &
  EnrolmentDeps & {
    store: Pick<Store, 'onHint' | 'rendered' | 'blobs'>;
    /** Aborts when the server shuts down. */
    signal: AbortSignal;
  };

/** The agents that are connected to this server. */
export class Gateway implements SessionOwner {
  readonly connections: Connections;
  readonly rates: HostRates;
  readonly pulls;
  readonly fetches;
  readonly checkpoints;
  readonly runs;
  readonly enrolments;
  /** Every session, and the tick at which it gets its heartbeat. */
  readonly #sessions = new Map<Session, number>();
  readonly #byHost = new Map<string, { session: Session; epoch: number }>();
  /** The version of the servers' addresses and authorities that each session was last sent. */
  readonly #trustSent = new WeakMap<Session, number>();
  #trust = { text: '', version: 0 };
  readonly #unsubscribe: () => void;
  #cancelTick: Cancel;
  #tick = 0;
  #accepted = 0;

  constructor(readonly deps: GatewayDeps) {
    this.connections = new Connections(deps);
    this.rates = new HostRates(deps.clock);
    const { clock } = deps;
    this.pulls = new Batcher(clock, (pulls: Pull[]) => answerPulls(deps, pulls));
    this.fetches = new Batcher(clock, (fetches: Fetch[]) => answerFetches(deps, fetches));
    this.checkpoints = new Batcher(
      clock,
      (incoming: Incoming[]) => recordCheckpoints(deps, incoming),
      ({ checkpoint }) => 1 + checkpoint.operations.length / 10,
    );
    this.runs = new Batcher(clock, (messages: RunMessage[]) => exchangeRuns(deps, messages), weighRunMessage);
    this.enrolments = new Batcher(clock, (requests: EnrolRequest[]) => enrolAll(deps, requests));
    this.#unsubscribe = deps.store.onHint((hint) => this.#onHint(hint));
    this.#cancelTick = this.#scheduleTick();
  }

  get connectedHosts(): number {
    return this.#byHost.size;
  }

  accept(socket: Socket): Session {
    const session = new Session(this, socket);
    this.#sessions.set(session, this.#accepted++ % ticksPerHeartbeat);
    this.#trustSent.set(session, this.#trustVersion());
    if (this.deps.signal.aborted) session.hangUp();
    return session;
  }

  register(session: Session, host: string, epoch: number): void {
    this.deps.log.info({ host, epoch }, 'A host connected.');
    const earlier = this.#byHost.get(host);
    const isNewest = !earlier || earlier.epoch <= epoch;
    if (isNewest) this.#byHost.set(host, { session, epoch });
    (isNewest ? earlier?.session : session)?.hangUp(replaced);
  }

  forget(session: Session): void {
    this.#sessions.delete(session);
    const { peer } = session;
    if (!peer) return;
    this.deps.log.info({ host: peer.host }, 'A host disconnected.');
    if (this.#byHost.get(peer.host)?.session === session) this.#byHost.delete(peer.host);
    void this.#leave(peer.host, peer.connection);
  }

  notice(host: string, code: string, message: string): void {
    this.deps.log.warn({ host, code }, message);
    this.connections.notice(host, 'host.refusal', code, message).catch((err: unknown) => this.#logStoreError(err));
  }

  ask(host: string, question: HostQuestion, timeoutMs: number): Promise<HostReply> {
    const session = this.#byHost.get(host)?.session;
    return (
      session?.ask(question, timeoutMs) ?? Promise.resolve({ failure: 'disconnect', message: 'It is not connected.' })
    );
  }

  hangUpAll(): void {
    for (const session of this.#sessions.keys()) session.hangUp();
  }

  /** Disconnects hosts that are stored as connected here, but have no session: a commit that seemed to fail went through. */
  async releaseOrphans(): Promise<void> {
    const { id, store } = this.deps;
    const names = (await store.hosts.names({ servers: [id] })).filter((name) => !this.#byHost.has(name));
    const hosts = [...(await store.hosts.heads(names)).values()];
    await this.connections.drained();
    const orphans = hosts.filter(({ name, server }) => server === id && !this.#byHost.has(name));
    await Promise.all(orphans.map(({ name, connection }) => this.connections.leave(name, connection)));
  }

  async close(): Promise<void> {
    this.#cancelTick();
    this.#unsubscribe();
    this.hangUpAll();
    await this.checkpoints.drained();
    await this.runs.drained();
    await this.connections.drained();
  }

  /** If the store is away, the host would look connected for ever, so this tries until it is back. */
  async #leave(host: string, connection: string): Promise<void> {
    try {
      await this.connections.leave(host, connection);
    } catch (err) {
      this.#logStoreError(err);
      if (!this.deps.signal.aborted) this.deps.clock.after(1000, () => void this.#leave(host, connection));
    }
  }

  #onHint(hint: Hint): void {
    if (hint.type === 'catalogs') {
      for (const [host, version] of hint.versions) this.#byHost.get(host)?.session.send({ type: 'changed', version });
    } else if (hint.type === 'orders') {
      for (const host of hint.hosts) {
        const session = this.#byHost.get(host)?.session;
        if (session?.takesRuns) session.send({ type: 'runs-changed' });
      }
    } else if (hint.type === 'connections') {
      void this.#verify(
        hint.hosts.flatMap((host) => this.#byHost.get(host)?.session ?? []),
        false,
      );
    }
  }

  #scheduleTick(): Cancel {
    return this.deps.clock.after(this.deps.heartbeatMs / ticksPerHeartbeat, () => {
      this.#cancelTick = this.#scheduleTick();
      const due: Session[] = [];
      for (const [session, tick] of this.#sessions) {
        if (session.awaitsWelcome) continue;
        if (++session.silentTicks >= 2 * ticksPerHeartbeat) session.hangUp();
        else if (session.peer && tick === this.#tick) due.push(session);
      }
      this.#tick = (this.#tick + 1) % ticksPerHeartbeat;
      void this.#verify(due, true);
    });
  }

  /** Ends the sessions that the store no longer counts. Heartbeats read the store too, since hints can be lost. */
  async #verify(sessions: Session[], heartbeat: boolean): Promise<void> {
    if (sessions.length === 0) return;
    const storedSeqs = new Map(sessions.map((session) => [session, session.storedSeq]));
    try {
      const hosts = await this.deps.store.hosts.heads(sessions.flatMap(({ peer }) => peer?.host ?? []));
      const wanted = await this.deps.store.runs.wantedAmong(heartbeat ? [...hosts.keys()] : []);
      const missing = sessions.flatMap(({ peer }) => (peer && !hosts.has(peer.host) ? peer.enrolment : []));
      const renamed = await this.deps.store.hosts.namesOfEnrolments(missing);
      const trustVersion = this.#trustVersion();
      for (const session of sessions) {
        const host = hosts.get(session.peer?.host ?? '');
        if (!host) session.hangUp(renamed.has(session.peer?.enrolment ?? '') ? wasRenamed : revoked);
        else if (host.connection !== session.peer?.connection) session.hangUp(replaced);
        else if (host.server !== this.deps.id) session.hangUp();
        // A failover has lost checkpoints. An agent sends its whole report again only on a new connection.
        else if (host.seq < (storedSeqs.get(session) ?? 0)) session.hangUp();
        else if (heartbeat) this.#sendHeartbeat(session, host, trustVersion, wanted.has(host.name));
      }
    } catch (err) {
      this.#logStoreError(err);
    }
  }

  #trustVersion(): number {
    const text = JSON.stringify(this.deps.trust());
    if (text !== this.#trust.text) this.#trust = { text, version: this.#trust.version + 1 };
    return this.#trust.version;
  }

  /** An agent must hear of a new server before it loses this one. */
  #sendHeartbeat(session: Session, host: HostHead, trustVersion: number, isWanted: boolean): void {
    const trust = this.#trustSent.get(session) === trustVersion ? undefined : this.deps.trust();
    this.#trustSent.set(session, trustVersion);
    const policy = this.deps.keyPolicy();
    const rekey = needsNewKey(host, policy) || isBehind(host, policy) || undefined;
    const runs = (isWanted && session.takesRuns) || undefined;
    session.send({ type: 'heartbeat', version: offeredVersion(host), trust, rekey, runs });
  }

  #logStoreError(err: unknown): void {
    if (!this.deps.signal.aborted) this.deps.log.error({ err }, 'The gateway could not use the store.');
  }
}
