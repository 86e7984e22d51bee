/** Every fault that the simulation injects. A seed switches about half of them on. */
export const faults = [
  'delayed message',
  'lost message',
  'duplicated message',
  'connection reset',
  'half-open socket',
  'message overtaken by a new connection',
  'partition',
  'lost hint between servers',
  'agent crash',
  'agent crash at a journal write',
  'agent crash at a change',
  'agent restart',
  'host switched off',
  'server crash',
  'server crash at a commit',
  'server restart',
  'commit of unknown outcome',
  'database outage',
  'stalled process',
  'slow disk',
  'full disk on a host',
  'full disk on the server',
  'clock jump on a host',
  'clock jump on a server',
  'restored backup',
  'old copy of the store',
  'failover',
  'old snapshot of a host',
  'lost journal',
  'clone',
  'failing change',
  'failing check',
  'drift',
  'hanging command',
] as const;

export type Fault = (typeof faults)[number];

/** All of a seed's randomness. */
export class Chance {
  /** Faults happen only while this holds. */
  stormy = false;
  /** How often each fault, and each thing of note, has happened. */
  readonly counts = new Map<string, number>();
  readonly #enabled: Set<Fault>;
  #state: number;
  #ids = 0;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x2c1b3c6d) ^ 0x5bd1e995;
    const share = 0.25 + this.next() / 2;
    this.#enabled = new Set(faults.filter(() => this.odds(share)));
  }

  /** In [0, 1): a counter, mixed by multiplying and shifting. */
  next(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  }

  odds(probability: number): boolean {
    return this.next() < probability;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  /** Each order of magnitude is as likely as any other. */
  spread(least: number, most: number): number {
    return Math.round(least * (most / least) ** this.next());
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)] as Item;
  }

  /** Unique, short enough to read in a trace, and in no order. */
  id(): string {
    return this.between(36 ** 2, 36 ** 3 - 1).toString(36) + (++this.#ids).toString(36);
  }

  allows(fault: Fault): boolean {
    return this.stormy && this.#enabled.has(fault);
  }

  /** Whether the fault happens now. */
  strikes(fault: Fault, probability: number): boolean {
    if (!this.allows(fault) || !this.odds(probability)) return false;
    this.count(fault);
    return true;
  }

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }
}
