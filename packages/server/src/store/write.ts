import type { JsonObject } from '@trueup/shared/json';
import type { Hint } from './hints.ts';
import type { Database } from './tables.ts';

export interface NewEvent {
  type: string;
  host?: string;
  namespace?: string;
  message: string;
  data?: JsonObject;
}

/** One transaction, as the repositories see it. */
export class Write {
  /** Stored with the commit. */
  readonly events: NewEvent[] = [];
  /** Sent after the commit. */
  readonly hints: Hint[] = [];
  /** See `ticketOf`. */
  ticket: number | undefined;

  constructor(
    readonly db: Database,
    readonly now: number,
  ) {}

  hint(hint: Hint): void {
    const repeats = Object.keys(hint).length === 1 && this.hints.some(({ type }) => type === hint.type);
    if (!repeats) this.hints.push(hint);
  }
}
