import { selectInChunks } from './chunks.ts';
import { upsert } from './rows.ts';
import type { Write } from './write.ts';

// Retention first looks for what is needed, and deletes later. Whoever comes to need something in between, such as
// an upload whose file is already stored, claims it. Retention leaves alone what was claimed lately.

export const secretKey = (namespace: string, name: string, version: number): string =>
  `${namespace}/${name}/${version}`;

/** `keys` are digests, or those of `secretKey`. */
export async function claim(tx: Write, keys: string[]): Promise<void> {
  const rows = [...new Set(keys)].map((key) => ({ key, claimed_at: tx.now }));
  await upsert(tx.db, 'claims', ['key'], rows);
}

export async function unclaimed<Item>(tx: Write, items: Item[], keyOf: (item: Item) => string): Promise<Item[]> {
  const rows = await selectInChunks(items.map(keyOf), (some) =>
    tx.db.selectFrom('claims').select('key').where('key', 'in', some).execute(),
  );
  const claimed = new Set(rows.map(({ key }) => key));
  return items.filter((item) => !claimed.has(keyOf(item)));
}
