import type { Clock } from '@trueup/shared/clock';
import { formatDuration } from '@trueup/shared/duration';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { Batcher } from '../common/batcher.ts';
import type { HostChannel, HostQuestion, HostReply } from '../common/host-channel.ts';
import type { Vault } from '../common/vault.ts';
import { keepRunning } from '../store/keep-running.ts';
import type { Hints, StoreOf, Tx } from '../store/store.ts';
import { packBatches, type RelayMessage, unpackBatch } from './relay-batch.ts';

type AskHere = (host: string, question: HostQuestion, timeoutMs: number) => Promise<HostReply>;

interface RelayDeps {
  /** This server's. */
  id: string;
  store: StoreOf<'servers'> & Hints & { isShared: boolean };
  clock: Clock;
  log: Log;
  vault: Vault;
  signal: AbortSignal;
}

interface Outgoing {
  recipient: string;
  message: RelayMessage;
}

/** Hints can be lost. */
const pollMs = 1000;
/** The host's own server keeps the deadline. This is the time that the way there and back may take on top. */
const transitMs = 5000;

const cutOff = (message: string): HostReply => ({ failure: 'disconnect', message });

/**
 * Reaches a host on whichever server it is connected to. Messages travel through the store, so servers need no
 * connection to each other, and they are sealed, because a candidate can contain secrets.
 */
export class Relay implements HostChannel {
  readonly #asked = new Map<string, (answer: HostReply) => void>();
  readonly #outgoing: Batcher<Outgoing, boolean>;
  readonly #stopReading: (() => Promise<void>) | undefined;

  constructor(
    private readonly deps: RelayDeps,
    private readonly askHere: AskHere,
  ) {
    const { id, store, clock, log } = deps;
    this.#outgoing = new Batcher(clock, (outgoing) => store.write((tx) => this.#post(tx, outgoing)));
    if (!store.isShared) return;
    this.#stopReading = keepRunning(store, clock, {
      firstInMs: pollMs,
      wakesOn: (hint) => hint.type === 'inbox' && hint.recipient === id,
      run: () => this.#readInbox(),
      onError: (err) => log.error({ err }, 'Questions from other servers could not be read.'),
    });
  }

  ask(
    { name, server }: Parameters<HostChannel['ask']>[0],
    question: HostQuestion,
    timeoutMs: number,
  ): Promise<HostReply> {
    const { id: from, clock, signal } = this.deps;
    if (server === null || server === from || signal.aborted) return this.askHere(name, question, timeoutMs);
    const id = clock.id();
    return new Promise((resolve) => {
      const settle = (answer: HostReply): void => {
        cancel();
        this.#asked.delete(id);
        resolve(answer);
      };
      const cancel = clock.after(timeoutMs + transitMs, () =>
        settle({ failure: 'timeout', message: `Its server did not answer within ${formatDuration(timeoutMs)}.` }),
      );
      this.#asked.set(id, settle);
      this.#outgoing.add({ recipient: server, message: { id, from, host: name, question, timeoutMs } }).then(
        (posted) => posted || settle(cutOff('Its server has stopped.')),
        () => settle(cutOff('Its server could not be asked, because the store does not answer.')),
      );
    });
  }

  async close(): Promise<void> {
    for (const settle of this.#asked.values()) settle(cutOff('This server is shutting down.'));
    await this.#stopReading?.();
    await this.#outgoing.drained();
  }

  /** False for a message to a server that has no lease. */
  async #post(tx: Tx<'servers'>, outgoing: Outgoing[]): Promise<boolean[]> {
    const living = new Set((await tx.servers.leases()).map(({ id }) => id));
    for (const [recipient, group] of groupBy(outgoing, (each) => each.recipient)) {
      if (!living.has(recipient)) continue;
      for (const batch of packBatches(group.map(({ message }) => message))) {
        await tx.servers.addToInbox(recipient, this.deps.vault.seal(batch));
      }
      tx.hint({ type: 'inbox', recipient });
    }
    return outgoing.map(({ recipient }) => living.has(recipient));
  }

  /** A batch is deleted before it is opened: a message may be lost, and then times out, but is never read twice. */
  async #readInbox(): Promise<number> {
    const { id, store, vault } = this.deps;
    const batches = await store.servers.inbox(id);
    if (batches.length > 0) {
      const ids = batches.map((batch) => batch.id);
      await store.write((tx) => tx.servers.removeFromInbox(ids));
    }
    for (const message of batches.flatMap(({ sealed }) => unpackBatch(vault.open(sealed)))) void this.#read(message);
    return batches.length === limits.relayBatchesPerRead ? 0 : pollMs;
  }

  async #read(message: RelayMessage): Promise<void> {
    if ('answer' in message) return this.#asked.get(message.id)?.(message.answer);
    const answer = await this.askHere(message.host, message.question, message.timeoutMs);
    await this.#outgoing
      .add({ recipient: message.from, message: { id: message.id, answer } })
      .catch((err: unknown) => this.deps.log.error({ err }, 'An answer could not be passed to another server.'));
  }
}
