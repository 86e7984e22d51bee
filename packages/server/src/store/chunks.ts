import { limits } from '@trueup/shared/limits';

/** Splits a list so that no statement passes either database's limit on parameters. */
export function* chunks<Item>(items: readonly Item[], size: number = limits.hostsPerBatch): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

export async function selectInChunks<Key, Row>(
  keys: readonly Key[],
  select: (keys: Key[]) => Promise<Row[]>,
): Promise<Row[]> {
  const rows: Row[][] = [];
  for (const chunk of chunks(keys)) rows.push(await select(chunk));
  return rows.flat();
}
