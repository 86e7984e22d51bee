import { limits } from '@trueup/shared/limits';

/** Splits a list so that no statement passes either database's limit on parameters. */
export function* chunks<Item>(items: readonly Item[], size: number = limits.hostsPerBatch): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

const smallChunk = 16;

/**
 * Each length gives another statement, which the database must parse and keep. So above a few items, the lengths
 * are powers of two.
 */
export function* statementChunks<Item>(items: readonly Item[]): Generator<Item[]> {
  for (let start = 0; start < items.length; ) {
    const left = Math.min(items.length - start, limits.hostsPerBatch);
    const size = left <= smallChunk ? left : 2 ** Math.floor(Math.log2(left));
    yield items.slice(start, start + size);
    start += size;
  }
}

export async function selectInChunks<Key, Row>(
  keys: readonly Key[],
  select: (keys: Key[]) => Promise<Row[]>,
): Promise<Row[]> {
  const rows: Row[][] = [];
  for (const chunk of statementChunks(keys)) rows.push(await select(chunk));
  return rows.flat();
}
