import type { CompiledPolicy, RenderedBody } from '@trueup/language/compile/compiler';
import { changesCatalog, type Decided, digestsOf } from '../catalogs/issue.ts';
import { hasDoneReverts, Manifests } from '../catalogs/manifest.ts';
import { PolicyIndex } from '../catalogs/policy-index.ts';
import { isStuck, type Slot, settle } from '../catalogs/settle.ts';
import { earlierRevision, type Move, missingType, openSlots } from '../catalogs/slots.ts';
import { type Host, holdingOf, manifestOf } from '../model/host.ts';
import { reaches } from '../model/reach.ts';
import type { Condition } from '../store/conditions.ts';
import type { CompileJob, CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** What one host should hold, and what has to be stored with that. */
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
  part: Decided;
  revision: number;
  compiled: CompiledPolicy[];
}

async function startDecisions(pass: CompilePass, hosts: Host[]): Promise<Decision[]> {
  const targetOf = await pass.targets(hosts.map(({ name }) => name));
  return hosts.map((host) => {
    const decided = pass.namespaces.flatMap((namespace): Decided[] => {
      const { name, lastChange, lastRollback } = namespace;
      const holding = holdingOf(host, name);
      const reached = reaches(namespace, host);
      if (!reached && !holding) return [];
      const target = reached ? targetOf(host.name, namespace) : 0;
      const rollsBack = holding !== undefined && holding.target !== target && holding.rollback < lastRollback;
      const move: Move = { namespace: name, target, holding, rollsBack };
      return [{ move, slots: [], reaches: reached, lastChange, lastRollback }];
    });
    return { host, decided, bodies: [], conditions: [], readsFleet: false, storeKeys: [] };
  });
}

/** Fills in each job's `compiled`, with one call to the compiler per revision. */
async function compileJobs(pass: CompilePass, jobs: Job[]): Promise<void> {
  const groups = new Map<string, Job[]>();
  for (const job of jobs.filter(({ revision }) => revision > 0)) {
    const key = `${job.part.move.namespace}/${job.revision}`;
    if (!groups.get(key)?.push(job)) groups.set(key, [job]);
  }
  for (const group of groups.values()) {
    const [first] = group as [Job];
    const results = await pass.compile(await pass.revision(first.part.move.namespace, first.revision), group);
    for (const [index, job] of group.entries()) {
      const compiled = results[index];
      if (!compiled) throw new Error(`The compiler gave no answer for ${job.host.name}.`);
      job.compiled = compiled;
      job.decision.readsFleet ||= compiled.some(({ reads }) => reads.fleet);
      for (const key of compiled.flatMap(({ reads }) => reads.store))
        job.decision.storeKeys.push(`${first.part.move.namespace}/${key}`);
      for (const policy of compiled) if (policy.outcome === 'rendered') job.decision.bodies.push(policy.rendered);
    }
  }
}

/** The index of every policy that these hosts hold or were just rendered. */
async function indexesFor(pass: CompilePass, decisions: Decision[]): Promise<(digest: string) => PolicyIndex> {
  const { sites } = pass.core;
  const fresh = new Map(decisions.flatMap(({ bodies }) => bodies.map((body) => [body.digest, sites.indexOf(body)])));
  const held = decisions.flatMap(({ host }) => digestsOf(host.desired)).filter((digest) => !fresh.has(digest));
  const stored = await sites.indexes(new Set(held));
  // A body is gone only if the host moved on while this pass ran, and then this decision is dropped.
  return (digest) => fresh.get(digest) ?? stored.get(digest) ?? new PolicyIndex(digest, '{"resources":[]}');
}

