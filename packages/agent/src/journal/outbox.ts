import { limits } from '@trueup/shared/limits';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal, Table } from './journal.ts';

/** Dropping makes this much room at once, so that a full outbox doesn't cost a pass per operation. */
const fillAfterDropping = 0.9;

const charsOf = ({ diff, message, remember }: Operation): number =>
  (diff?.length ?? 0) + (message?.length ?? 0) + (remember?.value.length ?? 0);

/** Finished operations, from their outcome until a server acknowledges them. */
export class Outbox {
  readonly #operations: Table<Operation>;
  readonly #outputs: Table<Operation>;
  readonly #numbers: Table<number>;
  /** Where in the journal the operations of this process were written. */
  readonly #positions = new Map<string, number>();
  #chars = 0;

  constructor(private readonly journal: Journal) {
    this.#operations = journal.table('operations');
    this.#outputs = journal.table('outputs');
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
    this.#keepOutput(operation);
    if (this.#fits(1)) return;
    // The server acts on `once` and `remember`, so operations that carry them go last.
    this.#dropOldest((each) => !each.once && !each.remember);
    this.#dropOldest(() => true);
  }

  /**
   * A restored store may lack an output, and its command won't run again to give it. The store takes each operation
   * once, so sending one that it has changes nothing.
   */
  resendLostOutputs({ ahead, ranOnce }: Pick<ServerMessages['welcome'], 'ahead' | 'ranOnce'>): void {
    const stored = new Set(ranOnce.flatMap(({ once, outcome }) => (outcome === 'succeeded' ? once : [])));
    for (const operation of [...this.#outputs.rows.values()]) {
      const mayBeLost = operation.once ? !stored.has(operation.once) : ahead;
      if (mayBeLost && !this.#operations.get(operation.id)) this.add(operation);
    }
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

  #keepOutput(operation: Operation): void {
    if (!operation.remember) return;
    const key = `${operation.namespace}/${operation.remember.key}`;
    this.#outputs.delete(key);
    this.#outputs.set(key, operation);
    const [oldest] = this.#outputs.rows.keys();
    if (oldest && this.#outputs.rows.size > limits.storeKeys) this.#outputs.delete(oldest);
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
