// Decides the catalogs of a batch of hosts. The rules are in the language's settle/catalog.ts. This file reads what they
// ask for, with one call to the compiler for all hosts at a revision.
import type { CompiledPolicy, RenderedBody } from '@trueup/language/compile/compiler';
import { fallBack, fallbacksNeeded, settleCatalog } from '@trueup/language/settle/catalog';
import { Manifests } from '@trueup/language/settle/manifest';
import { PolicyIndex } from '@trueup/language/settle/policy-index';
import { changesCatalog, isStuck, openSlots, type Slot } from '@trueup/language/settle/slots';
import { groupBy } from '@trueup/shared/group-by';
import { compareText } from '@trueup/shared/json';
import { type Decided, digestsOf, hasDoneReverts } from '../catalogs/issue.ts';
import { batchTooLarge, room } from '../compiler/batches.ts';
import { type Host, manifestOf, placementOf } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import { lastProven } from '../model/rollout.ts';
import { chunks } from '../store/chunks.ts';
import type { Condition } from '../store/hosts/blocked.ts';
import type { CompileJob, CompilePass } from './compile-pass.ts';
import { deferChanges, type StepRules } from './deferrals.ts';
import type { Compilation } from './drain-reads.ts';
import { Waits } from './waits.ts';

/** What one host should get, and what has to be stored with that. */
export interface Decision {
  host: Host;
  decided: Decided[];
  bodies: RenderedBody[];
  conditions: Condition[];
  compilations: Compilation[];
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

type Move = Decided['move'];

/** The job for a host's target in one namespace. */
interface PartJob extends Job {
  part: Decided;
  withdrawn: Job[];
}

interface Sources {
  pass: CompilePass;
  waits: Waits;
  indexOf(digest: string): PolicyIndex;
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
      return [{ move, slots: [], lagging: [], readsFleet: false, reaches: reached, lastChange, lastRollback }];
    });
    return { host, decided, bodies: [], conditions: [], compilations: [], readsFleet: false, storeKeys: [] };
  });
}

/** Stored policies are read this many at a time, since their size is known only afterwards. */
const storedPerRead = 16;

/** Fills in each job's `compiled`, and passes what was rendered to `keep`. */
async function compileJobs(pass: CompilePass, jobs: Job[], keep: (index: PolicyIndex) => void): Promise<void> {
  const reached = jobs.filter(({ revision }) => revision > 0);
  for (const group of groupBy(reached, ({ namespace, revision }) => `${namespace}/${revision}`).values()) {
    const [{ namespace, revision }] = group;
    const results = await pass.compile(await pass.revision(namespace, revision), group);
    for (const [index, job] of group.entries()) {
      const compiled = results[index];
      if (!compiled) throw new Error(`The compiler gave no answer for ${job.host.name}.`);
      job.compiled = compiled;
      for (const policy of compiled) {
        job.decision.compilations.push({ namespace, revision, compiled: policy });
        job.decision.readsFleet ||= policy.reads.fleet;
        for (const key of policy.reads.store) job.decision.storeKeys.push(`${namespace}/${key}`);
        if (policy.outcome !== 'rendered') continue;
        job.decision.bodies.push(policy.rendered);
        keep(pass.deps.sites.indexOf(policy.rendered));
      }
    }
  }
}

