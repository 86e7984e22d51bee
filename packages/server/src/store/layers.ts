import type { LayerEntry, ViewedHost } from '@trueup/language/compile/compiler';
import { sha256 } from '@trueup/shared/digest';
import { chunks, selectInChunks } from './chunks.ts';
import { ticketOf } from './counters.ts';
import { insertNew, upsert } from './rows.ts';
import type { Database, Tables } from './tables.ts';
import type { Write } from './write.ts';

/** One host in one layer of a view (see model/staging.ts). */
export type LayerRow = Pick<Tables['fleet_layers'], 'host' | 'digest' | 'record'>;

export interface LayerRef {
  namespace: string;
  layer: string;
}

/** Null says that the host is not in the namespace. */
export function layerRow(host: string, entry: ViewedHost | null): LayerRow {
  const record = JSON.stringify(entry && { name: entry.name, labels: entry.labels, facts: entry.facts });
  return { host, digest: entry ? sha256(record) : '', record };
}

export const entryOf = ({ host, record }: LayerRow): LayerEntry => [host, JSON.parse(record) as ViewedHost | null];

const rowsOf = (db: Database, { namespace, layer }: LayerRef) =>
  db.selectFrom('fleet_layers').where('namespace', '=', namespace).where('layer', '=', layer);

export const layerReads = (db: Database) => ({
  /** By host, of all entries or of some. That of a null entry is empty. */
  async digests(layer: LayerRef, hosts?: string[]): Promise<Map<string, string>> {
    const all = rowsOf(db, layer).select(['host', 'digest']);
    const rows = await (hosts
      ? selectInChunks(hosts, (some) => all.where('host', 'in', some).execute())
      : all.execute());
    return new Map(rows.map(({ host, digest }) => [host, digest]));
  },

  rows(layer: LayerRef, hosts: string[]): Promise<LayerRow[]> {
    const all = rowsOf(db, layer).select(['host', 'digest', 'record']);
    return selectInChunks(hosts, (some) => all.where('host', 'in', some).execute());
  },
});

export const layerWrites = (tx: Write) => ({
  /** One that no earlier write had. */
  nextVersion: (): Promise<number> => ticketOf(tx),

  put(layer: LayerRef, rows: LayerRow[]): Promise<void> {
    const whole = rows.map((row) => ({ ...layer, ...row }));
    return upsert(tx.db, 'fleet_layers', ['namespace', 'layer', 'host'], whole);
  },

  /** A host that the layer has already keeps its entry. */
  add(layer: LayerRef, rows: LayerRow[]): Promise<void> {
    const whole = rows.map((row) => ({ ...layer, ...row }));
    return insertNew(tx.db, 'fleet_layers', whole);
  },

  /** Without `hosts`, the whole layer. */
  async remove({ namespace, layer }: LayerRef, hosts?: string[]): Promise<void> {
    const rows = tx.db.deleteFrom('fleet_layers').where('namespace', '=', namespace).where('layer', '=', layer);
    if (!hosts) await rows.execute();
    for (const some of chunks(hosts ?? [])) await rows.where('host', 'in', some).execute();
  },
});
