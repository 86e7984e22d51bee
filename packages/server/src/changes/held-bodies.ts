import type { PolicyIndex } from '@trueup/language/settle/policy-index';

/** Counts the rendered policies that a gate holds for hosts that have yet to answer. One that hosts share counts once. */
export class HeldBodies {
  readonly #holders = new Map<string, number>();
  #bytes = 0;
  #onRelease: (() => void) | undefined;

  constructor(private readonly maxBytes: number) {}

  /** Only one caller may wait at a time. */
  async untilRoom(): Promise<void> {
    while (this.#bytes > this.maxBytes) await new Promise<void>((resolve) => (this.#onRelease = resolve));
  }

  /** Returns the function that releases them. */
  hold(bodies: Pick<PolicyIndex, 'digest' | 'parsedBytes'>[]): () => void {
    const count = (change: 1 | -1): void => {
      for (const { digest, parsedBytes } of bodies) {
        const before = this.#holders.get(digest) ?? 0;
        const after = before + change;
        if (before === 0 || after === 0) this.#bytes += change * parsedBytes;
        if (after > 0) this.#holders.set(digest, after);
        else this.#holders.delete(digest);
      }
    };
    count(1);
    return () => {
      count(-1);
      this.#onRelease?.();
    };
  }
}
