// Removing many hosts takes two requests, so that an operator can be asked in between. The first lists the hosts. The
// second names each with its enrolment, and so never removes a machine that the operator has not seen.

import type { RemovableHost, Removal, RemovalChoice, RemovalRequest } from '@trueup/shared/api/host-lifecycle';
import { parseDuration } from '@trueup/shared/duration';
import { TrueupError } from '@trueup/shared/errors';
import { absenceOf, type Span } from '../model/absence.ts';
import type { HostHead } from '../model/host.ts';
import { timestamp } from '../model/timestamp.ts';
import { chunks } from '../store/chunks.ts';
import { noSuchHost } from '../store/hosts/host-edit.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { canDecommission, orderFor } from './decommission.ts';
import { type RemovalRepositories, removeHosts } from './removal.ts';
import type { Uptime } from './uptime.ts';

function entryOf(host: HostHead): RemovableHost {
  const { name, enrolment, server, since, labels, agentVersion } = host;
  const connection = { connected: server !== null, since: since === undefined ? undefined : timestamp(since) };
  return { name, enrolment, ...connection, labels, agentVersion, canDecommission: canDecommission(host) };
}

const fitsAbsence = (host: HostHead, offlineFor: string | undefined, uptime: Span[]): boolean =>
  offlineFor === undefined || (host.server === null && absenceOf(host, uptime) >= parseDuration(offlineFor));

export async function previewRemoval(
  { store, uptime }: { store: Reads<'hosts'>; uptime: Pick<Uptime, 'spans'> },
  { hosts: named, label: labels = [], offlineFor }: RemovalChoice,
): Promise<RemovableHost[]> {
  if (!named && labels.length === 0 && offlineFor === undefined)
    throw new TrueupError('invalid-request', 'Say which hosts to remove, with hosts, label or offlineFor.');
  const isFiltered = labels.length > 0 || offlineFor !== undefined;
  const connected = offlineFor === undefined ? undefined : false;
  const fitting = isFiltered ? new Set(await store.hosts.names({ labels, connected })) : undefined;
  const spans = await uptime.spans();
  const found: RemovableHost[] = [];
  for (const names of chunks(named ? [...new Set(named)].sort() : [...(fitting ?? [])])) {
    const hosts = await store.hosts.heads(names);
    for (const name of names) {
      const host = hosts.get(name);
      if (!host && named) throw noSuchHost(name);
      if (!host || fitting?.has(name) === false) continue;
      if (fitsAbsence(host, offlineFor, spans)) found.push(entryOf(host));
    }
  }
  return found;
}

export async function removeMany(
  { store, uptime }: { store: StoreOf<RemovalRepositories | 'decommissions'>; uptime: Pick<Uptime, 'spans'> },
  { hosts: shown, offlineFor, decommission }: RemovalRequest,
  by: { actor: string; tokenId: string; address: string },
): Promise<Removal> {
  const spans = await uptime.spans();
  return store.write(async (tx) => {
    const stored = await tx.hosts.heads(shown.map(({ name }) => name));
    const leaving = new Map<string, HostHead>();
    const skipped: Removal['skipped'] = [];
    for (const { name, enrolment } of shown) {
      const host = stored.get(name);
      if (!host) skipped.push({ name, reason: 'It has been removed or renamed.' });
      else if (host.enrolment !== enrolment) skipped.push({ name, reason: 'Another machine has its name now.' });
      else if (!fitsAbsence(host, offlineFor, spans)) skipped.push({ name, reason: 'It has come back.' });
      else leaving.set(name, host);
    }
    const hosts = [...leaving.values()];
    const orders = decommission ? hosts.map((host) => orderFor(host, by.actor, tx.now)) : [];
    await tx.decommissions.add(orders);
    const cause = decommission
      ? { message: 'Removed, and told to decommission.', data: { decommission } }
      : { message: 'Removed.' };
    await removeHosts(tx, hosts, { ...cause, by });
    return {
      removed: [...leaving.keys()],
      skipped,
      unable: orders.flatMap(({ host, isAble }) => (isAble ? [] : host)),
    };
  });
}
