import { addTo } from '@trueup/shared/group-by';

interface Indexed {
  readonly text: string;
  /** Kept up to date by the line's owner. Negative once it is removed. */
  readonly at: number;
}

export function trigramsOf(text: string): string[] {
  const trigrams: string[] = [];
  for (let at = 0; at + 3 <= text.length; at++) trigrams.push(text.slice(at, at + 3));
  return trigrams;
}

/** Finds lines by keys that are made from their text. */
export class LineIndex {
  readonly #byKey = new Map<string, Indexed[]>();

  constructor(
    lines: readonly Indexed[],
    private readonly keysOf: (text: string) => string[],
  ) {
    this.add(lines);
  }

  add(lines: readonly Indexed[]): void {
    for (const line of lines) {
      for (const key of this.keysOf(line.text)) addTo(this.#byKey, key, line);
    }
  }

  /** The positions, in rising order, of the lines with the rarest of these keys. Undefined if no key is given. */
  candidates(keys: readonly string[]): number[] | undefined {
    let fewest: Indexed[] | undefined;
    for (const key of keys) {
      const lines = this.#byKey.get(key) ?? [];
      if (!fewest || lines.length < fewest.length) fewest = lines;
    }
    return fewest
      ?.map(({ at }) => at)
      .filter((at) => at >= 0)
      .sort((a, b) => a - b);
  }
}
