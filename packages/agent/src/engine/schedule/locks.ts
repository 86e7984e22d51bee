import type { Step } from '../plan/step.ts';

/**
 * The back ends that running batches use. Steps with one id take turns too: the same resource in two policies, or in
 * an old and a new catalog. A batch is indexed only once another asks, so that a lone policy pays nothing.
 */
export class Locks {
  readonly #unindexed = new Set<Step[]>();
  readonly #ids = new Set<string>();
  readonly #backEnds = new Set<string | undefined>();

  take(batch: Step[]): void {
    this.#unindexed.add(batch);
  }

  release(batch: Step[]): void {
    if (this.#unindexed.delete(batch)) return;
    for (const { id, lock } of batch) {
      this.#ids.delete(id);
      this.#backEnds.delete(lock);
    }
  }

  keepsOut(step: Step): boolean {
    if (this.#unindexed.size > 0) this.#index();
    if (this.#ids.size === 0) return false;
    return this.#ids.has(step.id) || (step.lock !== undefined && this.#backEnds.has(step.lock));
  }

  #index(): void {
    for (const { id, lock } of [...this.#unindexed].flat()) {
      this.#ids.add(id);
      this.#backEnds.add(lock);
    }
    this.#unindexed.clear();
  }
}
