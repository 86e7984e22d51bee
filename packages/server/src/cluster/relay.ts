import { formatDuration } from '@trueup/shared/duration';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { WorkQueue } from '@trueup/shared/work-queue';
import type { Answer, Core, HostChannel, Question } from '../core.ts';
import { Batcher } from '../sessions/batcher.ts';
import { insertNew } from '../store/rows.ts';
import type { Transaction } from '../store/store.ts';
import { type Letter, packParcels, unpackParcel } from './parcels.ts';

type AskHere = (host: string, question: Question, timeoutMs: number) => Promise<Answer>;

interface Outgoing {
  recipient: string;
  letter: Letter;
}

/** Hints can be lost. */
const pollMs = 1000;
/** The host's own server keeps the deadline. This is the time that the way there and back may take on top. */
const transitMs = 5000;

const cutOff = (message: string): Answer => ({ failure: 'disconnect', message });

/**
 * Reaches a host on whichever server it is connected to. Letters travel through the store, so servers need no
 * connection to each other, and they are sealed, because a candidate can hold secrets.
 */
export class Relay implements HostChannel {
  readonly #asked = new Map<string, (answer: Answer) => void>();
  readonly #outgoing: Batcher<Outgoing, boolean>;
  readonly #incoming: WorkQueue<'parcels'>;
  readonly #unsubscribe: () => void;

  constructor(
    private readonly core: Pick<Core, 'id' | 'store' | 'clock' | 'log' | 'vault' | 'signal'>,
    private readonly askHere: AskHere,
  ) {
    const { id, store, clock, log } = core;
    this.#outgoing = new Batcher(clock, (outgoing) => store.write((tx) => this.#post(tx, outgoing)));
    this.#incoming = new WorkQueue({
      clock,
      work: () => this.#collect(),
      onError: (err) => log.error({ err }, 'Questions from other servers could not be read.'),
    });
    this.#unsubscribe = store.onHint((hint) => {
      if (hint.type === 'parcels' && hint.recipient === id) this.#incoming.add('parcels');
    });
    if (store.isShared) this.#incoming.addAfter('parcels', pollMs);
  }

  ask({ name, server }: Parameters<HostChannel['ask']>[0], question: Question, timeoutMs: number): Promise<Answer> {
    const { id: from, clock, signal } = this.core;
    if (server === null || server === from || signal.aborted) return this.askHere(name, question, timeoutMs);
    const id = clock.id();
    return new Promise((resolve) => {
      const settle = (answer: Answer): void => {
        cancel();
        this.#asked.delete(id);
        resolve(answer);
      };
      const cancel = clock.after(timeoutMs + transitMs, () =>
        settle({ failure: 'timeout', message: `Its server did not answer within ${formatDuration(timeoutMs)}.` }),
      );
      this.#asked.set(id, settle);
      this.#outgoing.add({ recipient: server, letter: { id, from, host: name, question, timeoutMs } }).then(
        (posted) => posted || settle(cutOff('Its server has stopped.')),
        () => settle(cutOff('Its server could not be asked, because the store does not answer.')),
      );
    });
  }

  async close(): Promise<void> {
    this.#unsubscribe();
    for (const settle of this.#asked.values()) settle(cutOff('This server is shutting down.'));
    await this.#incoming.stop();
    await this.#outgoing.drained();
  }

  /** False for a letter to a server that has no lease. */
  async #post(tx: Transaction, outgoing: Outgoing[]): Promise<boolean[]> {
    const living = new Set((await tx.db.selectFrom('servers').select('id').execute()).map(({ id }) => id));
    for (const [recipient, group] of groupBy(outgoing, (each) => each.recipient)) {
      if (!living.has(recipient)) continue;
      for (const parcel of packParcels(group.map(({ letter }) => letter))) {
        await insertNew(tx.db, 'parcels', [{ recipient, sealed: this.core.vault.seal(parcel) }]);
      }
      tx.hint({ type: 'parcels', recipient });
    }
    return outgoing.map(({ recipient }) => living.has(recipient));
  }

  /** A parcel is deleted before it is opened: a letter may be lost, and then times out, but is never read twice. */
  async #collect(): Promise<void> {
    const { id, store, vault } = this.core;
    const parcels = await store.db
      .selectFrom('parcels')
      .select(['id', 'sealed'])
      .where('recipient', '=', id)
      .orderBy('id')
      .limit(limits.parcelsPerRead)
      .execute();
    if (parcels.length > 0) {
      const ids = parcels.map((parcel) => parcel.id);
      await store.write((tx) => tx.db.deleteFrom('parcels').where('id', 'in', ids).execute());
    }
    for (const letter of parcels.flatMap(({ sealed }) => unpackParcel(vault.open(sealed)))) void this.#read(letter);
    this.#incoming.addAfter('parcels', parcels.length === limits.parcelsPerRead ? 0 : pollMs);
  }

  async #read(letter: Letter): Promise<void> {
    if ('answer' in letter) return this.#asked.get(letter.id)?.(letter.answer);
    const answer = await this.askHere(letter.host, letter.question, letter.timeoutMs);
    await this.#outgoing
      .add({ recipient: letter.from, letter: { id: letter.id, answer } })
      .catch((err: unknown) => this.core.log.error({ err }, 'An answer could not be passed to another server.'));
  }
}
