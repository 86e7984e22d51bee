import type { Output } from '@trueup/shared/api/changes';
import type { WaitsFor } from '../compile/compiler.ts';
import { holdingOf } from '../hosts/host.ts';
import { readCounter } from '../store/counters.ts';
import { readHosts } from '../store/hosts.ts';
import { type Revision, readNamespace } from '../store/namespaces.ts';
import { CompilePass } from '../workflows/compile-pass.ts';
import type { Core } from '../workflows/core.ts';
import { Waits } from '../workflows/waits.ts';

/**
 * An output sees a change to the fleet at once, and readers of `fleet()` are recompiled a moment later. In between,
 * a host that shows as converged holds a policy that is about to change.
 */
async function lagsBehindFleet(pass: CompilePass, revision: Revision, { policy, hosts }: WaitsFor): Promise<boolean> {
  const { sites, store } = pass.core;
  const ticket = await readCounter(store.db, 'fleet');
  const unread = await store.db.selectFrom('hosts').select('name').where('fleet_read', '<', ticket).execute();
  if (unread.length === 0) return false;
  const awaited = new Set(await sites.with(revision, (site) => sites.compiler.select(site, hosts)));
  const names = unread.map(({ name }) => name).filter((name) => awaited.has(name));
  const jobs = [...(await readHosts(store.db, names)).values()].map((host) => ({ host, only: [policy] }));
  const compiled = await pass.compile(revision, jobs);
  return jobs.some(({ host }, index) => {
    const held = holdingOf(host, revision.namespace)?.assignments.find((each) => each.policy === policy);
    const now = compiled[index]?.[0];
    return now?.outcome === 'rendered' && held?.revision === revision.number && held.digest !== now.rendered.digest;
  });
}

/** Those of the last completed revision, for the fleet as it is now. */
export async function listOutputs(core: Core, namespace: string): Promise<Output[]> {
  const { revision: number } = await readNamespace(core.store.db, namespace);
  if (number === 0) return [];
  const pass = await CompilePass.begin(core);
  const revision = await pass.revision(namespace, number);
  const compiled = await core.sites.with(revision, (site) => core.sites.compiler.outputs(site));
  // Before the reports are judged: a host that is recompiled meanwhile then no longer shows as converged.
  const lagging = new Set<WaitsFor>();
  for (const each of compiled.flatMap(({ waitsFor }) => waitsFor)) {
    if (await lagsBehindFleet(pass, revision, each)) lagging.add(each);
  }
  const waits = new Waits(pass);
  const reasonToWait = async (each: WaitsFor): Promise<string | undefined> =>
    lagging.has(each)
      ? `It waits for policy "${each.policy}" to take in a change to the fleet on ${each.label}.`
      : (await waits.unmet(revision, each))?.reason;
  const outputs: Output[] = [];
  for (const { name, waitsFor, value, error } of compiled) {
    const reason = (await Promise.all(waitsFor.map(reasonToWait))).find((each) => each);
    if (reason) outputs.push({ name, status: 'waiting', message: reason });
    else
      outputs.push(error === undefined ? { name, status: 'ready', value } : { name, status: 'failed', message: error });
  }
  return outputs;
}
