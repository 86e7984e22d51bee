// The agent's side of the protocol (docs/protocol.md). The link knows nothing of resources: it hands catalogs to the
// engine through `Enforcer`, and sends the engine's reports back.
//
// `Redialler` decides when to dial, and which server. A `Connection` does the handshake and the heartbeats. Once the
// server has sent `welcome`, a `Session` routes its messages: version hints and catalogs go to `CatalogPuller`, a plan's
// requests to `Previews`, acknowledgements to `CheckpointSender`, and runs to `RunExchange`. Any message may be lost, so
// every session starts with a full checkpoint and a pull.
//
// Sockets and downloads are passed in (../transport), so the simulation runs all this.
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import { type HostKey, signChallenge } from '@trueup/shared/protocol/host-key';
import type { AgentMessages, ServerMessages } from '@trueup/shared/protocol/messages';
import { protocolVersions } from '@trueup/shared/protocol/transport';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import { productVersion } from '@trueup/shared/version';
import type { Enforcer } from '../engine/enforcer.ts';
import { type Identity, type IdentityStore, serverUrls } from '../identity/identity.ts';
import type { Dial, Download } from '../transport/transport.ts';
import { CatalogPuller } from './catalog-puller.ts';
import type { Packages } from './checkpoint-sender.ts';
import { type CloseReason, Connection } from './connection.ts';
import { IdentityRenewal } from './identity-renewal.ts';
import { Previews } from './previews.ts';
import { Problems } from './problems.ts';
import { permanentRefusals, Redialler } from './redialler.ts';
import { RunFiles } from './run-files.ts';
import { Session, type SessionContext } from './session.ts';

/** Each method returns the same object until its value changes, so callers compare by identity. */
export interface FactSource {
  /** Undefined until all have been read once. A catalog that was compiled from some of them could be wrong. */
  facts(): JsonObject | undefined;
  packages(): Packages | undefined;
  updates?(): UpdatesReport | undefined;
  onChange(listener: () => void): void;
}

export interface LinkOptions {
  identity: Identity;
  store: IdentityStore;
  enforcer: Enforcer;
  facts: FactSource;
  dial: Dial;
  download: Download;
  clock: Clock;
  log: Log;
  /** Problems from other parts of the agent. The link adds its own, and reports them all. */
  problems?: Problems;
  /** Called whenever a server has stored a checkpoint, which proves that this agent works from end to end. */
  onStored?(): void;
  /** Called each time that a server answers a hello with the order to decommission. */
  onDecommissioned?(receipt: string, identity: Identity): void;
}

export type LinkStatus =
  { connected: true; url: string; ahead: boolean } | { connected: false; failure?: { code: string; message: string } };

/** Keeps one session open with a server, and reconnects whenever it ends. */
export class Link {
  readonly #options: LinkOptions;
  readonly #context: SessionContext;
  readonly #redialler: Redialler;
  readonly #process: string;
  #session: Session | undefined;
  /** A connection that is not welcomed yet. An existing session goes on until it is. */
  #attempt: Connection | undefined;
  #helloKey: HostKey | undefined;
  #failure: CloseReason | undefined;
  /** The value of the enforcer's `awaitingConfirmation()` for which a connection was last opened. */
  #confirmationMark: number | undefined;
  /** How many connections have ended, welcomed or not. */
  #losses = 0;
  #state: 'new' | 'running' | 'stopped' = 'new';