/** The slots of a job's policies, each with its own obstacles. */
async function slotsOf(
  { pass, waits, indexOf }: Sources,
  { host, decision, compiled }: Job,
  move: Move,
): Promise<Slot[]> {
  const revision = move.target > 0 ? await pass.revision(move.namespace, move.target) : undefined;
  return openSlots(move, {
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

/** Undefined for a candidate, which is shown as it will be once it is rolled out. */
async function stepRulesOf(pass: CompilePass, host: Host, { namespace, target }: Move): Promise<StepRules | undefined> {
  if (target === 0 || pass.candidate?.revision.namespace === namespace) return undefined;
  const hasSteps = (await pass.revision(namespace, target)).summary.rollout !== undefined;
  const { unproven } = pass.namespaces.find(({ name }) => name === namespace) ?? {};
  return { hasSteps, unproven, isAhead: host.ahead !== undefined };
}

/** A job for each policy that is withdrawn from the host's target, at that policy's last proven revision. */
function withdrawals(pass: CompilePass, decision: Decision, { namespace, target }: Move): Job[] {
  const { unproven } = pass.namespaces.find(({ name }) => name === namespace) ?? {};
  if (unproven?.withdrawn?.revision !== target) return [];
  return unproven.withdrawn.policies.flatMap((policy) => {
    const revision = lastProven(unproven, policy, target);
    return revision === undefined ? [] : jobFor(decision, namespace, revision, [policy]);
  });
}

/** Fills in the slots of one namespace on one host, and says which of them wait for a step. */
async function openPart(sources: Sources, job: PartJob): Promise<void> {
  const { host, part, withdrawn, compiled } = job;
  const { move } = part;
  const { from, target } = move;
  const rules = await stepRulesOf(sources.pass, host, move);
  const admits = (policy: string): boolean =>
    from?.admission?.revision === target && !from.admission.except.includes(policy);
  const add = (slots: Slot[], towards: Move): void => {
    part.slots.push(...slots);
    if (rules) part.lagging.push(...deferChanges(towards, slots, rules, admits));
  };

  part.readsFleet = compiled.some(({ reads }) => reads.fleet);
  const isWithdrawn = ({ policy }: Slot): boolean => withdrawn.some(({ only }) => only?.includes(policy));
  add(
    (await slotsOf(sources, job, move)).filter((slot) => !isWithdrawn(slot)),
    move,
  );
  for (const back of withdrawn) {
    const assignments = from?.assignments.filter(({ policy }) => back.only?.includes(policy)) ?? [];
    const rollback = {
      ...move,
      from: from && { ...from, assignments, previous: undefined },
      target: back.revision,
      rollsBack: true,
    };
    add(await slotsOf(sources, back, rollback), rollback);
    if (assignments.some(({ revision }) => revision > back.revision))
      move.withdrawsTo = Math.min(back.revision, move.withdrawsTo ?? back.revision);
  }
  if (withdrawn.length > 0) part.slots.sort((a, b) => compareText(a.policy, b.policy));
}

/** Whether a deferred policy's earlier revision, which the host never had, is blocked itself. */
async function isBlockedEarlier(sources: Sources, job: Job, { deferral, current }: Slot, move: Move): Promise<boolean> {
  if (!deferral || current || move.rollsBack) return false;
  const arrival = { namespace: job.namespace, from: undefined, target: job.revision, rollsBack: false };
  return (await slotsOf(sources, job, arrival)).some(isStuck);
}

/** Works out what these members of the fleet should get. It stores nothing, so the gate uses it too. Call it within `fittingBatches`. */
export async function decide(pass: CompilePass, hosts: Host[]): Promise<Decision[]> {
  const { sites } = pass.deps;
  const indexes = new Map<string, PolicyIndex>();
  let bytes = 0;
  // The compiler measures one revision of one namespace. The hosts may have several, and what they were given before.
  const keep = (index: PolicyIndex): void => {
    if (!indexes.has(index.digest)) bytes += index.parsedBytes;
    if (bytes > room.batch && hosts.length > 1) throw batchTooLarge();
    indexes.set(index.digest, index);
  };
  // A body is gone only if the host moved on while this pass ran, and then this decision is dropped.
  const indexOf = (digest: string): PolicyIndex => indexes.get(digest) ?? new PolicyIndex(digest, '{"resources":[]}');

  const decisions = await startDecisions(pass, hosts);
  const jobs = decisions.flatMap((decision) =>
    decision.decided.map((part): PartJob => {
      const { move } = part;
      const withdrawn = withdrawals(pass, decision, move);
      return Object.assign(jobFor(decision, move.namespace, move.target), { part, withdrawn });
    }),
  );
  await compileJobs(pass, [...jobs, ...jobs.flatMap(({ withdrawn }) => withdrawn)], keep);
  const stored = hosts.flatMap(({ desired }) => digestsOf(desired)).filter((digest) => !indexes.has(digest));
  for (const some of chunks([...new Set(stored)], storedPerRead)) {
    for (const index of (await sites.indexes(some)).values()) keep(index);
  }

  const sources = { pass, waits: new Waits(pass), indexOf };
  for (const job of jobs) await openPart(sources, job);

  const fallbacks = decisions.flatMap((decision) =>
    fallbacksNeeded(decision.decided).map(({ part, slot, revision }) => ({
      ...{ move: part.move, slot },
      ...jobFor(decision, slot.namespace, revision, [slot.policy]),
    })),
  );
  await compileJobs(pass, fallbacks, keep);
  for (const job of fallbacks) {
    const compiled = (await isBlockedEarlier(sources, job, job.slot, job.move)) ? [] : job.compiled;
    fallBack(job, compiled, { types: job.host.types, indexOf });
  }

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
