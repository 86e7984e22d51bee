// Decides the catalogs of a batch of hosts. The rules are in the language's settle/catalog.ts. This file reads what they
// ask for, with one call to the compiler for all hosts at a revision.
import type { CompiledPolicy, RenderedBody } from '@trueup/language/compile/compiler';
import { fallBack, fallbacksNeeded, settleCatalog } from '@trueup/language/settle/catalog';
import { Manifests } from '@trueup/language/settle/manifest';
import { PolicyIndex } from '@trueup/language/settle/policy-index';
import { changesCatalog, openSlots, type Slot } from '@trueup/language/settle/slots';
import { groupBy } from '@trueup/shared/group-by';
import { type Decided, digestsOf, hasDoneReverts } from '../catalogs/issue.ts';
import { type Host, manifestOf, placementOf } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import type { Condition } from '../store/hosts/blocked.ts';
import type { CompileJob, CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** What one host should get, and what has to be stored with that. */
export interface Decision {
  host: Host;
  decided: Decided[];
  bodies: RenderedBody[];
  conditions: Condition[];
  readsFleet: boolean;
  /** The store keys that its policies read, each after its namespace and a slash. */
  storeKeys: string[];
}

interface Job extends CompileJob {
  decision: Decision;
  namespace: string;
  revision: number;
  compiled: CompiledPolicy[];
}

function jobFor(decision: Decision, namespace: string, revision: number, only?: string[]): Job {
  return { host: decision.host, only, decision, namespace, revision, compiled: [] };
}

async function startDecisions(pass: CompilePass, hosts: Host[]): Promise<Decision[]> {
  const targetOf = await pass.targets(hosts.map(({ name }) => name));
  return hosts.map((host) => {
    const decided = pass.namespaces.flatMap((namespace): Decided[] => {
      const { name, lastChange, lastRollback } = namespace;
      const from = placementOf(host, name);
      const reached = reaches(namespace, host);
      if (!reached && !from) return [];
      const target = reached ? targetOf(host.name, namespace) : 0;
      const rollsBack = from !== undefined && from.target !== target && from.rollback < lastRollback;
      const move = { namespace: name, from, manifest: manifestOf(host, name), target, rollsBack };
      return [{ move, slots: [], reaches: reached, lastChange, lastRollback }];
    });
    return { host, decided, bodies: [], conditions: [], readsFleet: false, storeKeys: [] };
  });
}

/** Fills in each job's `compiled`, and adds what was rendered to `indexes`. */
async function compileJobs(pass: CompilePass, jobs: Job[], indexes: Map<string, PolicyIndex>): Promise<void> {
  const reached = jobs.filter(({ revision }) => revision > 0);
  for (const group of groupBy(reached, ({ namespace, revision }) => `${namespace}/${revision}`).values()) {
    const [{ namespace, revision }] = group;
    const results = await pass.compile(await pass.revision(namespace, revision), group);
    for (const [index, job] of group.entries()) {
      const compiled = results[index];
      if (!compiled) throw new Error(`The compiler gave no answer for ${job.host.name}.`);
      job.compiled = compiled;
      for (const policy of compiled) {
        job.decision.readsFleet ||= policy.reads.fleet;
        for (const key of policy.reads.store) job.decision.storeKeys.push(`${namespace}/${key}`);
        if (policy.outcome !== 'rendered') continue;
        job.decision.bodies.push(policy.rendered);
        indexes.set(policy.rendered.digest, pass.deps.sites.indexOf(policy.rendered));
      }
    }
  }
}

/** Works out what these members of the fleet should get. It stores nothing, so the gate uses it too. */
export async function decide(pass: CompilePass, hosts: Host[]): Promise<Decision[]> {
  const { sites } = pass.deps;
  const indexes = new Map<string, PolicyIndex>();
  // A body is gone only if the host moved on while this pass ran, and then this decision is dropped.
  const indexOf = (digest: string): PolicyIndex => indexes.get(digest) ?? new PolicyIndex(digest, '{"resources":[]}');

  const decisions = await startDecisions(pass, hosts);
  const jobs = decisions.flatMap((decision) =>
    decision.decided.map((part) => Object.assign(jobFor(decision, part.move.namespace, part.move.target), { part })),
  );
  await compileJobs(pass, jobs, indexes);
  const stored = hosts.flatMap(({ desired }) => digestsOf(desired)).filter((digest) => !indexes.has(digest));
  for (const [digest, index] of await sites.indexes(new Set(stored))) indexes.set(digest, index);

  const waits = new Waits(pass);
  for (const { host, decision, part, compiled } of jobs) {
    const { move } = part;
    const revision = move.target > 0 ? await pass.revision(move.namespace, move.target) : undefined;
    part.slots = await openSlots(move, {
      compiled,
      types: host.types,
      indexOf,
      written: (policy) => (revision ? pass.written(revision, policy) : []),
      waitsOf: (policy) => revision?.summary.policies.find(({ name }) => name === policy)?.waitsFor ?? [],
      async unmetWait(wait) {
        const condition = revision && (await waits.unmet(revision, wait));
        if (condition) decision.conditions.push(condition);
        return condition;
      },
    });
  }

  const fallbacks = decisions.flatMap((decision) =>
    fallbacksNeeded(decision.decided).map(({ slot, revision }) => ({
      slot,
      ...jobFor(decision, slot.namespace, revision, [slot.policy]),
    })),
  );
  await compileJobs(pass, fallbacks, indexes);
  for (const job of fallbacks) fallBack(job, job.compiled, { types: job.host.types, indexOf });

  const manifests = new Manifests();
  for (const { host, decided, bodies } of decisions) {
    // Reverts that are done only take room, which is not worth a catalog of its own.
    const forgetsReverts = (slots: Slot[]): boolean => changesCatalog(slots) && hasDoneReverts(host);
    for (const { part, slots, manifest } of settleCatalog(decided, { manifests, indexOf, forgetsReverts })) {
      part.slots = slots;
      if (!manifest) continue;
      bodies.push(manifest);
      part.manifest = sites.indexOf(manifest);
    }
  }
  return decisions;
}
