import { canonicalJson, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Vault } from '../trust/vault.ts';
import { selectInChunks } from './chunks.ts';
import { upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

/** A value of the store that operators and `remember` write, per host and namespace. */
export interface HostValue {
  host: string;
  namespace: string;
  key: string;
  value: Json;
  sensitive: boolean;
  updatedAt: number;
}

export async function readValues(db: Database, vault: Vault, hosts: string[]): Promise<HostValue[]> {
  const rows = await selectInChunks(hosts, (some) =>
    db.selectFrom('host_values').selectAll().where('host', 'in', some).orderBy('key').execute(),
  );
  return rows.map(({ host, namespace, key, value, sealed, updated_at }) => ({
    host,
    namespace,
    key,
    value: JSON.parse(sealed ? vault.open(value) : value) as Json,
    sensitive: sealed === 1,
    updatedAt: updated_at,
  }));
}

export async function writeValue(
  tx: Transaction,
  vault: Vault,
  { host, namespace, key, value, sensitive }: Omit<HostValue, 'updatedAt'>,
): Promise<'written' | 'same' | 'full'> {
  const held = (await readValues(tx.db, vault, [host])).filter((each) => each.namespace === namespace);
  const before = held.find((each) => each.key === key);
  if (before?.sensitive === sensitive && canonicalJson(before.value) === canonicalJson(value)) return 'same';
  if (!before && held.length >= limits.storeKeys) return 'full';
  const text = JSON.stringify(value);
  const stored = { value: sensitive ? vault.seal(text) : text, sealed: Number(sensitive), updated_at: tx.now };
  await upsert(tx.db, 'host_values', ['host', 'namespace', 'key'], [{ host, namespace, key, ...stored }]);
  return 'written';
}
