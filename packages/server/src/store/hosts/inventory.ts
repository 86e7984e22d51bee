import type { JsonObject } from '@trueup/shared/json';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import type { HostHead } from '../../model/host.ts';
import { selectInChunks } from '../chunks.ts';
import { oneOf, upsert } from '../rows.ts';
import type { Database, Tables } from '../tables.ts';
import type { Write } from '../write.ts';
import { decodeHost, selectHosts } from './host-rows.ts';

/** What hosts say about their machines, each as one document. A host that has not sent one is left out. */
export const inventoryReads = (db: Database) => ({
  async facts(hosts: string[]): Promise<Map<string, JsonObject>> {
    const rows = await selectInChunks(hosts, (some) =>
      db.selectFrom('host_facts').selectAll().where('host', 'in', some).execute(),
    );
    return new Map(rows.map(({ host, facts }) => [host, JSON.parse(facts) as JsonObject]));
  },

  /** A batch of hosts, each with the facts that it had at the same moment. */
  async hostsWithFacts(names: string[]): Promise<{ host: HostHead; facts: JsonObject }[]> {
    return (await selectHosts(db, 'headAndFacts', oneOf('host', names))).flatMap((row) =>
      row.facts ? { host: decodeHost(row).host, facts: JSON.parse(row.facts) as JsonObject } : [],
    );
  },

  /** Versions by the package's name. */
  async packages(hosts: string[]): Promise<Map<string, Record<string, string>>> {
    const rows = await selectInChunks(hosts, (some) =>
      db.selectFrom('host_packages').selectAll().where('host', 'in', some).execute(),
    );
    return new Map(rows.map(({ host, packages }) => [host, JSON.parse(packages) as Record<string, string>]));
  },

  async updates(host: string): Promise<UpdatesReport | undefined> {
    const row = await db.selectFrom('host_updates').select('record').where('host', '=', host).executeTakeFirst();
    return row && (JSON.parse(row.record) as UpdatesReport);
  },
});

export const inventoryWrites = ({ db }: Write) => ({
  setFacts: (rows: Tables['host_facts'][]): Promise<void> => upsert(db, 'host_facts', ['host'], rows),
  setPackages: (rows: Tables['host_packages'][]): Promise<void> => upsert(db, 'host_packages', ['host'], rows),
  setUpdates: (rows: Tables['host_updates'][]): Promise<void> => upsert(db, 'host_updates', ['host'], rows),
});
