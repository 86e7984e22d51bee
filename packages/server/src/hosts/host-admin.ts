// What operators do to a host: label, pause, resume, retry and remove it. Each checks the request and edits the host in
// one transaction, and then waits for the reconciler, so that its reply shows the effect. The other files of this folder
// answer what operators ask about hosts, as far as their token reaches (shared-host.ts).

import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Hold } from '@trueup/shared/protocol/catalog';
import { digestsOf, reissue } from '../catalogs/issue.ts';
import { type Host, placementOf } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import type { Sites } from '../reconcile/sites.ts';
import type { HostEdit } from '../store/hosts/host-edit.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { limitedTo, mayChangeHold, requireWholeHost, sharedHostRefusal } from './shared-host.ts';

type Repositories = 'hosts' | 'namespaces' | 'rollouts' | 'operations';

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
  return sha256(canonicalJson([enrolment, labels, desired.holds])).slice(0, 16);
}

async function editHost(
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
function requireCatalogs({ name, ahead }: Host): void {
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

async function namespacesWith(
  sites: Pick<Sites, 'indexes'>,
  host: Host,
  resource: string,
  scope: string[] | undefined,
): Promise<string[]> {
  const policies = [...(await sites.indexes(digestsOf(host.desired))).values()].map(({ policy }) => policy);
  const owners = policies.filter(({ resources }) => resources.some(({ id }) => id === resource));
  const namespaces = [...new Set(owners.map(({ namespace }) => namespace))];
  if (namespaces.some((each) => scope?.includes(each) ?? true)) return namespaces;
  throw new TrueupError(
    'not-found',
    `${host.name} has no resource "${resource}". See "trueup hosts show ${host.name}".`,
  );
}

const askAnother = 'Ask for it with a token that is not limited.';

export async function pauseHost(
  deps: HostAdminDeps & { sites: Pick<Sites, 'indexes'> },
  request: HostRequest,
  wish: Hold,
): Promise<Host> {
  const { resource } = wish;
  const seen = await deps.store.hosts.get(request.name);
  request.check(seen);
  const namespaces =
    resource === undefined ? undefined : await namespacesWith(deps.sites, seen, resource, request.scope);
  const hold = { ...wish, namespaces };
  return editHost(deps, request, (host) => {
    requireCatalogs(host);
    if (!mayChangeHold(host, hold, request.scope)) {
      throw sharedHostRefusal(host, namespaces ? askAnother : 'Hold one of your resources with --resource.');
    }
    host.desired.holds = [...host.desired.holds.filter((each) => each.resource !== resource), hold];
    reissue(host, deps.clock.id());
  });
}

export function resumeHost(deps: HostAdminDeps, request: HostRequest, resource: string | undefined): Promise<Host> {
  return editHost(deps, request, (host) => {
    const concerned = (hold: Hold): boolean => resource === undefined || hold.resource === resource;
    const { desired, report } = limitedTo(host, request.scope);
    const ending = desired.holds.filter(concerned);
    if (!ending.every((hold) => mayChangeHold(host, hold, request.scope))) throw sharedHostRefusal(host, askAnother);
    if (ending.length > 0) {
      host.desired.holds = host.desired.holds.filter((hold) => !ending.includes(hold));
      reissue(host, deps.clock.id());
    } else if (report?.agent.holds.some(concerned)) {
      throw new TrueupError(
        'held-on-host',
        `That hold was set on ${host.name} itself. Run "trueup-agent resume" there.`,
      );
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
    await tx.hosts.remove(host);
    await tx.rollouts.leave(undefined, [name]);
    tx.events.push({ type: 'host.removed', host: name, message: 'Removed.' });
    tx.hint({ type: 'connections', hosts: [name] });
  });
}
