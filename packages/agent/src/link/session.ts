import type { Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { Undecodable } from '@trueup/shared/protocol/decode';
import { generateHostKey, type HostKey } from '@trueup/shared/protocol/host-key';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Enforcer } from '../engine/enforcer.ts';
import type { CatalogPuller } from './catalog-puller.ts';
import type { Snapshot } from './checkpoint-content.ts';
import { CheckpointSender } from './checkpoint-sender.ts';
import type { Connection, SessionMessage } from './connection.ts';
import type { IdentityRenewal } from './identity-renewal.ts';
import type { Previews } from './previews.ts';

/** What outlives any one session. */
export interface SessionParts {
  enforcer: Enforcer;
  puller: CatalogPuller;
  previews: Previews;
  renewal: IdentityRenewal;
  clock: Clock;
  log: Log;
  snapshot(): Snapshot;
  onStored(): void;
  /** A new key is durable. The old one is retired by a connection that uses the new one. */
  onRekeyed(): void;
}

/** What happens on a connection once it is welcomed. */
export class Session {
  readonly #parts: SessionParts;
  #checkpoints: CheckpointSender | undefined;
  #provenKey: HostKey | undefined;
  #offeredKey: HostKey | undefined;
  #stopped = false;

  constructor(
    readonly connection: Connection,
    readonly welcome: ServerMessages['welcome'],
    parts: SessionParts,
  ) {
    this.#parts = parts;
  }

  /** `provenKey` is the one that signed this connection's hello. */
  async start(provenKey: HostKey | undefined): Promise<void> {
    const { welcome, connection } = this;
    const { enforcer, puller, renewal, clock, log, snapshot, onStored } = this.#parts;
    this.#provenKey = provenKey;
    if (welcome.trust) void renewal.adoptTrust(welcome.trust);
    // With a full disk the session goes on, because it is how an operator hears of that.
    await enforcer.welcomed(welcome).catch((error: unknown) => log.error({}, messageOf(error)));
    if (this.#stopped) return;
    this.#checkpoints = new CheckpointSender({ welcome, connection, enforcer, snapshot, clock, onStored });
    this.#checkpoints.flush();
    if (this.#stopped) return;
    puller.attach({ connection, downloadToken: welcome.downloadToken });
    if (welcome.rekey) await this.#offerKey();
  }

  receive(message: SessionMessage): void {
    const { puller, previews, renewal } = this.#parts;
    switch (message.type) {
      case 'changed':
        puller.hint(message.version);
        break;
      case 'heartbeat':
        if (message.trust) void renewal.adoptTrust(message.trust);
        if (message.rekey) void this.#offerKey();
        puller.hint(message.version);
        break;
      case 'catalog':
        puller.offer(message.catalog, message.bodies);
        break;
      case 'policies':
        puller.policies(message);
        break;
      case 'ack':
        this.#checkpoints?.ack(message);
        break;
      case 'preview':
        void previews.answer(message, this.connection);
        break;
      case 'credential':
        void this.#finishRekey(message.credential);
        break;
    }
  }

  undecodable({ problem, unchecked }: Undecodable): void {
    if (unchecked?.type === 'catalog' || unchecked?.type === 'policies') this.#parts.puller.unreadable(problem);
  }

  changed(): void {
    this.#checkpoints?.changed();
  }

  stop(): void {
    this.#stopped = true;
    this.#checkpoints?.stop();
    this.#checkpoints = undefined;
    void this.#parts.puller.detach();
  }

  async #offerKey(): Promise<void> {
    const { renewal } = this.#parts;
    await renewal.settled();
    // A newer key is on its way, or stored and not yet used. Offering a third would make the server forget that one.
    if (this.#offeredKey || renewal.identity.key !== this.#provenKey) return;
    this.#offeredKey = generateHostKey();
    this.connection.send({ type: 'rekey', publicKey: this.#offeredKey.publicKey });
  }

  async #finishRekey(credential: string): Promise<void> {
    const key = this.#offeredKey;
    this.#offeredKey = undefined;
    if (!key) this.connection.refuse('unexpected', 'This host did not ask for a credential.');
    else if (await this.#parts.renewal.adoptKey(key, credential)) this.#parts.onRekeyed();
  }
}
