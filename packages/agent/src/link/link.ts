import { createPrivateKey, type KeyObject } from 'node:crypto';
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
import { productVersion } from '@trueup/shared/version';
import type { Enforcer } from '../engine/enforcer.ts';
import { CatalogPuller } from './catalog-puller.ts';
import type { Packages } from './checkpoint-content.ts';
import { Connection, type Ending } from './connection.ts';
import { type Identity, type IdentityStore, serverUrls } from './identity.ts';
import { IdentityRenewal } from './identity-renewal.ts';
import { Previews } from './previews.ts';
import { Problems } from './problems.ts';
import { lastingRefusals } from './reconnect-delay.ts';
import { Redialler } from './redialler.ts';
import { Session, type SessionParts } from './session.ts';
import type { Dial, Download } from './transport.ts';

/** What has not changed is the same object as before. */
export interface FactSource {
  facts(): JsonObject;
  packages(): Packages | undefined;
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
  /** Reported along with the link's own. */
  problems?: Problems;
  /** A server has stored a checkpoint, so the whole way there works. */
  onStored?(): void;
}

export type LinkStatus =
  { connected: true; url: string; ahead: boolean } | { connected: false; failure?: { code: string; message: string } };

/** Reading a key costs ten times as much as signing with it. */
const signingKeys = new WeakMap<HostKey, KeyObject>();

function signingKeyOf(key: HostKey): KeyObject {
  const signingKey = signingKeys.get(key) ?? createPrivateKey(key.privateKey);
  signingKeys.set(key, signingKey);
  return signingKey;
}

/** Keeps one session with a server, for as long as it runs. */
export class Link {
  readonly #options: LinkOptions;
  readonly #parts: SessionParts;
  readonly #redialler: Redialler;
  readonly #process: string;
  #session: Session | undefined;
  /** It can be under way beside a session, which it replaces only once it is welcomed. */
  #attempt: Connection | undefined;
  #provenKey: HostKey | undefined;
  #failure: Ending | undefined;
  /** The `confirm_within` mark that has been acted on. */
  #mark: number | undefined;
  #state: 'new' | 'running' | 'stopped' = 'new';

  constructor(options: LinkOptions) {
    const { identity, store, enforcer, facts, download, clock, log, problems = new Problems() } = options;
    const renewal = new IdentityRenewal({ identity, store, problems, log });
    this.#options = options;
    this.#process = clock.id();
    this.#redialler = new Redialler({
      clock,
      urls: () => serverUrls(renewal.identity),
      dial: (url) => this.#dial(url),
    });
    this.#parts = {
      enforcer,
      renewal,
      clock,
      log,
      puller: new CatalogPuller({ enforcer, download, problems, clock, log }),
      previews: new Previews(enforcer),
      snapshot: () => ({
        agent: problems.addedTo(enforcer.agentReport()),
        policies: enforcer.policyReports(),
        facts: facts.facts(),
        packages: facts.packages(),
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

  status(): LinkStatus {
    const session = this.#session;
    if (session) return { connected: true, url: session.connection.endpoint.url, ahead: session.welcome.ahead };
    return { connected: false, failure: this.#failure && { code: this.#failure.code, message: this.#failure.message } };
  }

  async stop(): Promise<void> {
    this.#state = 'stopped';
    this.#redialler.cancel();
    const ending = { code: 'stopped', message: 'The agent is stopping.' };
    this.#attempt?.end(ending);
    this.#session?.connection.end(ending);
    await Promise.all([this.#parts.puller.detach(), this.#parts.renewal.settled()]);
  }

  #changed(): void {
    if (this.#state !== 'running') return;
    this.#session?.changed();
    // An established connection survives a firewall rule, so only a new one proves that the server is in reach.
    const mark = this.#options.enforcer.awaitingConfirmation();
    if (mark === this.#mark || this.#attempt) return;
    this.#mark = mark;
    if (mark !== undefined || !this.#session) this.#redialler.now();
  }

  #dial(url: string): void {
    if (this.#attempt) return;
    const { dial, clock, log, enforcer } = this.#options;
    const mark = enforcer.awaitingConfirmation();
    const ownSession = (): Session | undefined =>
      this.#session?.connection === connection ? this.#session : undefined;
    const connection: Connection = new Connection({
      endpoint: { url, ca: this.#parts.renewal.identity.trust.ca },
      dial,
      clock,
      log,
      hello: (nonce) => this.#hello(nonce),
      onWelcome: (welcome) => this.#welcomed(connection, welcome, mark),
      onMessage: (message) => ownSession()?.receive(message),
      onUndecodable: (undecodable) => ownSession()?.undecodable(undecodable),
      onEnd: (ending) => this.#ended(connection, ending),
    });
    this.#mark = mark;
    this.#attempt = connection;
    connection.open();
  }

  #hello(nonce: string): AgentMessages['hello'] {
    const { enforcer } = this.#options;
    const { credential, key, trust } = this.#parts.renewal.identity;
    this.#provenKey = key;
    return {
      type: 'hello',
      protocols: protocolVersions,
      credential,
      signature: signChallenge(signingKeyOf(key), nonce),
      process: this.#process,
      epoch: enforcer.epoch(),
      catalog: enforcer.agentReport().catalog,
      types: enforcer.types,
      version: productVersion,
      trustDigest: sha256(canonicalJson(trust)),
      authorities: fingerprintsIn(trust.ca).slice(0, limits.namedAuthorities),
    };
  }

  #welcomed(connection: Connection, welcome: ServerMessages['welcome'], mark: number | undefined): void {
    const { enforcer, log } = this.#options;
    this.#session?.connection.end({ code: 'replaced', message: 'A newer connection has taken over.' });
    const session = new Session(connection, welcome, this.#parts);
    this.#session = session;
    this.#attempt = undefined;
    this.#failure = undefined;
    this.#redialler.connected();
    log.info({ url: connection.endpoint.url, epoch: welcome.epoch }, 'Connected to the server.');
    if (welcome.ahead) {
      log.warn({}, 'The server never issued the catalog that this host holds. It stays until "trueup hosts resync".');
    }
    if (mark !== undefined) enforcer.confirm(mark);
    if (this.#provenKey !== this.#parts.renewal.identity.key) this.#parts.onRekeyed();
    session.start(this.#provenKey).catch((error) => connection.end({ code: 'internal', message: messageOf(error) }));
    this.#changed();
  }

  #ended(connection: Connection, ending: Ending): void {
    const wasAttempt = connection === this.#attempt;
    if (wasAttempt) this.#attempt = undefined;
    else {
      this.#session?.stop();
      this.#session = undefined;
    }
    if (this.#state !== 'running' || this.#attempt) return;
    this.#report(ending);
    if (wasAttempt) {
      this.#redialler.elsewhere(ending);
      if (!this.#session) this.#options.enforcer.offline();
    } else this.#redialler.later(ending);
  }

  /** An outage is logged when its cause changes, not at every try. */
  #report(ending: Ending): void {
    const { code, message } = ending;
    const level = code === this.#failure?.code ? 'debug' : lastingRefusals.has(code) ? 'error' : 'warn';
    this.#failure = ending;
    this.#options.log[level]({ code }, `${message} The agent keeps enforcing the catalog that it holds.`);
  }
}
