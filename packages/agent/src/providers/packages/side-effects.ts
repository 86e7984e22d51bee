// A transaction reaches further than the packages that it names. The tool's own dry run tells how far.
import { Failure, type ProviderContext } from '../provider.ts';
import type { Effects, PackageManager, PackageRequest, Verb } from './package-manager.ts';

export interface Pending extends PackageRequest {
  verb: Verb;
  held: boolean;
}

/** What a package's change does to other packages, or why that is not known. */
export type SideEffects = (Effects & { ofBatch?: boolean }) | { unknown: string };

export const verbs = ['install', 'remove', 'purge'] as const;

/** Each takes a process. In a larger batch, the first package stands for all. */
const mostDryRunsAlone = 10;

/** The tools leave the machine's own architecture out of a name. */
function withoutRequested(names: string[], requests: PackageRequest[]): string[] {
  const own = new Set(requests.map(({ name }) => (names.includes(name) ? name : name.replace(/:.*/, ''))));
  return names.filter((name) => !own.has(name));
}

/** The effects of one transaction on packages that none of the `named` asks to change in that way. */
export async function dryRun(
  manager: PackageManager,
  verb: Verb,
  requests: PackageRequest[],
  { named, after = [] }: { named: Pending[]; after?: Pending[] },
  context: ProviderContext,
): Promise<Effects | Failure> {
  const hasHeld = named.some(({ held }) => held);
  const effects = await manager.dryRun(verb, requests, { after, hasHeld }, context);
  if (effects instanceof Failure) return effects;
  const installing = named.filter((each) => each.verb === 'install');
  const removing = named.filter((each) => each.verb !== 'install');
  return {
    removes: withoutRequested(effects.removes, removing),
    installs: withoutRequested(effects.installs, installing),
  };
}

const unknownFrom = ({ message }: Failure): SideEffects => ({ unknown: message });

/** One dry run for each transaction. More are needed only to tell which package is the cause of a removal. */
export async function predictSideEffects(
  manager: PackageManager,
  named: Pending[],
  context: ProviderContext,
): Promise<Map<Pending, SideEffects>> {
  const predicted = new Map<Pending, SideEffects>();
  const reported = { removes: new Set<string>(), installs: new Set<string>() };
  let after: Pending[] = [];
  for (const verb of verbs) {
    let batch = named.filter((each) => each.verb === verb);
    if (batch.length === 0) continue;
    const run = async (some: Pending[]): Promise<Effects | Failure> => {
      const effects = await dryRun(manager, verb, some, { named, after }, context);
      if (effects instanceof Failure) return effects;
      const unreported = (kind: keyof Effects): string[] => effects[kind].filter((name) => !reported[kind].has(name));
      return { removes: unreported('removes'), installs: unreported('installs') };
    };
    let all = await run(batch);
    // One misspelt name must not hide what the others would remove.
    if (all instanceof Failure && batch.length > 1 && batch.length <= mostDryRunsAlone) {
      for (const each of batch) {
        const alone = await run([each]);
        if (alone instanceof Failure) predicted.set(each, unknownFrom(alone));
      }
      batch = batch.filter((each) => !predicted.has(each));
      if (batch.length > 0) all = await run(batch);
    }
    const [first] = batch;
    if (all instanceof Failure) for (const each of batch) predicted.set(each, unknownFrom(all));
    if (all instanceof Failure || !first) continue;
    const rest = new Set(all.removes);
    const causes = new Map<Pending, string[]>();
    for (const each of rest.size > 0 && batch.length > 1 && batch.length <= mostDryRunsAlone ? batch : []) {
      const alone = rest.size > 0 ? await run([each]) : undefined;
      causes.set(each, alone && !(alone instanceof Failure) ? alone.removes.filter((name) => rest.delete(name)) : []);
    }
    for (const each of batch) predicted.set(each, { removes: causes.get(each) ?? [], installs: [] });
    const removes = [...(causes.get(first) ?? []), ...rest];
    const ofBatch = batch.length > 1 && rest.size + all.installs.length > 0;
    predicted.set(first, { removes, installs: all.installs, ofBatch });

    // The next dry run includes this transaction.
    after = [...after, ...batch];
    for (const kind of ['removes', 'installs'] as const) for (const name of all[kind]) reported[kind].add(name);
  }
  return predicted;
}
