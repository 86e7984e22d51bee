import type { Resource } from '@trueup/shared/protocol/catalog';
import type { PackageSpec } from '@trueup/shared/resources/package';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { Failure, type ProviderContext } from '../provider.ts';
import type { PackageManager, PackageRequest, Verb } from './package-manager.ts';
import { verbFor } from './package-plan.ts';

type Package = Resource<PackageSpec>;

/** Gives the reason why a transaction must not run, if there is one. */
export type Guard = (verb: Verb, requests: PackageRequest[]) => Promise<Failure | undefined>;

/** A second recovery may be needed, as when dpkg was interrupted and the lists are stale too. */
const recoveries = 2;

/** One transaction for all the packages. If it fails, those that are not at fault get one without the others. */
export async function transactAll(
  manager: PackageManager,
  verb: Verb,
  packages: Package[],
  { guard, isAsPredicted }: { guard: Guard; isAsPredicted: boolean },
  context: ProviderContext,
): Promise<Map<Package, Failure>> {
  const failures = new Map<Package, Failure>();
  const recoveredFrom = new Set<string>();
  let needsGuard = !isAsPredicted;

  async function stillOpen(batch: Package[]): Promise<Package[]> {
    const states = await manager.read(
      batch.map(({ name }) => name),
      context,
    );
    return batch.filter(({ name, spec }) => {
      const state = states.get(name);
      return !state || verbFor(spec, state) !== undefined;
    });
  }

  async function attempt(batch: Package[], mayRecover: boolean): Promise<void> {
    if (batch.length === 0) return;
    context.signal.throwIfAborted();
    const requests = batch.map(({ name, spec }) => ({ name, version: spec.version }));
    const refusal = needsGuard && (await guard(verb, requests));
    needsGuard = true;
    if (refusal) {
      for (const each of batch) failures.set(each, refusal);
      return;
    }
    const result = await manager.transact(verb, requests, context);
    if (succeeded(result)) return;
    if (mayRecover && recoveredFrom.size < recoveries && !recoveredFrom.has(result.stderr)) {
      recoveredFrom.add(result.stderr);
      if (await manager.recover(result, context)) return attempt(batch, true);
    }
    // A transaction also fails for a broken package that is none of these, after it has done its work.
    const open = await stillOpen(batch);
    const blamed = manager.blame(result, requests);
    const rest = open.filter(({ name }) => !blamed.has(name));
    const isHopeless = blamed.size === 0 && (batch.length === 1 || manager.isStuck(result));
    for (const each of open) {
      const reason = isHopeless ? describeFailure(manager.tool, result) : blamed.get(each.name);
      if (reason !== undefined) failures.set(each, new Failure(reason));
    }
    if (isHopeless) return;
    const middle = rest.length < batch.length ? rest.length : rest.length >> 1;
    await attempt(rest.slice(0, middle), false);
    await attempt(rest.slice(middle), false);
  }

  await attempt(packages, true);
  return failures;
}
