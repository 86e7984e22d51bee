import type { Vault } from '../trust/vault.ts';
import { claim, secretKey } from './claims.ts';
import type { Snapshot } from './namespaces.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

/** The newest version of each secret that hasn't been deleted. An apply pins these. */
async function currentSecretVersions(db: Database, namespace: string): Promise<Record<string, number>> {
  const rows = await db
    .selectFrom('secrets')
    .select(({ fn }) => ['name', fn.max('version').as('version')])
    .where('namespace', '=', namespace)
    .where('deleted', '=', 0)
    .groupBy('name')
    .execute();
  return Object.fromEntries(rows.map(({ name, version }) => [name, version]));
}

/** For a plan that is not stored yet, and whose secrets may be changed while the gate runs. */
export async function claimSecretVersions(tx: Transaction, namespace: string): Promise<Record<string, number>> {
  const versions = await currentSecretVersions(tx.db, namespace);
  await claim(
    tx,
    Object.entries(versions).map(([name, version]) => secretKey(namespace, name, version)),
  );
  return versions;
}

export async function secretValues(db: Database, vault: Vault, snapshot: Snapshot): Promise<Record<string, string>> {
  if (Object.keys(snapshot.secrets).length === 0) return {};
  const rows = await db.selectFrom('secrets').selectAll().where('namespace', '=', snapshot.namespace).execute();
  const pinned = rows.filter(({ name, version }) => snapshot.secrets[name] === version);
  return Object.fromEntries(pinned.map(({ name, value }) => [name, vault.open(value)]));
}