async function fillSlots(
  pass: CompilePass,
  waits: Waits,
  job: Job,
  indexOf: (digest: string) => PolicyIndex,
): Promise<void> {
  const { move } = job.part;
  const revision = move.target > 0 ? await pass.revision(move.namespace, move.target) : undefined;
  const open = openSlots(move, {
    types: job.host.types,
    compiled: job.compiled,
    indexOf,
    waitsOf: (policy) => revision?.summary.policies.find(({ name }) => name === policy)?.waitsFor ?? [],
  });
  for (const { slot, waits: all } of open) {
    if (revision && isStuck(slot) && !slot.wanted) slot.written = await pass.written(revision, slot.policy);
    for (const waitsFor of all) {
      const condition = revision && (await waits.unmet(revision, waitsFor));
      if (!condition) continue;
      slot.obstacle = {
        cause: 'waits_for',
        reason: condition.reason,
        token: condition.token,
        awaited: waitsFor.policy,
      };
      job.decision.conditions.push(condition);
      break;
    }
  }
  job.part.slots = open.map(({ slot }) => slot);
}

const slotsOf = ({ decided }: Decision): Slot[] => decided.flatMap(({ slots }) => slots);

/**
 * A blocked policy stays at its earlier revision, but that revision still follows the host's facts and the fleet. One
 * that doesn't compile keeps what the host holds, unless that is what a rollback abandons.
 */
async function fillFallbacks(pass: CompilePass, decisions: Decision[]): Promise<void> {
  const jobs: (Job & { slot: Slot })[] = [];
  for (const decision of decisions) {
    for (const { namespace, policy, error } of settle(slotsOf(decision)).filter(isStuck)) {
      const part = decision.decided.find(({ move }) => move.namespace === namespace);
      const slot = part?.slots.find((each) => each.policy === policy);
      if (!part || !slot || (error !== undefined && !part.move.rollsBack)) continue;
      const revision = earlierRevision(part.move, policy);
      if (revision === undefined) slot.fallback = null;
      else if (revision !== part.move.target) {
        jobs.push({ host: decision.host, only: [policy], decision, part, revision, compiled: [], slot });
      }
    }
  }
  await compileJobs(pass, jobs);
  for (const { slot, revision, compiled, host } of jobs) {
    const earlier = compiled.find(({ policy }) => policy === slot.policy);
    if (!earlier || earlier.outcome === 'absent') slot.fallback = null;
    else if (earlier.outcome === 'rendered' && !missingType(earlier.outline, host.types)) {
      slot.fallback = { revision, index: pass.core.sites.indexOf(earlier.rendered), secrets: earlier.reads.secrets };
    }
  }
}

/** Works out what these members of the fleet should hold. It stores nothing, so the gate uses it too. */
export async function decide(pass: CompilePass, hosts: Host[]): Promise<Decision[]> {
  const decisions = await startDecisions(pass, hosts);
  const jobs = decisions.flatMap((decision) =>
    decision.decided.map(
      (part): Job => ({ host: decision.host, decision, part, revision: part.move.target, compiled: [] }),
    ),
  );
  await compileJobs(pass, jobs);
  const indexOf = await indexesFor(pass, decisions);
  const waits = new Waits(pass);
  for (const job of jobs) await fillSlots(pass, waits, job, indexOf);
  await fillFallbacks(pass, decisions);
  const manifests = new Manifests();
  for (const decision of decisions) {
    const settled = settle(slotsOf(decision));
    for (const part of decision.decided) {
      const { namespace, target, holding, rollsBack } = part.move;
      part.slots = settled.filter((slot) => slot.namespace === namespace);
      const digest = manifestOf(decision.host, namespace);
      const body = manifests.next({
        namespace,
        slots: part.slots,
        earlier: digest === undefined ? undefined : indexOf(digest),
        rollsBackTo: rollsBack && target < (holding?.target ?? 0) ? target : undefined,
        // Reverts that are done only take room, which is not worth a catalog of its own.
        forgetsReverts: digest !== undefined && changesCatalog(part.slots) && hasDoneReverts(decision.host),
      });
      if (!body) continue;
      decision.bodies.push(body);
      part.manifest = pass.core.sites.indexOf(body);
    }
  }
  return decisions;
}
