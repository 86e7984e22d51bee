// Works out what a new name would do to a host, by compiling its policies under both names. It stores nothing.

import type { CompiledPolicy } from '@trueup/language/compile/compiler';
import type { Renaming } from '@trueup/shared/api/host-lifecycle';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { onceKeys } from '@trueup/shared/protocol/once';
import { traitsOf } from '@trueup/shared/resources/traits';
import { type Host, isMember, placementOf } from '../model/host.ts';
import { type Grant, reaches } from '../model/reach.ts';
import { type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import type { RanOnce } from '../store/hosts/operations.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads } from '../store/store.ts';
import { policyChanges, type Rendered, type RewordedCommand, resourceChanges, rewordedCommands } from './compare.ts';

export type PlanRenameDeps = CompileDeps & { store: Reads<'hosts' | 'operations'> };

export interface RenamePlan {
  renaming: Renaming;
  /** As they were when the plan was made. */
  namespaces: Namespace[];
  /** Run-once memory for the commands as they read under the new name. */
  remembered: RanOnce[];
}

/** The namespace's grants once the host is renamed, if they have to change for the namespace to keep it. */
export function grantsAfter(namespace: Namespace, host: Host, to: string): Grant[] | undefined {
  const { name, grants } = namespace;
  const isOwn = (grant: Grant): boolean => grant.name === host.name;
  const moved = grants.map((grant) => (isOwn(grant) ? { ...grant, name: to } : grant));
  const reaching = grants.find((grant) => reaches({ name, grants: [grant] }, host));
  if (!reaching || reaches({ name, grants: moved }, { ...host, name: to }))
    return grants.some(isOwn) ? moved : undefined;
  if (grants.length >= limits.grants) {
    const message = `"${name}" has ${limits.grants} grants, so it can't be granted ${to} too. Grant by label.`;
    throw new TrueupError('too-many', message);
  }
  return [...moved, { labels: reaching.labels, name: to }];
}

/** The host's policies at one revision, under its own name and under `to`. */
async function renderBoth(
  pass: CompilePass,
  host: Host,
  to: string,
  namespace: string,
  number: number,
): Promise<Rendered[]> {
  const { sites } = pass.deps;
  const revision = await pass.revision(namespace, number);
  const results = await sites.with(revision, async (site) => {
    const requests = await pass.requests(revision, site, [{ host }]);
    return sites.compiler.compile(requests.flatMap((request) => [request, { ...request, renamedTo: to }]));
  });
  const entryOf = (compiled: CompiledPolicy): Parameters<Rendered['set']>[] => {
    if (compiled.outcome === 'absent') return [];
    if (compiled.outcome === 'error') return [[compiled.policy, { error: compiled.message }]];
    return [[compiled.policy, sites.indexOf(compiled.rendered).policy.resources]];
  };
  return results.map((policies) => new Map(policies.flatMap(entryOf)));
}

/** A policy that lags behind the host's target is compared at the revision that the host has of it. */
async function renderNamespace(pass: CompilePass, host: Host, to: string, namespace: string, target: number) {
  const assignments = placementOf(host, namespace)?.assignments ?? [];
  const revisionOf = (policy: string): number => assignments.find((each) => each.policy === policy)?.revision ?? target;
  const [before, after]: [Rendered, Rendered] = [new Map(), new Map()];
  for (const number of new Set([target, ...assignments.map(({ revision }) => revision)])) {
    const rendered = number > 0 ? await renderBoth(pass, host, to, namespace, number) : [];
    for (const [index, into] of [before, after].entries()) {
      for (const [policy, resources] of rendered[index] ?? [])
        if (revisionOf(policy) === number) into.set(policy, resources);
    }
  }
  return { before, after };
}

const isAssigned = (host: Host, namespace: string, policy: string): boolean =>
  placementOf(host, namespace)?.assignments.some((each) => each.policy === policy) ?? false;

/** Whether the command has yet to reach the host, or the host says that it waits or has failed. */
function hasNotRun(host: Host, namespace: string, { policy, resource }: RewordedCommand['before']): boolean {
  if (!isAssigned(host, namespace, policy)) return true;
  // An offline host goes on trying, so it may have run the command since its last report.
  if (host.server === null) return false;
  const reported = host.report?.policies.find((each) => each.namespace === namespace && each.policy === policy);
  const status = reported?.resources.find(({ id }) => id === resource.id)?.status;
  return status === 'failed' || status === 'skipped' || status === 'drifted';
}

/** An agent reverts only what a manifest lists. One of 0.1.0, or with a catalog from then, reverts whatever leaves with `revert`. */
const goesByManifests = ({ features, report, desired }: Host): boolean =>
  features !== undefined && (report?.agent.catalog?.version ?? 0) >= (desired.manifestsSince ?? 0);

export async function planRename(deps: PlanRenameDeps, host: Host, to: string): Promise<RenamePlan> {
  const from = host.name;
  const pass = await CompilePass.begin(deps);
  const targetOf = await pass.targets([from]);
  const ran = new Map(
    (await deps.store.operations.ranOnce([from])).get(from)?.map(({ once, outcome }) => [once, outcome]),
  );
  const found: Omit<Renaming, 'digest'> = { from, to, policies: [], resources: [], grants: [] };
  const remembered = new Map<string, RanOnce>();
  for (const each of pass.namespaces) {
    const namespace = each.name;
    const grants = grantsAfter(each, host, to);
    if (grants) found.grants.push(namespace);
    if (!isMember(host) || !reaches({ ...each, grants: grants ?? each.grants }, { ...host, name: to })) continue;
    const { before, after } = await renderNamespace(pass, host, to, namespace, targetOf(from, each));
    found.policies.push(...policyChanges(before, after).map((change) => ({ namespace, ...change })));

    const commands = new Map<string, 'remembered' | 'held'>();
    for (const { before: was, after: now } of rewordedCommands(before, after, from, to)) {
      const outcomes = onceKeys(namespace, was.resource.id, was.text).map((key) => ran.get(sha256(key)));
      const outcome = outcomes.find(Boolean);
      // The plain digest of a sensitive command would let whoever reads the store guess at its secret.
      if (outcome && !now.resource.sensitive && ran.size < limits.storedCommands) {
        // An agent of 0.1.0 looks only under the kind of key that it wrote.
        const once = sha256(onceKeys(namespace, now.resource.id, now.text)[outcomes.indexOf(outcome)] ?? '');
        remembered.set(once, { host: to, once, outcome });
        commands.set(now.resource.id, 'remembered');
      } else if (outcome || !hasNotRun(host, namespace, was)) commands.set(now.resource.id, 'held');
    }
    for (const { policy, resource, change } of resourceChanges(before, after)) {
      const mayRevert = change === 'unmanaged' && resource.revert && traitsOf(resource.type).kind !== 'command';
      if (mayRevert && isAssigned(host, namespace, policy) && !goesByManifests(host)) {
        const message = `As ${to}, the host would lose ${resource.id}, and its agent (${host.agentVersion}) would revert that. Upgrade the agent first, or let the site give it to ${to} too. Nothing was changed.`;
        throw new TrueupError('agent-too-old', message);
      }
      found.resources.push({ namespace, policy, resource: resource.id, change: commands.get(resource.id) ?? change });
    }
  }
  const digest = sha256(canonicalJson([host.enrolment, found])).slice(0, 16);
  return { renaming: { ...found, digest }, namespaces: pass.namespaces, remembered: [...remembered.values()] };
}
