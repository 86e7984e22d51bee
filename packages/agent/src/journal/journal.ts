// The journal is all that the agent remembers across a crash: a few tables in memory, whose changes are appended to one
// file. A caller that must not act before its entry is durable awaits `flush`. Anything else is flushed within a second.
// The file is rewritten when it has grown too much, and after any failed write. `records.ts` lists the tables, and
// `journal-format.ts` has the encoding. Policies (`policy-bodies.ts`) and large files (`blob-store.ts`) lie beside it.
import type { Cancel, Clock } from '@trueup/shared/clock';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Disk } from './disk.ts';
import { decodeJournal, type Entry, encodeJournal, encodeLine, type Rows, rowsOf } from './journal-format.ts';
import type { Records } from './records.ts';

const fileName = 'journal';
export const damagedCopyName = 'journal.damaged';
/** An empty file beside a journal that is a copy, and so lacks whatever happened after it was made. */
export const copyMarkName = 'journal.copy';

/** How long an entry that no one waits for may stay in memory, and how often a failing disk is tried again. */
const lazyFlushMs = 1000;

export function unwritable(cause: unknown): TrueupError {
  const message = `The journal can't be written (${messageOf(cause)}). Nothing is changed until it can.`;
  return new TrueupError('journal-unwritable', message, { cause });
}

/** A map whose changes are journalled. Values must not be changed in place. */
export class Table<Value> {
  constructor(
    private readonly values: Map<string, Value>,
    private readonly onWrite: (key: string, value: Value | undefined) => void,
  ) {}

  get rows(): ReadonlyMap<string, Value> {
    return this.values;
  }

  get(key: string): Value | undefined {
    return this.rows.get(key);
  }

  /** Undefined deletes the key. */
  set(key: string, value: Value | undefined): void {
    if (this.values.get(key) === value) return;
    if (value === undefined) this.values.delete(key);
    else this.values.set(key, value);
    this.onWrite(key, value);
  }

  delete(key: string): void {
    this.set(key, undefined);
  }
}

/** A table whose changes stay in memory. */
export function scratchTable<Value>(initial: ReadonlyMap<string, Value> = new Map()): Table<Value> {
  return new Table(new Map(initial), () => {});
}

/** What is set between two awaits becomes durable together. */
export class Journal {
  /** Lines were lost when it was opened. */
  damaged = false;
  /** Why the last write failed, until one succeeds. */
  failure: TrueupError | undefined;
  /** Entries set so far, and how many of them are durable. */
  position = 0;
  durablePosition = 0;
  /** How many have been given to the disk. Those of a write that failed may have reached it all the same. */
  triedPosition = 0;
  /** Called after every write, whatever its outcome. */
  onWrite: () => void = () => {};

  #rows: Rows = new Map();
  #unwritten: Entry[] = [];
  /** The file is missing, outdated or has a tail that can't be trusted, so appending won't do. */
  #mustRewrite = true;
  #file = { bytes: 0, entries: 0, compactBytes: 0 };
  #writing: Promise<void> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #cancelLazyFlush: Cancel | undefined;
  #closed = false;

  private constructor(
    private readonly disk: Disk,
    private readonly clock: Clock,
  ) {}

  static async open(disk: Disk, clock: Clock): Promise<Journal> {
    const journal = new Journal(disk, clock);
    const bytes = await disk.read(fileName).catch((cause) => {
      throw new TrueupError('journal-unreadable', `The journal can't be read: ${messageOf(cause)}`, { cause });
    });
    if (!bytes) return journal;
    const { rows, entries, condition } = decodeJournal(bytes);
    journal.#rows = rows;
    journal.#mustRewrite = condition !== 'sound';
    journal.#file = { bytes: bytes.length, entries, compactBytes: (bytes.length * journal.#size()) / (entries || 1) };
    journal.damaged = condition === 'damaged';
    // The copy is only evidence, so a full disk must not stop the recovery.
    if (journal.damaged) await disk.replace(damagedCopyName, bytes).catch(() => {});
    if (journal.#mustRewrite) journal.#note(undefined);
    const isCopy = (await disk.read(copyMarkName)) !== undefined;
    // It may lack a run that the host has begun. Under a new id, no server gives it that order again.
    if (journal.damaged || isCopy) journal.table('keys').delete('journal');
    if (isCopy)
      await journal
        .flush()
        .then(() => disk.remove(copyMarkName))
        .catch(() => {});
    return journal;
  }

  table<Name extends keyof Records>(name: Name): Table<Records[Name]> {
    const rows = rowsOf(this.#rows, name) as Map<string, Records[Name]>;
    return new Table(rows, (key, value) => this.#note(value === undefined ? [name, key] : [name, key, value]));
  }

  /** Resolves when all that was set is durable. Callers that arrive during a write share the next one. */
  flush(): Promise<void> {
    if (this.durablePosition === this.position) return Promise.resolve();
    this.#nextWrite ??= this.#writing.then(() => {
      this.#nextWrite = undefined;
      const write = this.#write();
      this.#writing = write.catch(() => {});
      return write;
    });
    return this.#nextWrite;
  }

  /** For callers that go on whether or not it worked: the journal reports a failure, and tries again by itself. */
  tryFlush(): Promise<void> {
    return this.flush().catch(() => {});
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#cancelLazyFlush?.();
    await this.tryFlush();
  }

  #note(entry: Entry | undefined): void {
    this.position++;
    if (entry && !this.#mustRewrite) this.#unwritten.push(entry);
    this.#flushLazily();
  }

  #flushLazily(): void {
    if (this.#closed) return;
    this.#cancelLazyFlush ??= this.clock.after(lazyFlushMs, () => {
      this.#cancelLazyFlush = undefined;
      void this.tryFlush();
    });
  }

  #size(): number {
    return [...this.#rows.values()].reduce((sum, values) => sum + values.size, 0);
  }

  #isBloated(): boolean {
    const { bytes, entries, compactBytes } = this.#file;
    if (bytes <= limits.journalSlackBytes) return false;
    return bytes > 2 * compactBytes + limits.journalSlackBytes || entries + this.#unwritten.length > 3 * this.#size();
  }

  async #write(): Promise<void> {
    const position = this.position;
    if (position === this.durablePosition) return;
    this.triedPosition = position;
    try {
      await (this.#mustRewrite || this.#isBloated() ? this.#rewrite() : this.#append());
      this.durablePosition = position;
      this.failure = undefined;
    } catch (error) {
      // After a failed write or flush, nothing is known about the end of the file.
      this.#mustRewrite = true;
      this.#unwritten = [];
      this.failure = unwritable(error);
      this.#flushLazily();
      throw this.failure;
    } finally {
      this.onWrite();
    }
  }

  #rewrite(): Promise<void> {
    const text = encodeJournal(this.#rows);
    this.#unwritten = [];
    this.#mustRewrite = false;
    this.#file = { bytes: text.length, entries: this.#size(), compactBytes: text.length };
    return this.disk.replace(fileName, text);
  }

  #append(): Promise<void> {
    const text = encodeLine(this.#unwritten);
    this.#file.bytes += text.length;
    this.#file.entries += this.#unwritten.length;
    this.#unwritten = [];
    return this.disk.append(fileName, text);
  }
}
