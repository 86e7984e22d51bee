import type { Splice, TextLines } from './text-lines.ts';

/** What one resource does to a file that it shares with others. Pure. */
export interface Edit {
  /** The positions of the lines that are its business, in rising order. It throws if the file makes no sense to it. */
  claimed(lines: TextLines): number[];
  /** Makes those lines as declared. It is not called for `state: absent`, which removes them. */
  enforce(lines: TextLines, claimed: number[]): Splice[];
}

/** A claimed line as it once stood, with the line above it. */
export type FormerLine = { text: string; index: number; above?: string };

export function formerLines(lines: TextLines, claimed: number[]): FormerLine[] {
  return claimed.map((index) => ({
    text: lines.textAt(index) ?? '',
    index,
    ...(index > 0 && { above: lines.textAt(index - 1) }),
  }));
}

export function sameTexts(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((text, index) => text === b[index]);
}

/** Leaves `text` in the place of one of the claimed lines, and removes the others. */
export function keepOne(lines: TextLines, claimed: number[], kept: number, text: string): Splice[] {
  const replaced = lines.textAt(kept) === text ? [] : [lines.splice(kept, 1, [text])];
  return [...replaced, ...lines.remove(claimed.filter((index) => index !== kept))];
}

/** Others may have edited the file since, so a line goes below its old neighbour rather than to its old number. */
function placeFor(lines: TextLines, { index, above }: FormerLine, earliest: number): number {
  if (above === undefined) return earliest;
  const below = lines.positionsOf(above).flatMap((at) => (at + 1 >= earliest ? [at + 1] : []));
  const nearest = below.sort((a, b) => Math.abs(a - index) - Math.abs(b - index))[0];
  return nearest ?? Math.max(earliest, Math.min(index, lines.length));
}

/** Makes the claimed lines what they once were. */
export function restore(lines: TextLines, claimed: number[], former: FormerLine[]): Splice[] {
  const texts = former.map((line) => line.text);
  if (sameTexts(lines.textsAt(claimed), texts)) return [];
  const runs: FormerLine[][] = [];
  for (const line of former) {
    if (runs.at(-1)?.at(-1)?.index === line.index - 1) runs.at(-1)?.push(line);
    else runs.push([line]);
  }
  const splices = lines.remove(claimed);
  let earliest = 0;
  for (const run of runs) {
    const at = run[0] ? placeFor(lines, run[0], earliest) : earliest;
    const added = run.map((line) => line.text);
    splices.push(lines.splice(at, 0, added));
    earliest = at + run.length;
  }
  return splices;
}

export function formatSplice({ at, removed, added }: Splice): string {
  const range = (count: number): string => `${count === 0 ? at : at + 1},${count}`;
  const header = `@@ -${range(removed.length)} +${range(added.length)} @@`;
  return [header, ...removed.map((text) => `-${text}`), ...added.map((text) => `+${text}`)].join('\n');
}
