// What a revision changes on a host depends on the host's labels and facts, which can move after the apply. Where it
// matters, this file finds out anew: it renders an earlier revision for the host, and compares that with what the host has.

import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import { groupBy } from '@trueup/shared/group-by';
import { fittingBatches } from '../compiler/batches.ts';
import { type Host, placementOf } from '../model/host.ts';
import { hasGone, lastProven, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { type CompileDeps, type CompileJob, CompilePass } from '../reconcile/compile-pass.ts';
import type { Reads } from '../store/store.ts';
import type { Missing } from './steps/health.ts';

export type WhatChangedDeps = CompileDeps & { store: Reads<'hosts'> };

/** For each job, its policies by name. */
async function renderAt(
  pass: CompilePass,
  namespace: string,
  revision: number,
  jobs: CompileJob[],
): Promise<Map<string, PolicyIndex>[]> {
  const compiled = revision === 0 ? [] : await pass.compile(await pass.revision(namespace, revision), jobs);
  return compiled.map(
    (policies) =>
      new Map(
        policies.flatMap((each) =>
          each.outcome === 'rendered' ? [[each.policy, pass.deps.sites.indexOf(each.rendered)]] : [],
        ),
      ),
  );
}

function digestsOn(host: Host, namespace: string): Map<string, string> {
  return new Map(placementOf(host, namespace)?.assignments.map(({ policy, digest }) => [policy, digest]));
}

/**
 * By host, the policies of which a canary has just what the last proven revision would give it. That happens when it
 * leaves the group whose variables changed, for example. It then proves nothing about them.
 */
export async function untriedOn(
  deps: WhatChangedDeps,
  { namespace, revision }: RolloutRecord,
  participants: Participant[],
): Promise<Map<string, Missing[]>> {
  const untried = new Map<string, Missing[]>();
  const { unproven } = await deps.store.namespaces.get(namespace);
  const trials = participants.flatMap(({ name, changes }) =>
    changes
      .filter((change) => change.canary && change.kind === 'update' && hasGone(change))
      .flatMap(({ policy }) => {
        const proven = lastProven(unproven, policy, revision);
        return proven ? { name, policy, proven } : [];
      }),
  );
  if (trials.length === 0) return untried;

  const hosts = await deps.store.hosts.byName([...new Set(trials.map(({ name }) => name))]);
  const pass = await CompilePass.begin(deps);
  for (const [proven, group] of groupBy(trials, (each) => each.proven)) {
    const jobs = [...groupBy(group, ({ name }) => name)].flatMap(([name, own]) => {
      const host = hosts.get(name);
      return host ? { host, only: own.map(({ policy }) => policy) } : [];
    });
    for await (const [some, rendered] of fittingBatches(jobs, (some) => renderAt(pass, namespace, proven, some))) {
      for (const [index, { host, only }] of some.entries()) {
        const has = digestsOn(host, namespace);
        const missing = only
          .filter((policy) => has.has(policy) && has.get(policy) === rendered[index]?.get(policy)?.digest)
          .map((policy): Missing => ({ policy, state: 'missed', message: `${policy} no longer changes on it.` }));
        if (missing.length > 0) untried.set(host.name, [...(untried.get(host.name) ?? []), ...missing]);
      }
    }
  }
  return untried;
}

/** The first thing that `search` finds in the namespace's hosts, a batch at a time. */
async function findAmongHosts<Found>(
  deps: WhatChangedDeps,
  namespace: string,
  search: (pass: CompilePass, jobs: CompileJob[]) => Promise<Found | undefined>,
): Promise<Found | undefined> {
  const batches = fittingBatches(await deps.store.hosts.namesConcerning(namespace), async (names) => {
    const hosts = [...(await deps.store.hosts.byName(names)).values()].filter((host) => placementOf(host, namespace));
    return search(
      await CompilePass.begin(deps),
      hosts.map((host) => ({ host })),
    );
  });
  for await (const [, found] of batches) if (found !== undefined) return found;
  return undefined;
}

/**
 * Whether going back to the revision before would change a policy that needed no proof. A policy that reached no host
 * at the apply needed none, and hosts that have joined since may depend on it.
 */
export async function isInUse(
  deps: WhatChangedDeps,
  { namespace, before, toProve = [] }: RolloutRecord,
): Promise<boolean> {
  const found = await findAmongHosts(deps, namespace, async (pass, jobs) => {
    const rendered = await renderAt(pass, namespace, before.revision, jobs);
    for (const [index, { host }] of jobs.entries()) {
      const { blocked = [], errors = [] } = placementOf(host, namespace) ?? {};
      const unaffected = new Set([...toProve, ...[...blocked, ...errors].map(({ policy }) => policy)]);
      const [has, had] = [digestsOn(host, namespace), rendered[index]];
      const differs = (policy: string): boolean =>
        !unaffected.has(policy) && has.get(policy) !== had?.get(policy)?.digest;
      if ([...has.keys(), ...(had?.keys() ?? [])].some(differs)) return true;
    }
    return undefined;
  });
  return found ?? false;
}

/**
 * A policy from which these have taken over a resource, as when one is renamed. If they went back alone, no policy would
 * declare that resource, and hosts would revert what both revisions want.
 */
export async function predecessorOf(
  deps: WhatChangedDeps,
  { namespace, revision }: RolloutRecord,
  policies: string[],
): Promise<string | undefined> {
  const { unproven } = await deps.store.namespaces.get(namespace);
  const byProven = groupBy(policies, (policy) => lastProven(unproven, policy, revision) ?? 0);
  return findAmongHosts(deps, namespace, async (pass, jobs) => {
    const now = await renderAt(pass, namespace, revision, jobs);
    for (const [proven, goingBack] of byProven) {
      for (const [index, then] of (await renderAt(pass, namespace, proven, jobs)).entries()) {
        const wanted = [...(now[index] ?? [])];
        const staying = [
          ...wanted.filter(([policy]) => !policies.includes(policy)),
          ...[...then].filter(([policy]) => goingBack.includes(policy)),
        ];
        const lost = wanted
          .flatMap(([policy, { declarations }]) => (goingBack.includes(policy) ? [...declarations.keys()] : []))
          .filter((key) => !staying.some(([, { declarations }]) => declarations.has(key)));
        const found = [...then].find(([, { declarations }]) => lost.some((key) => declarations.has(key)));
        if (found) return found[0];
      }
    }
    return undefined;
  });
}
