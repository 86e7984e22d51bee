import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { AuditedWrite } from '../store/audit.ts';
import type { Store, StoreOf } from '../store/store.ts';

interface LateEntry {
  /** Set if the entry was begun, and only its outcome is missing. */
  id: number | undefined;
  write: AuditedWrite;
}

/** Entries that the store could not take. They are logged at once, and stored when it works again. */
export class LateAudit {
  #entries: LateEntry[] = [];

  constructor(
    private readonly store: StoreOf<'audit'> & Pick<Store, 'health'>,
    private readonly log: Log,
  ) {
    store.health.onChange((fault) => fault || void this.#store());
  }

  get isFull(): boolean {
    return this.#entries.length >= limits.lateAuditEntries;
  }

  writeToLog({ actor, tokenId, address, action, outcome }: AuditedWrite): void {
    this.log.warn({ actor, tokenId, address, action, outcome }, 'An entry of the audit waits for the store.');
  }

  add(entry: LateEntry): void {
    this.writeToLog(entry.write);
    this.#entries.push(entry);
    if (!this.store.health.fault) void this.#store();
  }

  async #store(): Promise<void> {
    const entries = this.#entries;
    if (entries.length === 0) return;
    this.#entries = [];
    try {
      await this.store.write(async (tx) => {
        for (const { id, write } of entries)
          await (id === undefined ? tx.audit.add(write) : tx.audit.complete(id, write));
      });
    } catch (err) {
      this.#entries = [...entries, ...this.#entries];
      this.log.error({ err }, 'Entries of the audit could not be stored.');
    }
  }
}
