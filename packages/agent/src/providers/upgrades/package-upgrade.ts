// Observing fetches the package lists and has apt or dnf simulate the upgrade, again without each change that is not
// allowed (`upgrade-plan.ts`), until none is left. Applying runs that transaction, and reports what the package database
// then shows. Only a task has this type, so no plan and no check for drift ever fetches the lists.
import { readFile, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { PackageSpec } from '@trueup/shared/resources/package';
import type { PackageUpgradeSpec } from '@trueup/shared/resources/package-upgrade';
import { mapPaced } from '../../host/paced.ts';
import { type CommandResult, describeFailure, findProgram, succeeded } from '../../host/process/command.ts';
import { awaitOrphans, runTracked } from '../../host/process/orphans.ts';
import type { InstalledVersions, Update } from '../../host/updates/available-updates.ts';
import { asFailure } from '../common/batch.ts';
import { differenceOf, listLine } from '../common/diff-lines.ts';
import { runTool } from '../common/run-tool.ts';
import { packageManagers } from '../common/tools.ts';
import { machineManager } from '../packages/package.ts';
import { imageRefusal, noManager } from '../packages/unsupported.ts';
import { type Applied, defineProvider, Failure, nothing, type ProviderContext, sideEffects } from '../provider.ts';
import { aptUpgrader } from './apt-upgrader.ts';
import { dnfUpgrader } from './dnf-upgrader.ts';
import {
  changeLines,
  changesBetween,
  faultsIn,
  type KeptBack,
  keptBackLines,
  madeLines,
  type Objection,
  objectionsOf,
} from './upgrade-plan.ts';
import type { Simulation, UpgradeRequest, Upgrader, VersionChange } from './upgrader.ts';

type Upgrade = Resource<PackageUpgradeSpec>;

interface Plan extends Simulation {
  upgrader: Upgrader;
  request: UpgradeRequest;
  keptBack: KeptBack[];
  /** What a transaction did whose end no agent saw. */
  earlier: VersionChange[];
}

const upgraders = { apt: aptUpgrader, dnf: dnfUpgrader };
/** What a running transaction is tracked by, so that the next agent waits for it. */
const transactionName = 'package_upgrade';

/** While a transaction runs, this file has the earlier versions of the packages that it changes. */
const noteFile = ({ stateDir }: ProviderContext): string => path.join(stateDir, 'upgrade-under-way.json');

async function earlierChanges(installed: InstalledVersions, context: ProviderContext): Promise<VersionChange[]> {
  const before = await readFile(noteFile(context), 'utf8')
    .then((text): InstalledVersions => new Map(JSON.parse(text)))
    .catch((): InstalledVersions => new Map());
  return changesBetween(before, new Map([...installed].filter(([name]) => before.has(name))));
}

/** Adds to `kept` until the simulation has only changes that are allowed. Each round adds a package, so it ends. */
async function simulateAllowed(
  simulate: (keep: string[]) => Promise<Simulation>,
  kept: Map<string, string>,
  objection: Objection,
  { compare }: Upgrader,
): Promise<Simulation> {
  for (;;) {
    const simulation = await simulate([...kept.keys()]);
    const faults = [...faultsIn(simulation.changes, objection, compare)];
    const [fault] = faults;
    if (!fault) return simulation;
    if (faults.every(([name]) => kept.has(name))) {
      throw new TrueupError(
        'upgrade-refused',
        `Nothing was upgraded, since ${fault[0]} can't be left out: ${fault[1]}.`,
      );
    }
    for (const [name, reason] of faults) if (!kept.has(name)) kept.set(name, reason);
  }
}

async function explainKeptBack(
  { manager }: Upgrader,
  left: Update[],
  kept: Map<string, string>,
  context: ProviderContext,
): Promise<KeptBack[]> {
  const unexplained = left.map(({ name }) => name).filter((name) => !kept.has(name));
  const states = unexplained.length > 0 ? await manager.read(unexplained, context) : undefined;
  const unsolved = `${manager.tool} won't install it now, as when it needs a removal or a package that is kept back`;
  return left.map((update) => ({
    ...update,
    reason: kept.get(update.name) ?? (states?.get(update.name)?.held ? 'held' : unsolved),
  }));
}

async function plan({ spec }: Upgrade, context: ProviderContext): Promise<Plan | Failure> {
  const { security_only: securityOnly = false, exclude = [], manager = machineManager() } = spec;
  if (!manager) return noManager(findProgram);
  const refusal = imageRefusal(context.root);
  if (refusal) return refusal;
  const upgrader = upgraders[manager];
  await awaitOrphans(context, transactionName);
  const { installed, updates, knowsSecurity } = await upgrader.refresh(securityOnly, context).catch((error) => {
    throw new TrueupError('refresh-failed', `The package lists could not be refreshed. ${messageOf(error)}`);
  });
  if (securityOnly && !knowsSecurity) {
    return new Failure(
      'No package source of this host marks its security updates, so "security_only" would never upgrade anything.',
    );
  }
  const wanted = updates.filter(({ security }) => security || !securityOnly);
  const declared = (context.declared('package') as Resource<PackageSpec>[]).filter(
    (each) => (each.spec.manager ?? machineManager()) === manager,
  );
  const onHold = context.task?.onHold('package') ?? [];
  const objection = objectionsOf({ exclude, declared, onHold }, upgrader.formsOf);
  const candidates = new Map(updates.map(({ name, candidate }) => [name, candidate]));
  const kept = new Map<string, string>();
  for (const name of installed.keys()) {
    const reason = objection(name, candidates.get(name));
    if (reason !== undefined) kept.set(name, reason);
  }
  const security = securityOnly ? wanted.map(({ name }) => name) : undefined;
  const simulate = (keep: string[]): Promise<Simulation> => upgrader.simulate({ installed, keep, security }, context);
  // apt is quick, and may have half-installed packages to finish.
  const isIdle = manager === 'dnf' && wanted.every(({ name }) => kept.has(name));
  const simulation = isIdle
    ? { changes: [], unfinished: [] }
    : await simulateAllowed(simulate, kept, objection, upgrader);
  const changing = new Set(simulation.changes.map(({ name }) => name));
  const left = wanted.filter(({ name }) => !changing.has(name));
  return {
    ...simulation,
    upgrader,
    request: { installed, keep: [...kept.keys()], security },
    keptBack: await explainKeptBack(upgrader, left, kept, context),
    earlier: await earlierChanges(installed, context),
  };
}

/** It runs outside the agent's unit, so a package that restarts the agent doesn't end it. */
async function transact({ upgrader, request, changes }: Plan, context: ProviderContext): Promise<CommandResult> {
  const { argv, ...options } = await upgrader.transaction(request, changes, context);
  // A halt of the run ends the wait for another program's lock, and never a transaction.
  const signal = AbortSignal.any([context.signal, ...(context.task ? [context.task.halt] : [])]);
  const tracked: ProviderContext = {
    ...context,
    signal,
    run: (command) => runTracked(context, transactionName, command),
  };
  const attempt = (): Promise<CommandResult> =>
    runTool(tracked, [...argv], { ...options, timeoutMs: limits.packageTransactionMs, outlive: true });
  const result = await attempt();
  if (succeeded(result) || !result.stderr.includes('dpkg was interrupted')) return result;
  await upgrader.manager.recover(result, context);
  return attempt();
}

const earlierLines = ({ earlier }: Plan): string[] =>
  changeLines(earlier).map((line) => `${line}, by an upgrade whose end the agent missed`);

async function apply(planned: Plan, context: ProviderContext): Promise<Applied | Failure> {
  const { upgrader, request, changes, unfinished } = planned;
  const rest = [...earlierLines(planned), ...keptBackLines(planned.keptBack)];
  if (changes.length + unfinished.length === 0) {
    await rm(noteFile(context), { force: true });
    return { message: rest.join('\n') };
  }
  const note = changes.map(({ name }) => [name, request.installed.get(name) ?? []]);
  await writeFile(noteFile(context), JSON.stringify(note));
  const result = await transact(planned, context);
  const after = await upgrader.installed(context);
  await rm(noteFile(context), { force: true });

  const made = changesBetween(request.installed, after);
  const missed = changes.filter(({ name, to }) => to !== undefined && !after.get(name)?.includes(to));
  const report = [...madeLines(made, changes), ...listLine('finished installing', unfinished), ...rest];
  if (succeeded(result) && missed.length === 0) return { message: report.join('\n') };
  const { tool } = upgrader.manager;
  const cause = succeeded(result)
    ? [`${tool} succeeded, but did not make these changes:`, ...changeLines(missed)]
    : [describeFailure(tool, result)];
  const done =
    made.length === 0 ? ['No package has another version.'] : ['It got this far:', ...madeLines(made, changes)];
  return new Failure([...cause, ...done].join('\n'));
}

export const packageUpgradeProvider = defineProvider<PackageUpgradeSpec, Plan>({
  kind: 'command',
  type: 'package_upgrade',
  tools: packageManagers,
  needsRealMachine: true,
  observe: (resources, context) => mapPaced(resources, (resource) => plan(resource, context), asFailure),
  diff(_resource, planned) {
    const work = [
      ...changeLines(planned.changes),
      ...listLine('finishes installing', planned.unfinished),
      ...earlierLines(planned),
    ];
    return differenceOf('run', work.length === 0 ? [] : [...work, ...keptBackLines(planned.keptBack)]);
  },
  remark: ({ keptBack }) => (keptBack.length === 0 ? undefined : keptBackLines(keptBack).join('\n')),
  apply: (work, context) => mapPaced(work, ({ observed }) => apply(observed, context), asFailure),
  describe: ({ spec }) => (spec.security_only ? 'installs security updates' : 'upgrades all packages'),
  runsSiteCode: () => false,
  isGuarded: () => true,
  // After a restart of the agent it waits for its transaction, and does what is left.
  once: ({ name }) => ({ text: name, idempotent: true }),
  isIdempotent: () => true,
  invocation: () => ({ text: transactionName, setting: '' }),
  lock: () => 'packages',
  needs: nothing,
  provides: () => [sideEffects],
  watches: nothing,
});
