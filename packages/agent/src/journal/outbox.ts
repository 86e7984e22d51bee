import { limits } from '@trueup/shared/limits';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal, Table } from './journal.ts';

/** Dropping makes this much room at once, so that a full outbox doesn't cost a pass per operation. */
const fillAfterDropping = 0.9;

const charsOf = ({ diff, message, remember }: Operation): number =>
  (diff?.length ?? 0) + (message?.length ?? 0) + (remember?.value.length ?? 0);

/** Finished operations, from their outcome until a server acknowledges them. */
export class Outbox {
  readonly #operations: Table<Operation>;
  readonly #numbers: Table<number>;
  /** Where in the journal the operations of this process were written. */
  readonly #positions = new Map<string, number>();
  #chars = 0;

  constructor(private readonly journal: Journal) {
    this.#operations = journal.table('operations');
    this.#numbers = journal.table('numbers');
    for (const operation of this.#operations.rows.values()) this.#chars += charsOf(operation);
  }

  /** How many were dropped since the outbox was last empty. */
  get dropped(): number {
    return this.#numbers.get('droppedOperations') ?? 0;
  }

  add(operation: Operation): void {
    this.#remove(operation.id);
    this.#operations.set(operation.id, operation);
    this.#positions.set(operation.id, this.journal.position);
    this.#chars += charsOf(operation);
    if (this.#fits(1)) return;
    // The server acts on `once` and `remember`, so operations that carry them go last.
    this.#dropOldest((each) => !each.once && !each.remember);
    this.#dropOldest(() => true);
  }

  oldestDurable(limit: number): Operation[] {
    const found: Operation[] = [];
    for (const [id, operation] of this.#operations.rows) {
      if (found.length >= limit || (this.#positions.get(id) ?? 0) > this.journal.durablePosition) break;
      found.push(operation);
    }
    return found;
  }

  acknowledge(ids: string[]): void {
    for (const id of ids) this.#remove(id);
    if (this.#operations.rows.size === 0) this.#numbers.delete('droppedOperations');
  }

  #fits(share: number): boolean {
    return (
      this.#operations.rows.size <= limits.unacknowledgedOperations * share &&
      this.#chars <= limits.unacknowledgedChars * share
    );
  }

  #dropOldest(mayDrop: (operation: Operation) => boolean): void {
    let dropped = this.dropped;
    for (const operation of this.#operations.rows.values()) {
      if (this.#fits(fillAfterDropping)) break;
      if (!mayDrop(operation)) continue;
      this.#remove(operation.id);
      dropped++;
    }
    this.#numbers.set('droppedOperations', dropped);
  }

  #remove(id: string): void {
    const operation = this.#operations.get(id);
    if (!operation) return;
    this.#chars -= charsOf(operation);
    this.#operations.delete(id);
    this.#positions.delete(id);
  }
}
