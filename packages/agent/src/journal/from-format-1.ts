import { firstLevel } from '@trueup/shared/level';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import type { Rows } from './journal-format.ts';

/** Format 1 kept notifications by resource id alone. `engine/format-1.ts` gives them their namespaces. */
export function fromFormat1(rows: Rows): void {
  const table = (name: string): Map<string, unknown> => rows.get(name) ?? new Map();
  const owed = [...table('owed').keys()].map((id) => [id, { restarts: table('restarts').has(id) }] as const);
  rows.set('unscopedOwed', new Map(owed));
  rows.delete('owed');
  rows.delete('restarts');
  rows.set('numbers', table('numbers').set('unscoped', 1));

  const interrupted = [...table('once')].filter(([, state]) => state === 'unknown' || state === 'inherited');
  rows.set('interruptions', new Map(interrupted.map(([name]) => [name, name.slice(0, 32)])));

  // An agent of format 1 stored a newer server's catalog whole, but never fetched the manifests that it names.
  for (const [name, catalog] of table('catalogs'))
    table('catalogs').set(name, { ...(catalog as Catalog), manifests: undefined });

  const held = (table('catalogs').get('held') as Catalog | undefined)?.policies ?? [];
  rows.set('levels', new Map(held.map(({ digest }) => [digest, firstLevel])));
}
