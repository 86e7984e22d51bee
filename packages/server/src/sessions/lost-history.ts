import { TrueupError } from '@trueup/shared/errors';
import type { CatalogRef } from '@trueup/shared/protocol/catalog';
import type { Core } from '../core.ts';
import type { Host, HostSummary } from '../model/host.ts';
import { caughtUp } from '../reconcile/reconcile.ts';
import { pauseAfterRestore } from '../rollouts/control-rollout.ts';
import type { Reads, Transaction } from '../store/store.ts';

export interface HeldCatalog {
  host: HostSummary;
  held: CatalogRef | undefined;
}

/** Those that hold a catalog which this store never issued. Version numbers say nothing about that. */
export async function foreignAmong<Claim extends HeldCatalog>(
  store: Reads<'hosts'>,
  claims: Claim[],
): Promise<Claim[]> {
  const doubtful = claims.filter(({ host, held }) => {
    if (!held || held.id === host.desired.id) return false;
    // What an accepted checkpoint named was looked up then. If it was foreign, a resync may have accepted another one.
    const hasBeenAhead = host.ahead !== undefined || host.desired.resyncedAt !== undefined;
    return hasBeenAhead || held.id !== host.report?.agent.catalog?.id;
  });
  const issued = await store.hosts.issuedAmong(
    doubtful.map(({ host, held }) => ({ host: host.name, id: held?.id ?? '' })),
  );
  return doubtful.filter(({ host, held }) => !issued.has(`${host.name}/${held?.id}`));
}

/** The hosts must be those of a `HostEdit`. */
export async function markForeignAhead(tx: Transaction, claims: HeldCatalog[]): Promise<void> {
  for (const { host, held } of await foreignAmong(tx, claims)) {
    if (host.ahead?.held?.id === held?.id) continue;
    // A message may have unknown fields of any size.
    const known = held && { version: held.version, id: held.id };
    host.ahead = { held: known, stranger: host.ahead?.stranger ?? false, resync: false };
    const message = `It holds catalog ${held?.version}, which this store never issued, and gets none until it is resynced.`;
    tx.events.push({ type: 'host.ahead', host: host.name, message });
  }
}

/** Whatever happened after the backup is lost, so nothing goes to any host until an operator says so. */
export async function markRestored(tx: Transaction): Promise<{ hosts: number; pausedRollouts: string[] }> {
  await tx.settings.set('restored', true);
  const names = await tx.hosts.names();
  await tx.hosts.editEach(names, (host) => {
    host.ahead = { stranger: false, ...host.ahead, resync: false };
  });
  const running = await tx.rollouts.inState('running');
  for (const rollout of running) await pauseAfterRestore(tx, rollout);
  tx.events.push({ type: 'store.restored', message: 'The store was restored from a backup.' });
  return { hosts: names.length, pausedRollouts: running.map(({ namespace }) => namespace) };
}

/** The reconciler then issues a version above both the store's and the host's, and only with that is it let go. */
async function requestResync(
  tx: Transaction,
  names: string[],
  strangers: boolean,
): Promise<{ resynced: string[]; unknown: string[] }> {
  const result = { resynced: [] as string[], unknown: [] as string[] };
  const accepted: { host: string; id: string; version: number }[] = [];
  await tx.hosts.editEach(names, (host, hosts) => {
    if (!host.ahead) return;
    if (host.ahead.stranger && !strangers) return void result.unknown.push(host.name);
    host.ahead.resync = true;
    if (host.ahead.held) accepted.push({ host: host.name, id: host.ahead.held.id, version: host.ahead.held.version });
    if (host.ahead.stranger) hosts.markFleetChanged(host);
    else hosts.markDirty(host);
    result.resynced.push(host.name);
  });
  await tx.hosts.acceptCatalogs(accepted);
  return result;
}

export async function resyncHost(
  core: Core,
  name: string,
  check: (host: Host) => void,
): Promise<{ resynced: string[] }> {
  const { resynced } = await core.store.write(async (tx) => {
    const host = await tx.hosts.get(name);
    check(host);
    if (!host.ahead)
      throw new TrueupError('not-ahead', `${name} is not ahead of the store, so there is nothing to resync.`);
    return requestResync(tx, [name], true);
  });
  await caughtUp(core, name);
  return { resynced };
}

export async function resyncAll(core: Core): Promise<{ resynced: string[]; unknown: string[] }> {
  const result = await core.store.write(async (tx) => {
    await tx.settings.set('restored', false);
    return requestResync(tx, await tx.hosts.names({ states: ['ahead'] }), false);
  });
  await caughtUp(core);
  return result;
}
