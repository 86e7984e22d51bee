// A rename moves all that the store has of a host to a new name, in one write. The host's enrolment stays, and that is
// what a hello is looked up by, so the agent goes on with its key whichever name its credential has.
//
// A name is an input of the site, so the host's catalog may change. That must destroy nothing, and repeat nothing: what
// leaves the catalog is not reverted, and a run-once command whose text has the name in it doesn't run again.

import type { Renaming } from '@trueup/shared/api/host-lifecycle';
import { endless } from '@trueup/shared/endless';
import { TrueupError } from '@trueup/shared/errors';
import { distinctFrom } from '@trueup/shared/protocol/holds';
import { reissue } from '../catalogs/issue.ts';
import { type HostRequest, requireCatalogs } from '../hosts/host-admin.ts';
import { allHolds, type Host } from '../model/host.ts';
import type { Staging } from '../model/staging.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import { saveGeneration } from '../rollouts/record-change.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, StoreOf, Tx } from '../store/store.ts';
import { grantsAfter, type PlanRenameDeps, planRename, type RenamePlan } from './plan-rename.ts';

type Repositories = 'hosts' | 'namespaces' | 'rollouts' | 'operations' | 'blocked';

export type RenameDeps = PlanRenameDeps & CatchUpDeps & { store: StoreOf<Repositories> };

export interface RenameWish {
  name: string;
  preview?: boolean;
  confirm?: string;
  by: string;
}

const attempts = 3;

async function requireFree(store: Reads<'hosts'>, name: string): Promise<void> {
  if ((await store.hosts.heads([name])).size > 0)
    throw new TrueupError('name-taken', `There is a host "${name}" already.`);
}

function renameInStaging(staging: Staging, from: string, to: string): void {
  const follow = (name: string): string => (name === from ? to : name);
  for (const failure of [...staging.failures, ...(staging.superseded ?? [])]) failure.reader = follow(failure.reader);
  for (const failure of staging.failures) failure.unready &&= failure.unready.map(follow);
}

function holdCommands(host: Host, { from, resources }: Renaming, by: string, newId: () => string): void {
  const held = resources.filter(({ change }) => change === 'held');
  if (held.length > 0) reissue(host, newId());
  for (const { namespace, resource } of held) {
    const hold = {
      resource,
      reason: `It may have run when the host was ${from}. Resume it to run it again.`,
      until: endless,
      by,
    };
    host.desired.holds.push({
      ...distinctFrom(allHolds(host), hold),
      namespaces: [namespace],
      since: host.desired.version,
    });
  }
}

async function carryOut(
  tx: Tx<Repositories>,
  before: Host,
  plan: RenamePlan,
  by: string,
  newId: () => string,
): Promise<void> {
  const { from, to } = plan.renaming;
  for (const namespace of await tx.namespaces.list()) {
    const grants = grantsAfter(namespace, before, to);
    if (namespace.staging) renameInStaging(namespace.staging, from, to);
    if (grants)
      await saveGeneration(tx, {
        ...namespace,
        grants: [...new Map(grants.map((each) => [JSON.stringify(each), each])).values()],
      });
    else if (namespace.staging) await tx.namespaces.save(namespace);
  }
  tx.events.push({ type: 'host.renamed', host: to, message: `Renamed from ${from}.`, data: { from } });
  const renamed = await tx.hosts.rename(from, to, (host) => {
    // The agent must connect again, and learns its name and the added run-once memory before it can pull a catalog.
    if (host.server !== null) Object.assign(host, { server: null, since: tx.now });
    // A new key brings a credential with the new name, by which a store that has lost the host would take it in.
    Object.assign(host, { connection: '', renamedAt: tx.now, rekey: true } satisfies Partial<Host>);
    host.decisions++;
    for (const placement of host.desired.placements) placement.renamed = true;
    holdCommands(host, plan.renaming, by, newId);
  });
  await tx.operations.addRanOnce(plan.remembered);
  await tx.blocked.replace([renamed], []);
  // Release 0.1.0 kept the entries of removed hosts, and one of them may have had the new name.
  await tx.rollouts.followHosts((name) => (name === from ? to : name === to ? undefined : name));
  tx.hint({ type: 'connections', hosts: [from] });
}

const generationsOf = (namespaces: Namespace[]): string =>
  namespaces.map(({ name, generation }) => `${name}/${generation}`).join();

export async function renameHost(deps: RenameDeps, { name, check }: HostRequest, wish: RenameWish): Promise<Renaming> {
  const { store, clock } = deps;
  for (let attempt = 0; attempt < attempts; attempt++) {
    // What earlier changes have to revert must be decided first, or it would pass for the rename's doing.
    await caughtUp(deps, name);
    const seen = await store.hosts.get(name);
    check(seen);
    // The store doesn't know what a host that is ahead has, so it can't tell what a rename would run again.
    requireCatalogs(seen);
    await requireFree(store, wish.name);
    const plan = await planRename(deps, seen, wish.name);
    if (wish.confirm !== undefined && wish.confirm !== plan.renaming.digest) {
      const message = 'The rename would no longer do what its preview showed. Look at it again. Nothing was changed.';
      throw new TrueupError('precondition-failed', message);
    }
    if (wish.preview) return plan.renaming;
    const isDone = await store.write(async (tx) => {
      const host = await tx.hosts.get(name);
      check(host);
      await requireFree(tx, wish.name);
      // Compiling took time, in which the host's catalog or a site may have moved on.
      if (host.enrolment !== seen.enrolment || host.desired.id !== seen.desired.id) return false;
      if (generationsOf(await tx.namespaces.list()) !== generationsOf(plan.namespaces)) return false;
      await carryOut(tx, host, plan, wish.by, () => clock.id());
      return true;
    });
    if (!isDone) continue;
    await caughtUp(deps, wish.name);
    return plan.renaming;
  }
  throw new TrueupError('busy', `The catalog of ${name} keeps changing. Try again. Nothing was changed.`);
}
