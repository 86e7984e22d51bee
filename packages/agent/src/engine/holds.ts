import type { Cancel, Clock } from '@trueup/shared/clock';
import type { Hold } from '@trueup/shared/protocol/catalog';
import type { Journal } from '../journal/journal.ts';

/** The holds of the catalog, which expire by the server's clock, and those of the host, which expire by its own. */
export class Holds {
  /** With `until` on this host's clock. */
  #byResource = new Map<string | undefined, Hold>();
  #cancelExpiry: Cancel | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
    private readonly onExpiry: () => void,
  ) {}

  on(id: string): Hold | undefined {
    if (this.#byResource.size === 0) return undefined;
    const now = this.clock.now();
    return [this.#byResource.get(id), this.#byResource.get(undefined)].find((hold) => hold && hold.until > now);
  }

  setOnHost(): Hold[] {
    const now = this.clock.now();
    return (this.journal.table('holds').get('host') ?? []).filter((hold) => hold.until > now);
  }

  setOnServer(): Hold[] {
    const now = this.clock.now();
    const offset = this.journal.table('numbers').get('clockOffset') ?? 0;
    const holds = this.journal.table('catalogs').get('held')?.holds ?? [];
    return holds.map((hold) => ({ ...hold, until: hold.until - offset })).filter((hold) => hold.until > now);
  }

  /** Reads them from the journal again. */
  refresh(): void {
    const now = this.clock.now();
    const holds = [...this.setOnServer(), ...this.setOnHost()].sort((a, b) => a.until - b.until);
    this.#byResource = new Map(holds.map((hold) => [hold.resource, hold]));
    this.stop();
    if (holds[0]) this.#cancelExpiry = this.clock.after(holds[0].until - now, this.onExpiry);
  }

  stop(): void {
    this.#cancelExpiry?.();
  }
}
