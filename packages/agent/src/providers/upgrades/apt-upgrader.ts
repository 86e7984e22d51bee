// apt has no option to leave packages out of an upgrade, and a hold would outlast a crash. So each call gets a file of
// preferences of its own, which pins them. The transaction pins every package to the version in the diff.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { comparePackageVersions } from '@trueup/shared/package-versions';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { installedDebs, readAptUpdates } from '../../host/updates/apt-updates.ts';
import { runTool, toolOutput } from '../common/run-tool.ts';
import { apt, aptGet, awaitDpkg, unattended } from '../packages/apt.ts';
import type { ProviderContext } from '../provider.ts';
import type { Simulation, UpgradeRequest, Upgrader, VersionChange } from './upgrader.ts';

/** The version that each package must have. Undefined keeps it from being installed. */
type Pins = Map<string, string | undefined>;

const upgrade = ['--with-new-pkgs', 'upgrade'];
/** Ubuntu gives an update to a growing share of machines. Until then, apt also keeps back whatever depends on it. */
const inAnyPhase = ['-o', 'APT::Get::Always-Include-Phased-Updates=true'];

const pinsOf = (names: Iterable<string>, { installed }: UpgradeRequest): Pins =>
  new Map([...names].map((name) => [name, installed.get(name)?.[0]]));

/** The system's own preferences follow, because of two pins of one version the first counts. */
async function aptGetWith(pins: Pins, context: ProviderContext): Promise<string[]> {
  const setting = await toolOutput(context, ['apt-config', 'shell', 'FILE', 'Dir::Etc::Preferences/f']);
  const own = await readFile(/'(.*)'/.exec(setting)?.[1] ?? '', 'utf8').catch((error) => {
    if (codeOf(error) === 'ENOENT') return '';
    throw error;
  });
  const stanzas = [...pins].map(
    ([name, version]) => `Package: ${name}\nPin: version ${version ?? '*'}\nPin-Priority: ${version ? 32767 : -1}\n\n`,
  );
  const file = path.join(context.stateDir, 'upgrade-preferences');
  await mkdir(context.stateDir, { recursive: true, mode: 0o700 });
  await writeFile(file, stanzas.join('') + own);
  return [...aptGet, '--no-remove', '-o', 'APT::Ignore-Hold=false', '-o', `Dir::Etc::Preferences=${file}`];
}

/** Its lines are `Inst NAME [OLD] (NEW … [ARCHITECTURE])` and `Conf NAME (…)`. With `--no-remove` there are no others. */
export function parseAptSimulation(text: string): Simulation {
  const lines = [...text.matchAll(/^Inst (\S+) (?:\[(\S+)\] )?\((\S+) (?:.*?\[([\w-]+)\]\))?/gm)];
  const changes = new Map<string, VersionChange>();
  for (const [, name = '', from, to, architecture] of lines) changes.set(name, { name, from, to, architecture });
  const configured = new Set(text.match(/(?<=^Conf )\S+/gm));
  return { changes: [...changes.values()], unfinished: [...configured].filter((name) => !changes.has(name)) };
}

async function simulateWith(pins: Pins, words: string[], context: ProviderContext): Promise<Simulation> {
  const argv = [...(await aptGetWith(pins, context)), '--simulate', '-o', 'Dir::Log::Planner=', ...words];
  return parseAptSimulation(await toolOutput(context, argv, unattended));
}

async function simulate(request: UpgradeRequest, context: ProviderContext): Promise<Simulation> {
  const pins = pinsOf(request.keep, request);
  if (!request.security) return simulateWith(pins, upgrade, context);
  const all = await simulateWith(pins, [...inAnyPhase, ...upgrade], context);
  const security = new Set(request.security);
  const names = all.changes.map(({ name }) => name).filter((name) => security.has(name));
  if (names.length === all.changes.length) return all;
  if (names.length === 0) return { ...all, changes: [] };
  // Naming them brings along the other updates that they depend on. If apt can solve that only by removing something,
  // those that need no other update are still made.
  const others = [...request.installed.keys()].filter((name) => !security.has(name));
  return simulateWith(pins, ['install', '--', ...names], context).catch(() =>
    simulateWith(pinsOf([...request.keep, ...others], request), upgrade, context),
  );
}

export const aptUpgrader: Upgrader = {
  manager: apt,
  installed: installedDebs,
  async refresh(_securityOnly, context) {
    const result = await runTool(
      context,
      ['apt-get', '--quiet', '-o', 'APT::Update::Error-Mode=any', 'update'],
      unattended,
    );
    // An apt that is too old for that setting only warns of a source that it can't reach.
    if (!succeeded(result) || /^W: (Failed to fetch|Some index files failed)/m.test(result.stderr)) {
      throw new TrueupError('tool-failed', describeFailure('apt-get update', { ...result, stdout: '' }));
    }
    await awaitDpkg(context);
    const installed = await installedDebs(context);
    return { installed, ...(await readAptUpdates(context, installed)) };
  },
  simulate,
  async transaction(request, changes, context) {
    const pins = pinsOf([...request.installed.keys(), ...request.keep], request);
    for (const { name, to } of changes) pins.set(name, to);
    // Someone may have upgraded further while this waited for the lock, and the pins must not undo that.
    const argv = [...(await aptGetWith(pins, context)), '--no-allow-downgrades', ...inAnyPhase, ...upgrade];
    return { ...unattended, argv };
  },
  formsOf: (version) => [version],
  compare: comparePackageVersions,
};