  constructor(options: LinkOptions) {
    const { identity, store, enforcer, facts, download, clock, log, problems = new Problems() } = options;
    const renewal = new IdentityRenewal({ identity, store, problems, log });
    this.#options = options;
    this.#process = clock.id();
    this.#redialler = new Redialler({
      clock,
      urls: () => serverUrls(renewal.identity),
      dial: (url, hasAlternative) => this.#dial(url, hasAlternative),
    });
    this.#context = {
      enforcer,
      renewal,
      clock,
      log,
      puller: new CatalogPuller({ enforcer, download, problems, clock, log }),
      runFiles: new RunFiles(download, clock),
      previews: new Previews(enforcer),
      snapshot: () => ({
        agent: problems.addedTo(enforcer.agentReport()),
        policies: enforcer.policyReports(),
        facts: facts.facts(),
        packages: facts.packages(),
        updates: facts.updates?.(),
      }),
      onStored: () => options.onStored?.(),
      onRekeyed: () => this.#state === 'running' && this.#redialler.later({ code: 'rekeyed' }),
    };
    for (const source of [enforcer, facts, problems]) source.onChange(() => this.#changed());
  }

  start(): void {
    if (this.#state !== 'new') return;
    this.#state = 'running';
    this.#redialler.now();
  }

  /** The host's name, which a server can change. */
  get name(): string {
    return this.#context.renewal.identity.name;
  }

  status(): LinkStatus {
    const session = this.#session;
    if (session) return { connected: true, url: session.connection.endpoint.url, ahead: session.welcome.ahead };
    return { connected: false, failure: this.#failure && { code: this.#failure.code, message: this.#failure.message } };
  }

  async stop(): Promise<void> {
    this.#state = 'stopped';
    this.#redialler.cancel();
    this.#context.runFiles.stop();
    const reason = { code: 'stopped', message: 'The agent is stopping.' };
    this.#attempt?.end(reason);
    this.#session?.connection.end(reason);
    await Promise.all([this.#context.puller.detach(), this.#context.renewal.settled()]);
  }

  #changed(): void {
    if (this.#state !== 'running') return;
    this.#session?.changed();
    // A `confirm_within` change needs a new connection, because an open one survives a firewall rule that blocks the server.
    const mark = this.#options.enforcer.awaitingConfirmation();
    if (mark === this.#confirmationMark || this.#attempt) return;
    this.#confirmationMark = mark;
    if (mark !== undefined || !this.#session) this.#redialler.now();
  }

  #dial(url: string, hasAlternative: boolean): void {
    if (this.#attempt) return;
    const { dial, clock, log, enforcer } = this.#options;
    const mark = enforcer.awaitingConfirmation();
    const ownSession = (): Session | undefined =>
      this.#session?.connection === connection ? this.#session : undefined;
    const connection: Connection = new Connection({
      endpoint: { url, ca: this.#context.renewal.identity.trust.ca },
      hasAlternative,
      dial,
      clock,
      log,
      hello: (nonce) => this.#hello(nonce),
      onWelcome: (welcome) => this.#welcomed(connection, welcome, mark),
      onMessage: (message) => ownSession()?.receive(message),
      onUndecodable: (undecodable) => ownSession()?.undecodable(undecodable),
      onEnd: (reason) => this.#ended(connection, reason),
    });
    this.#confirmationMark = mark;
    this.#attempt = connection;
    connection.open();
  }

  #hello(nonce: string): AgentMessages['hello'] {
    const { enforcer } = this.#options;
    const { credential, key, trust } = this.#context.renewal.identity;
    this.#helloKey = key;
    return {
      type: 'hello',
      protocols: protocolVersions,
      credential,
      signature: signChallenge(key.privateKey, nonce),
      process: this.#process,
      epoch: enforcer.epoch(),
      catalog: enforcer.agentReport().catalog,
      types: enforcer.types,
      version: productVersion,
      features: [...(enforcer.runs ? ['runs'] : []), ...(this.#options.onDecommissioned ? ['decommission'] : [])],
      trustDigest: sha256(canonicalJson(trust)),
      authorities: fingerprintsIn(trust.ca).slice(0, limits.namedAuthorities),
    };
  }

  #welcomed(connection: Connection, welcome: ServerMessages['welcome'], mark: number | undefined): void {
    const { enforcer, log } = this.#options;
    this.#session?.connection.end({ code: 'replaced', message: 'A newer connection has taken over.' });
    const session = new Session(connection, welcome, this.#context);
    this.#session = session;
    this.#attempt = undefined;
    this.#failure = undefined;
    this.#redialler.connected();
    log.info({ url: connection.endpoint.url, epoch: welcome.epoch }, 'Connected to the server.');
    if (welcome.ahead) {
      log.warn({}, 'The server never issued the catalog that this host holds. It stays until "trueup hosts resync".');
    }
    if (mark !== undefined) enforcer.confirm(mark);
    if (this.#helloKey !== this.#context.renewal.identity.key) this.#context.onRekeyed();
    session.start(this.#helloKey).catch((error) => connection.end({ code: 'internal', message: messageOf(error) }));
    this.#changed();
  }

  #ended(connection: Connection, reason: CloseReason): void {
    const wasAttempt = connection === this.#attempt;
    if (wasAttempt) this.#attempt = undefined;
    else {
      this.#session?.stop();
      this.#session = undefined;
    }
    if (this.#state !== 'running' || this.#attempt) return;
    if (reason.receipt) {
      // The engine is told nothing, so an agent that has just started never begins to enforce. If the order can't be
      // stored, the link isn't stopped, and the next hello brings the order again.
      this.#failure = reason;
      this.#redialler.later(reason);
      this.#options.onDecommissioned?.(reason.receipt, this.#context.renewal.identity);
      return;
    }
    this.#report(reason);
    // The kernel of a frozen server still accepts connections, so dialling it again would wait out a whole handshake.
    if (wasAttempt || reason.code === 'silent') this.#redialler.nextAddress(reason);
    else this.#redialler.later(reason);
    if (wasAttempt && !this.#session) this.#options.enforcer.offline();
    // A starting agent tries each server once, before it does without the catalog.
    if (++this.#losses >= serverUrls(this.#context.renewal.identity).length) this.#options.enforcer.pulled();
  }

  /** An outage is logged when its cause changes, not at every try. */
  #report(reason: CloseReason): void {
    const { code, message } = reason;
    const level = code === this.#failure?.code ? 'debug' : permanentRefusals.has(code) ? 'error' : 'warn';
    this.#failure = reason;
    this.#options.log[level]({ code }, `${message} The agent keeps enforcing the catalog that it holds.`);
  }
}
