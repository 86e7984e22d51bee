// apt and dnf stand behind one interface (`package-manager.ts`). Observing lists a batch's packages, and dry runs show
// what else would be installed or removed (`side-effects.ts`). Applying makes one transaction to install, one to remove
// and one to purge, and retries a failed one without the packages at fault (`transaction.ts`).
import { statSync } from 'node:fs';
import { isAtLevel } from '@trueup/shared/level';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { PackageSpec } from '@trueup/shared/resources/package';
import { findProgram } from '../../host/process/command.ts';
import { asFailure, BatchSteps, inHalves } from '../common/batch.ts';
import { packageManagers } from '../common/tools.ts';
import {
  defineProvider,
  Failure,
  noInverse,
  nothing,
  type ProviderContext,
  sideEffects,
  type Work,
} from '../provider.ts';
import { apt, dpkgStatusFile } from './apt.ts';
import { dnf } from './dnf.ts';
import type { PackageManager, PackageState } from './package-manager.ts';
import { diffPackage, verbFor } from './package-plan.ts';
import { dryRun, type Pending, predictSideEffects, type SideEffects, verbs } from './side-effects.ts';
import { type Guard, transactAll } from './transaction.ts';
import { imageRefusal, noManager } from './unsupported.ts';

type Observed = PackageState & { manager: keyof typeof managers; effects?: SideEffects };
type Job = Work<PackageSpec, Observed>;

const managers = { apt, dnf };
const managerNames = ['apt', 'dnf'] as const;

/** Each family packages the other's tools, so having a tool says little. */
export function machineManager(): keyof typeof managers | undefined {
  if (statSync(dpkgStatusFile, { throwIfNoEntry: false })?.size) return 'apt';
  return findProgram('dnf') ? 'dnf' : undefined;
}

function pendingOf({ name, spec }: Resource<PackageSpec>, found: PackageState): Pending | undefined {
  const verb = verbFor(spec, found);
  if (!verb || diffPackage(spec, found) instanceof Failure) return undefined;
  return { name, version: spec.version, verb, held: found.held };
}

/**
 * Level 1 ordered rpm's versions as dpkg does. What `only_upgrade` left alone by that order stays so until level 2.
 * What rpm takes to be a later version is left alone at once.
 */
function atLevelOf(resource: Resource<PackageSpec>, state: PackageState): PackageState {
  return state.orders && !isAtLevel(resource, 2) ? { ...state, orders: [...state.orders, 'dpkg'] } : state;
}

async function observe(resources: Resource<PackageSpec>[], context: ProviderContext): Promise<(Observed | Failure)[]> {
  const own = machineManager();
  const refusal = imageRefusal(context.root);
  const observed = new Map<Resource<PackageSpec>, Observed | Failure>();
  for (const manager of managerNames) {
    const batch = resources.filter(({ spec }) => (spec.manager ?? own) === manager);
    if (batch.length === 0) continue;
    const names = batch.map(({ name }) => name);
    const states = await managers[manager].read(names, context).catch(asFailure);
    const changing = new Map<Pending, Observed>();
    for (const resource of batch) {
      const state = states instanceof Failure ? states : states.get(resource.name);
      if (!state) continue;
      const found = state instanceof Failure ? state : { ...atLevelOf(resource, state), manager };
      observed.set(resource, found);
      if (found instanceof Failure) continue;
      const pending = pendingOf(resource, found);
      if (pending && refusal) observed.set(resource, refusal);
      else if (pending) changing.set(pending, found);
    }
    const effects = await predictSideEffects(managers[manager], [...changing.keys()], context);
    for (const [pending, found] of changing) found.effects = effects.get(pending);
  }
  return resources.map((resource) => observed.get(resource) ?? noManager(findProgram));
}

/**
 * Once something has failed, a transaction is no longer the one that the diffs describe. If a replacement could not
 * be installed, say, removing the old package would take along all that depends on it.
 */
function guardFor(manager: PackageManager, jobs: Job[], context: ProviderContext): Guard {
  const named = jobs.flatMap(({ resource, observed }) => pendingOf(resource, observed) ?? []);
  const shown = new Set(
    jobs.flatMap(({ observed: { effects } }) => (effects && 'removes' in effects ? effects.removes : [])),
  );
  const unknown = new Set(
    jobs
      .filter(({ observed }) => !observed.effects || 'unknown' in observed.effects)
      .map(({ resource }) => resource.name),
  );
  return async (verb, requests) => {
    if (requests.every(({ name }) => unknown.has(name))) return undefined;
    const effects = await dryRun(manager, verb, requests, { named }, context);
    // Then the transaction fails too, and says why.
    if (effects instanceof Failure) return undefined;
    const more = effects.removes.filter((name) => !shown.has(name));
    return more.length > 0
      ? new Failure(`It would now also remove ${more.join(', ')}, which its diff did not name.`)
      : undefined;
  };
}

async function applyWith(
  manager: PackageManager,
  jobs: Job[],
  steps: BatchSteps<Job>,
  context: ProviderContext,
): Promise<void> {
  const verbOf = ({ resource, observed }: Job): string | undefined => verbFor(resource.spec, observed);
  const setHold = async (held: boolean, batch: Job[]): Promise<void> => {
    const names = (some: Job[]): string[] => some.map(({ resource }) => resource.name);
    steps.fail(await inHalves(batch, (some) => manager.hold(held, names(some), context)));
  };

  // Releasing these alone, where a flag would allow all, keeps other held packages safe from their dependencies.
  const held = jobs.filter(({ observed }) => observed.held);
  await setHold(false, held);
  // Installing comes first: a replacement then stands in for what is removed, and what depends on that stays.
  const guard = guardFor(manager, jobs, context);
  let isFirst = true;
  for (const verb of verbs) {
    const batch = steps.remaining((job) => managers[job.observed.manager] === manager && verbOf(job) === verb);
    const packages = batch.map(({ resource }) => resource);
    const failures = await transactAll(
      manager,
      verb,
      packages,
      { guard, isAsPredicted: isFirst && steps.remaining().length === steps.items.length },
      context,
    );
    isFirst &&= batch.length === 0;
    for (const job of batch) {
      const failure = failures.get(job.resource);
      if (failure) steps.fail([[job, failure]]);
    }
  }
  // One that was held is held again even if its change failed.
  const unfailed = new Set(steps.remaining());
  const toHold = jobs.filter((job) => job.resource.spec.hold && (job.observed.held || unfailed.has(job)));
  await setHold(true, toHold);
}

export const packageProvider = defineProvider<PackageSpec, Observed>({
  kind: 'state',
  type: 'package',
  tools: packageManagers,
  needsRealMachine: true,
  observe,
  diff: ({ spec }, observed) => diffPackage(spec, observed, observed.effects),
  async apply(work, context) {
    const steps = new BatchSteps(work);
    for (const name of managerNames) {
      const jobs = work.filter(({ observed }) => observed.manager === name);
      await applyWith(managers[name], jobs, steps, context);
    }
    return steps.results();
  },
  lock: () => 'packages',
  provides: ({ name, spec }) => (spec.state === 'absent' ? [] : [`package:${name}`, sideEffects]),
  watches: ({ spec }) => managers[spec.manager ?? machineManager() ?? 'apt'].databaseFiles.map((path) => ({ path })),
  needs: nothing,
  inverse: noInverse,
});
