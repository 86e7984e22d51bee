// A namespace is one team's site, history and secrets. Hosts belong to the fleet: `default` reaches all of them, and
// any other namespace only those that an admin granted to it, by labels or by name. Changing the grants marks the hosts
// that were gained or lost, so that their catalogs are decided again.

import type { GrantRequest, NamespaceEntry } from '@trueup/shared/api/namespaces';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Precondition } from '../common/refusal.ts';
import { matchesHostPattern } from '../model/name-pattern.ts';
import { defaultNamespace, type Grant, reaches } from '../model/reach.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import { namespaceTag, saveGeneration } from '../rollouts/record-change.ts';
import { type Namespace, newNamespace } from '../store/namespaces.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';

type GrantRepositories = 'namespaces' | 'rollouts' | 'hosts';

export type NamespaceDeps = CatchUpDeps & { store: StoreOf<GrantRepositories> };

const idOf = (grant: Grant): string => sha256(canonicalJson(grant)).slice(0, 8);

function grantFrom({ labels = {}, name }: GrantRequest): Grant {
  if (name !== undefined) matchesHostPattern(name, '');
  else if (Object.keys(labels).length === 0) {
    throw new TrueupError('invalid-request', 'A grant needs labels or a name. To give every host, name "*".');
  }
  return { labels, name };
}

export async function describeNamespace(
  store: Reads<'hosts'>,
  { name, revision, grants }: Namespace,
): Promise<NamespaceEntry> {
  const hosts = await store.hosts.count({ namespaces: [name] });
  return { name, revision, hosts, grants: grants.map((grant) => ({ id: idOf(grant), ...grant })) };
}

/** The new generation outdates plans, and any compile that is under way with the old grants. */
async function setGrants(tx: Tx<GrantRepositories>, before: Namespace, grants: Grant[]): Promise<void> {
  const after = { ...before, grants: [...new Map(grants.map((grant) => [idOf(grant), grant])).values()] };
  if (after.grants.length > limits.grants) {
    throw new TrueupError('too-many', `A namespace can have ${limits.grants} grants at most. Grant by label.`);
  }
  await saveGeneration(tx, after);
  const lost: string[] = [];
  await tx.hosts.editEach(await tx.hosts.names(), (host, hosts) => {
    const reached = reaches(after, host);
    if (reached === reaches(before, host)) return;
    hosts.markFleetChanged(host);
    if (!reached) lost.push(host.name);
  });
  await tx.rollouts.leave(after.name, lost);
}

export async function createNamespace(deps: NamespaceDeps, name: string, grants: GrantRequest[]): Promise<Namespace> {
  await deps.store.write(async (tx) => {
    const namespaces = await tx.namespaces.list();
    if (namespaces.some((each) => each.name === name)) {
      throw new TrueupError('name-taken', `There is a namespace "${name}" already.`);
    }
    if (namespaces.length >= limits.namespaces) {
      throw new TrueupError('too-many', `There can be ${limits.namespaces} namespaces at most.`);
    }
    await setGrants(tx, newNamespace(name, []), grants.map(grantFrom));
  });
  await caughtUp(deps);
  return deps.store.namespaces.get(name);
}

async function changeGrants(
  deps: NamespaceDeps,
  name: string,
  precondition: Precondition,
  change: (grants: Grant[]) => Grant[],
): Promise<Namespace> {
  if (name === defaultNamespace) {
    throw new TrueupError('invalid-request', `"${defaultNamespace}" reaches every host, and takes no grants.`);
  }
  await deps.store.write(async (tx) => {
    const namespace = await tx.namespaces.get(name);
    precondition(namespaceTag(namespace));
    await setGrants(tx, namespace, change(namespace.grants));
  });
  await caughtUp(deps);
  return deps.store.namespaces.get(name);
}

export function addGrant(
  deps: NamespaceDeps,
  name: string,
  grant: GrantRequest,
  precondition: Precondition,
): Promise<Namespace> {
  return changeGrants(deps, name, precondition, (grants) => [...grants, grantFrom(grant)]);
}

export function removeGrant(
  deps: NamespaceDeps,
  name: string,
  id: string,
  precondition: Precondition,
): Promise<Namespace> {
  return changeGrants(deps, name, precondition, (grants) => {
    const left = grants.filter((grant) => idOf(grant) !== id);
    if (left.length < grants.length) return left;
    throw new TrueupError('not-found', `"${name}" has no grant "${id}". See "trueup namespace list".`);
  });
}
