import type { Host } from '../model/host.ts';
import { blockedOf } from '../model/host-view.ts';
import { chunks } from './chunks.ts';
import { dropUnusedConditions } from './conditions.ts';
import { insertNew } from './rows.ts';
import type { Transaction } from './store.ts';

/** Makes the index of blocked work say what these hosts' records say. */
export async function indexBlocked(tx: Transaction, hosts: Host[]): Promise<void> {
  if (hosts.length === 0) return;
  for (const names of chunks(hosts.map(({ name }) => name))) {
    await tx.db.deleteFrom('blocked').where('host', 'in', names).execute();
  }
  const rows = hosts.flatMap(blockedOf).map(({ token = null, ...entry }) => ({
    namespace: entry.namespace,
    policy: entry.policy,
    host: entry.host,
    token,
    record: JSON.stringify(entry),
  }));
  await insertNew(tx.db, 'blocked', rows);
  await dropUnusedConditions(tx);
}
