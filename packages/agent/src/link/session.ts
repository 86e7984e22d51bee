import type { Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';
import type { Undecodable } from '@trueup/shared/protocol/decode';
import { generateHostKey, type HostKey } from '@trueup/shared/protocol/host-key';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Enforcer } from '../engine/enforcer.ts';
import type { CatalogPuller } from './catalog-puller.ts';
import type { Snapshot } from './checkpoint-sender.ts';
import { CheckpointSender } from './checkpoint-sender.ts';
import type { Connection, SessionMessage } from './connection.ts';
import type { IdentityRenewal } from './identity-renewal.ts';
import type { Previews } from './previews.ts';
import { RunExchange } from './run-exchange.ts';
import type { RunFiles } from './run-files.ts';

/** The link's long-lived objects, which all of its sessions share. */
export interface SessionContext {
  enforcer: Enforcer;
  puller: CatalogPuller;
  previews: Previews;
  renewal: IdentityRenewal;
  runFiles: RunFiles;
  clock: Clock;
  log: Log;
  snapshot(): Snapshot;
  onStored(): void;
  /** Called when a new key is on disk. The server retires the old key once a connection has used the new one. */
  onRekeyed(): void;
}

/** Routes the server's messages on a welcomed connection, and replaces the host's key when the server asks. */
export class Session {
  readonly #runs: RunExchange | undefined;
  #checkpoints: CheckpointSender | undefined;
  #helloKey: HostKey | undefined;
  #offeredKey: HostKey | undefined;
  #stopped = false;

  constructor(
    readonly connection: Connection,
    readonly welcome: ServerMessages['welcome'],
    private readonly context: SessionContext,
  ) {
    const { enforcer, runFiles: files, clock } = context;
    const { downloadToken } = welcome;
    this.#runs = enforcer.runs && new RunExchange({ runs: enforcer.runs, connection, downloadToken, files, clock });
  }

  /** `helloKey` is the one that signed this connection's hello. */
  async start(helloKey: HostKey | undefined): Promise<void> {
    const { welcome, connection } = this;
    const { enforcer, puller, renewal, clock, log, snapshot, onStored } = this.context;
    this.#helloKey = helloKey;
    if (welcome.trust) void renewal.adoptTrust(welcome.trust);
    if (welcome.name && welcome.name !== renewal.identity.name) void renewal.adoptName(welcome.name);
    // This fails when the disk is full. The session must go on, so that the problem is reported.
    await enforcer.welcomed(welcome).catch((error: unknown) => log.error({}, messageOf(error)));
    if (this.#stopped) return;
    this.#checkpoints = new CheckpointSender({ welcome, connection, enforcer, snapshot, clock, onStored });
    this.#checkpoints.flush();
    if (this.#stopped) return;
    this.#runs?.start(welcome.runs === true);
    puller.attach({ connection, downloadToken: welcome.downloadToken });
    if (welcome.rekey) await this.#offerKey();
  }

  receive(message: SessionMessage): void {
    const { puller, previews, renewal } = this.context;
    switch (message.type) {
      case 'changed':
        puller.hint(message.version);
        break;
      case 'heartbeat':
        if (message.trust) void renewal.adoptTrust(message.trust);
        if (message.rekey) void this.#offerKey();
        if (message.runs) this.#runs?.reminded();
        puller.heartbeat(message.version);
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
      case 'runs-changed':
        this.#runs?.hint();
        break;
      case 'runs':
        this.#runs?.receive(message);
        break;
      case 'run-ack':
        this.#runs?.acknowledged(message.run);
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
    if (unchecked?.type === 'catalog' || unchecked?.type === 'policies') this.context.puller.unreadable(problem);
  }

  changed(): void {
    this.#checkpoints?.changed();
    this.#runs?.changed();
  }

  stop(): void {
    this.#stopped = true;
    this.#runs?.stop();
    this.#checkpoints?.stop();
    this.#checkpoints = undefined;
    void this.context.puller.detach();
  }

  async #offerKey(): Promise<void> {
    const { renewal } = this.context;
    await renewal.settled();
    // If a newer key is already offered, or stored and not yet used, offering another would make the server forget it.
    if (this.#offeredKey || renewal.identity.key !== this.#helloKey) return;
    this.#offeredKey = generateHostKey();
    this.connection.send({ type: 'rekey', publicKey: this.#offeredKey.publicKey });
  }

  async #finishRekey(credential: string): Promise<void> {
    const key = this.#offeredKey;
    this.#offeredKey = undefined;
    if (!key) this.connection.refuse('unexpected', 'This host did not ask for a credential.');
    else if (await this.context.renewal.adoptKey(key, credential)) this.context.onRekeyed();
  }
}
