import { sleep } from '@trueup/shared/clock';
import type { Core } from '../core.ts';
import type { Transaction } from '../store/store.ts';
import type { Database } from '../store/tables.ts';

/** One pass of retention. It reads and deletes a page at a time, and lets other work run in between. */
export class Sweep {
  readonly db: Database;
  readonly now: number;

  constructor(private readonly core: Pick<Core, 'store' | 'clock' | 'signal'>) {
    this.db = core.store.db;
    this.now = Math.round(core.clock.now());
  }

  /** `read` gets the last row of the page before. */
  async *pages<Row>(read: (last: Row | undefined) => Promise<Row[]>): AsyncGenerator<Row[]> {
    for (let rows = await read(undefined); rows.length > 0; rows = await read(rows.at(-1))) {
      yield rows;
      await sleep(this.core.clock, 0);
      // Ending quietly would pass off part of what is needed as all of it.
      this.core.signal.throwIfAborted();
    }
  }

  /** Gives `remove` the rows of each page that `isSpare` picks, in one write, and adds up what it says it removed. */
  async remove<Row>(
    read: (last: Row | undefined) => Promise<Row[]>,
    isSpare: (row: Row) => boolean,
    remove: (tx: Transaction, rows: Row[]) => Promise<number>,
  ): Promise<number> {
    let removed = 0;
    for await (const page of this.pages(read)) {
      const spare = page.filter(isSpare);
      if (spare.length > 0) removed += await this.core.store.write((tx) => remove(tx, spare));
    }
    return removed;
  }
}
