import type { GrantRequest, NamespaceEntry } from '@trueup/shared/api/namespaces';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Core } from '../core.ts';
import { matchesHostPattern } from '../model/name-pattern.ts';
import { defaultNamespace, reaches } from '../model/reach.ts';
import { caughtUp } from '../reconcile/reconcile.ts';
import type { Precondition } from '../refusal.ts';
import { latestChange, namespaceTag, saveGeneration } from '../rollouts/changes.ts';
import { isOpen } from '../rollouts/rollout.ts';
import { chunks } from '../store/chunks.ts';
import { HostEdit } from '../store/host-edit.ts';
import { hasMark, hostNames, marks } from '../store/hosts.ts';
import { type Grant, listNamespaces, type Namespace, newNamespace, readNamespace } from '../store/namespaces.ts';
import { writeRollout } from '../store/rollouts.ts';
import type { Transaction } from '../store/store.ts';
import type { Database } from '../store/tables.ts';

const idOf = (grant: Grant): string => sha256(canonicalJson(grant)).slice(0, 8);

function grantFrom({ labels = {}, name }: GrantRequest): Grant {
  if (name !== undefined) matchesHostPattern(name, '');
  else if (Object.keys(labels).length === 0) {
    throw new TrueupError('invalid-request', 'A grant needs labels or a name. To give every host, name "*".');
  }
  return { labels, name };
}

export async function describeNamespace(db: Database, { name, revision, grants }: Namespace): Promise<NamespaceEntry> {
  const { hosts } = await db
    .selectFrom('hosts')
    .select(({ fn }) => fn.countAll<number>().as('hosts'))
    .where(hasMark(marks.namespace(name)))
    .executeTakeFirstOrThrow();
  return { name, revision, hosts, grants: grants.map((grant) => ({ id: idOf(grant), ...grant })) };
}

/** For hosts that a namespace no longer reaches. An open rollout would wait for them until its step timed out. */
export async function leaveRollouts(tx: Transaction, namespace: string, hosts: string[]): Promise<void> {
  const latest = hosts.length > 0 ? await latestChange(tx.db, namespace) : undefined;
  const open = latest && isOpen(latest) ? latest : undefined;
  for (const some of chunks(hosts)) {
    await tx.db.deleteFrom('targets').where('namespace', '=', namespace).where('host', 'in', some).execute();
    if (open)
      await tx.db.deleteFrom('rollout_hosts').where('rollout', '=', open.id).where('host', 'in', some).execute();
  }
  if (open) await writeRollout(tx, { ...open, turn: open.turn + 1 });
}

/** The new generation outdates plans, and any compile that is under way with the old grants. */
async function setGrants(tx: Transaction, before: Namespace, grants: Grant[]): Promise<void> {
  const after = { ...before, grants: [...new Map(grants.map((grant) => [idOf(grant), grant])).values()] };
  if (after.grants.length > limits.grants) {
    throw new TrueupError('too-many', `A namespace can have ${limits.grants} grants at most. Grant by label.`);
  }
  await saveGeneration(tx, after);
  const lost: string[] = [];
  await HostEdit.each(tx, await hostNames(tx.db), (host, hosts) => {
    const reached = reaches(after, host);
    if (reached === reaches(before, host)) return;
    hosts.markFleetChanged(host);
    if (!reached) lost.push(host.name);
  });
  await leaveRollouts(tx, after.name, lost);
}

async function settled(core: Core, name: string): Promise<Namespace> {
  await caughtUp(core);
  return readNamespace(core.store.db, name);
}

export async function createNamespace(core: Core, name: string, grants: GrantRequest[]): Promise<Namespace> {
  await core.store.write(async (tx) => {
    const namespaces = await listNamespaces(tx.db);
    if (namespaces.some((each) => each.name === name)) {
      throw new TrueupError('name-taken', `There is a namespace "${name}" already.`);
    }
    if (namespaces.length >= limits.namespaces) {
      throw new TrueupError('too-many', `There can be ${limits.namespaces} namespaces at most.`);
    }
    await setGrants(tx, newNamespace(name, []), grants.map(grantFrom));
  });
  return settled(core, name);
}

async function changeGrants(
  core: Core,
  name: string,
  precondition: Precondition,
  change: (grants: Grant[]) => Grant[],
): Promise<Namespace> {
  if (name === defaultNamespace) {
    throw new TrueupError('invalid-request', `"${defaultNamespace}" reaches every host, and takes no grants.`);
  }
  await core.store.write(async (tx) => {
    const namespace = await readNamespace(tx.db, name);
    precondition(namespaceTag(namespace));
    await setGrants(tx, namespace, change(namespace.grants));
  });
  return settled(core, name);
}

export function addGrant(
  core: Core,
  name: string,
  grant: GrantRequest,
  precondition: Precondition,
): Promise<Namespace> {
  return changeGrants(core, name, precondition, (grants) => [...grants, grantFrom(grant)]);
}

export function removeGrant(core: Core, name: string, id: string, precondition: Precondition): Promise<Namespace> {
  return changeGrants(core, name, precondition, (grants) => {
    const left = grants.filter((grant) => idOf(grant) !== id);
    if (left.length < grants.length) return left;
    throw new TrueupError('not-found', `"${name}" has no grant "${id}". See "trueup namespace list".`);
  });
}
