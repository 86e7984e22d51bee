// A host is ahead when it may know a later history than the store does, as after a restore or a failover that lost
// commits. Sending it the store's catalog could undo changes, so it gets none until an operator resyncs it.

import { TrueupError } from '@trueup/shared/errors';
import type { CatalogRef } from '@trueup/shared/protocol/catalog';
import type { Host, HostSummary } from '../model/host.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';

export interface InstalledCatalog {
  host: HostSummary;
  catalog: CatalogRef | undefined;
}

/** The hosts whose catalog this store never issued. That goes by its id: a lost history reuses version numbers. */
export async function foreignAmong<Item extends InstalledCatalog>(
  store: Reads<'hosts'>,
  installed: Item[],
): Promise<Item[]> {
  const unchecked = installed.filter(({ host, catalog }) => {
    if (!catalog || catalog.id === host.desired.id) return false;
    // The catalog of the last checkpoint was looked up then. If the host was ever ahead, it may have failed that test.
    const hasBeenAhead = host.ahead !== undefined || host.desired.resyncedAt !== undefined;
    return hasBeenAhead || catalog.id !== host.report?.agent.catalog?.id;
  });
  const issued = await store.hosts.issuedAmong(
    unchecked.map(({ host, catalog }) => ({ host: host.name, id: catalog?.id ?? '' })),
  );
  return unchecked.filter(({ host, catalog }) => !issued.has(`${host.name}/${catalog?.id}`));
}

/** Marks the hosts whose catalog this store never issued. They must have been loaded by a `HostEdit`. */
export async function markForeignAhead(tx: Tx<'hosts'>, installed: InstalledCatalog[]): Promise<void> {
  for (const { host, catalog } of await foreignAmong(tx, installed)) {
    if (host.ahead?.catalog?.id === catalog?.id) continue;
    // A message may have unknown fields of any size.
    const known = catalog && { version: catalog.version, id: catalog.id };
    host.ahead = { catalog: known, unknownHost: host.ahead?.unknownHost ?? false, resync: false };
    const message = `It holds catalog ${catalog?.version}, which this store never issued, and gets none until it is resynced.`;
    tx.events.push({ type: 'host.ahead', host: host.name, message });
  }
}

/** The host stays ahead until the reconciler has issued it a version above both the store's and its own. */
async function requestResync(
  tx: Tx<'hosts'>,
  names: string[],
  unknownHosts: boolean,
): Promise<{ resynced: string[]; unknown: string[] }> {
  const result = { resynced: [] as string[], unknown: [] as string[] };
  const accepted: { host: string; id: string; version: number }[] = [];
  await tx.hosts.editEach(names, (host, hosts) => {
    if (!host.ahead) return;
    if (host.ahead.unknownHost && !unknownHosts) return void result.unknown.push(host.name);
    host.ahead.resync = true;
    if (host.ahead.catalog)
      accepted.push({ host: host.name, id: host.ahead.catalog.id, version: host.ahead.catalog.version });
    if (host.ahead.unknownHost) hosts.markFleetChanged(host);
    else hosts.markDirty(host);
    result.resynced.push(host.name);
  });
  await tx.hosts.acceptCatalogs(accepted);
  return result;
}

export async function resyncHost(
  deps: CatchUpDeps & { store: StoreOf<'hosts'> },
  name: string,
  check: (host: Host) => void,
): Promise<{ resynced: string[] }> {
  const { resynced } = await deps.store.write(async (tx) => {
    const host = await tx.hosts.get(name);
    check(host);
    if (!host.ahead)
      throw new TrueupError('not-ahead', `${name} is not ahead of the store, so there is nothing to resync.`);
    return requestResync(tx, [name], true);
  });
  await caughtUp(deps, name);
  return { resynced };
}

export async function resyncAll(
  deps: CatchUpDeps & { store: StoreOf<'hosts' | 'settings'> },
): Promise<{ resynced: string[]; unknown: string[] }> {
  const result = await deps.store.write(async (tx) => {
    await tx.settings.set('restored', false);
    return requestResync(tx, await tx.hosts.names({ states: ['ahead'] }), false);
  });
  await caughtUp(deps);
  return result;
}
