// What operators do to a host: label, retry and remove it, and pause and resume it (holds.ts). Each checks the request
// and edits the host in one transaction, and then waits for the reconciler, so that its reply shows the effect. The other
// files of this folder answer what operators ask about hosts, as far as their token reaches (shared-host.ts).

import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { reissue } from '../catalogs/issue.ts';
import { holdsInCatalog } from '../model/holds.ts';
import { type Host, placementOf } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { removeHosts } from './removal.ts';
import { askAnother, requireWholeHost } from './shared-host.ts';

type Repositories = 'hosts' | 'namespaces' | 'rollouts' | 'operations' | 'audit';

export type HostAdminDeps = CatchUpDeps & { store: StoreOf<Repositories> };

/** The host that an operator means, and a check of it that is made in the same step as the write. */
export interface HostRequest {
  name: string;
  /** The namespaces that the operator is limited to. */
  scope?: string[];
  check(host: Host): void;
}

/** Covers what operators set, so that a host's own reports never fail an `If-Match`. */
export function hostTag({ enrolment, labels, desired }: Host): string {
  return sha256(canonicalJson([enrolment, labels, holdsInCatalog(desired)])).slice(0, 16);
}

export async function editHost(
  deps: HostAdminDeps,
  { name, check }: HostRequest,
  edit: (host: Host, hosts: HostEdit, tx: Tx<Repositories>) => void | Promise<void>,
): Promise<Host> {
  await deps.store.write((tx) =>
    tx.hosts.edit([name], (hosts) => {
      check(hosts.get(name));
      return edit(hosts.get(name), hosts, tx);
    }),
  );
  await caughtUp(deps, name);
  return deps.store.hosts.get(name);
}

/** Holds and retries travel in the catalog. */
export function requireCatalogs({ name, ahead }: Host): void {
  if (ahead)
    throw new TrueupError('host-ahead', `${name} is ahead, and takes nothing from this server until it is resynced.`);
}

export function labelHost(
  deps: HostAdminDeps,
  request: HostRequest,
  changes: Record<string, string | null>,
): Promise<Host> {
  return editHost(deps, request, async (host, hosts, tx) => {
    const merged = [...new Map([...Object.entries(host.labels), ...Object.entries(changes)])];
    const labels = merged.filter((entry): entry is [string, string] => entry[1] !== null);
    if (labels.length > limits.labels)
      throw new TrueupError('invalid-request', `A host can have ${limits.labels} labels at most.`);
    if (canonicalJson(Object.fromEntries(labels)) === canonicalJson(host.labels)) return;
    host.labels = Object.fromEntries(labels);
    hosts.markFleetChanged(host);
    for (const namespace of await tx.namespaces.list()) {
      if (placementOf(host, namespace.name) && !reaches(namespace, host))
        await tx.rollouts.leave(namespace.name, [host.name]);
    }
  });
}

export function retryHost(deps: HostAdminDeps, request: HostRequest): Promise<Host> {
  return editHost(deps, request, async (host, hosts, tx) => {
    requireCatalogs(host);
    requireWholeHost(host, request.scope, askAnother);
    await tx.operations.forgetInterrupted(host.name);
    reissue(host, deps.clock.id());
    host.desired.retryAt = host.desired.version;
    // An agent that reports no such list gets none, and takes the retry for whatever was interrupted.
    host.desired.retried = host.report ? host.report.agent.interrupted : [];
    hosts.markDirty(host);
  });
}

export async function removeHost(deps: HostAdminDeps, { name, check }: HostRequest): Promise<void> {
  await deps.store.write(async (tx) => {
    const host = await tx.hosts.get(name);
    check(host);
    await removeHosts(tx, [host], { message: 'Removed.' });
  });
}
