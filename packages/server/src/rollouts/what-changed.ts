// What a revision changes on a host depends on the host's labels and facts, which can move after the apply. Where it
// matters, this file finds out anew: it renders an earlier revision for the host, and compares that with what the host has.

import { groupBy } from '@trueup/shared/group-by';
import { type Host, placementOf } from '../model/host.ts';
import { hasGone, lastProven, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { type CompileDeps, type CompileJob, CompilePass } from '../reconcile/compile-pass.ts';
import { chunks } from '../store/chunks.ts';
import type { Reads } from '../store/store.ts';
import type { Missing } from './health.ts';

export type WhatChangedDeps = CompileDeps & { store: Reads<'hosts'> };

/** For each job, the digests of its policies by name. */
async function renderAt(
  pass: CompilePass,
  namespace: string,
  revision: number,
  jobs: CompileJob[],
): Promise<Map<string, string>[]> {
  const compiled = revision === 0 ? [] : await pass.compile(await pass.revision(namespace, revision), jobs);
  return compiled.map(
    (policies) =>
      new Map(policies.flatMap((each) => (each.outcome === 'rendered' ? [[each.policy, each.rendered.digest]] : []))),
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
    const rendered = await renderAt(pass, namespace, proven, jobs);
    for (const [index, { host, only }] of jobs.entries()) {
      const has = digestsOn(host, namespace);
      const missing = only
        .filter((policy) => has.has(policy) && has.get(policy) === rendered[index]?.get(policy))
        .map((policy): Missing => ({ policy, state: 'missed', message: `${policy} no longer changes on it.` }));
      if (missing.length > 0) untried.set(host.name, [...(untried.get(host.name) ?? []), ...missing]);
    }
  }
  return untried;
}

/**
 * Whether going back to the revision before would change a policy that needed no proof. A policy that reached no host
 * at the apply needed none, and hosts that have joined since may depend on it.
 */
export async function isInUse(
  deps: WhatChangedDeps,
  { namespace, before, toProve = [] }: RolloutRecord,
): Promise<boolean> {
  for (const names of chunks(await deps.store.hosts.namesConcerning(namespace))) {
    const hosts = [...(await deps.store.hosts.byName(names)).values()];
    const jobs = hosts.filter((host) => placementOf(host, namespace)).map((host) => ({ host }));
    const rendered = await renderAt(await CompilePass.begin(deps), namespace, before.revision, jobs);
    for (const [index, { host }] of jobs.entries()) {
      const { blocked = [], errors = [] } = placementOf(host, namespace) ?? {};
      const unaffected = new Set([...toProve, ...[...blocked, ...errors].map(({ policy }) => policy)]);
      const [has, had] = [digestsOn(host, namespace), rendered[index] ?? new Map<string, string>()];
      const differs = (policy: string): boolean => !unaffected.has(policy) && has.get(policy) !== had.get(policy);
      if ([...has.keys(), ...had.keys()].some(differs)) return true;
    }
  }
  return false;
}
