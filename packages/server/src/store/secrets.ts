import type { Vault } from '../trust/vault.ts';
import type { Snapshot } from './namespaces.ts';
import type { Database } from './tables.ts';

/** The newest version of each secret that hasn't been deleted. An apply pins these. */
export async function currentSecretVersions(db: Database, namespace: string): Promise<Record<string, number>> {
  const rows = await db
    .selectFrom('secrets')
    .select(({ fn }) => ['name', fn.max('version').as('version')])
    .where('namespace', '=', namespace)
    .where('deleted', '=', 0)
    .groupBy('name')
    .execute();
  return Object.fromEntries(rows.map(({ name, version }) => [name, version]));
}

export async function secretValues(db: Database, vault: Vault, snapshot: Snapshot): Promise<Record<string, string>> {
  if (Object.keys(snapshot.secrets).length === 0) return {};
  const rows = await db.selectFrom('secrets').selectAll().where('namespace', '=', snapshot.namespace).execute();
  const pinned = rows.filter(({ name, version }) => snapshot.secrets[name] === version);
  return Object.fromEntries(pinned.map(({ name, value }) => [name, vault.open(value)]));
}
