import { type Clock, sleep } from '@trueup/shared/clock';
import type { StoreOf, Tx } from '../store/store.ts';

type RetentionRepositories = 'retention' | 'namespaces' | 'rollouts' | 'hosts' | 'runs';

/** One pass of retention. It reads and deletes a page at a time, and lets other work run in between. */
export class Sweep {
  readonly now: number;

  constructor(
    readonly store: StoreOf<RetentionRepositories>,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {
    this.now = Math.round(clock.now());
  }

  /** `read` gets the last item of the page before. */
  async *pages<Item>(read: (last: Item | undefined) => Promise<Item[]>): AsyncGenerator<Item[]> {
    for (let items = await read(undefined); items.length > 0; items = await read(items.at(-1))) {
      yield items;
      await this.rest();
    }
  }

  async rest(): Promise<void> {
    await sleep(this.clock, 0);
    // Ending quietly would pass off part of what is needed as all of it.
    this.signal.throwIfAborted();
  }

  /** Gives `remove` the items of each page that are not needed, in one write, and adds up what it says it removed. */
  async remove<Item>(
    read: (last: Item | undefined) => Promise<Item[]>,
    remove: (tx: Tx<RetentionRepositories>, items: Item[]) => Promise<number>,
    isNeeded: (item: Item) => boolean = () => false,
  ): Promise<number> {
    let removed = 0;
    for await (const page of this.pages(read)) {
      const unused = page.filter((item) => !isNeeded(item));
      if (unused.length > 0) removed += await this.store.write((tx) => remove(tx, unused));
    }
    return removed;
  }
}
