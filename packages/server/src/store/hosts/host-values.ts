import { canonicalJson, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Vault } from '../../common/vault.ts';
import { selectInChunks } from '../chunks.ts';
import { deleteRows, upsert } from '../rows.ts';
import type { Database, Tables } from '../tables.ts';
import type { Write } from '../write.ts';

/** A value of the store that operators and `remember` write, per host and namespace. */
export interface HostValue {
  host: string;
  namespace: string;
  key: string;
  value: Json;
  sensitive: boolean;
  updatedAt: number;
}

function hostValueOf(vault: Vault, { value, sealed, updated_at, ...where }: Tables['host_values']): HostValue {
  const text = sealed ? vault.open(value) : value;
  return { ...where, value: JSON.parse(text) as Json, sensitive: sealed === 1, updatedAt: updated_at };
}

async function readValues(db: Database, vault: Vault, hosts: string[]): Promise<HostValue[]> {
  const rows = await selectInChunks(hosts, (some) =>
    db.selectFrom('host_values').selectAll().where('host', 'in', some).orderBy('key').execute(),
  );
  return rows.map((row) => hostValueOf(vault, row));
}

async function writeValue(
  tx: Write,
  vault: Vault,
  { host, namespace, key, value, sensitive }: Omit<HostValue, 'updatedAt'>,
): Promise<'written' | 'same' | 'full'> {
  const ofHost = tx.db.selectFrom('host_values').where('host', '=', host);
  const row = await ofHost
    .selectAll()
    .where((eb) => eb.and({ namespace, key }))
    .executeTakeFirst();
  const before = row && hostValueOf(vault, row);
  if (before?.sensitive === sensitive && canonicalJson(before.value) === canonicalJson(value)) return 'same';
  const text = JSON.stringify(value);
  const stored = { value: sensitive ? vault.seal(text) : text, sealed: Number(sensitive), updated_at: tx.now };
  const used = await ofHost
    .select(({ fn }) => [
      'namespace',
      fn.countAll<number>().as('keys'),
      fn.sum<number>(fn('octet_length', ['value'])).as('bytes'),
    ])
    .groupBy('namespace')
    .execute();
  const keys = used.find((each) => each.namespace === namespace)?.keys ?? 0;
  const growth = Buffer.byteLength(stored.value) - Buffer.byteLength(row?.value ?? '');
  const bytes = used.reduce((sum, each) => sum + Number(each.bytes), growth);
  if (bytes > limits.storeBytes || (!row && keys >= limits.storeKeys)) return 'full';
  await upsert(tx.db, 'host_values', ['host', 'namespace', 'key'], [{ host, namespace, key, ...stored }]);
  return 'written';
}

export const valueReads = (db: Database) => ({
  of: (vault: Vault, hosts: string[]) => readValues(db, vault, hosts),
});

export const valueWrites = (tx: Write) => ({
  set: (vault: Vault, value: Omit<HostValue, 'updatedAt'>) => writeValue(tx, vault, value),
  remove: ({ host, namespace, key }: Pick<HostValue, 'host' | 'namespace' | 'key'>): Promise<number> =>
    deleteRows(tx.db, 'host_values', [{ host, namespace, key }]),
});
