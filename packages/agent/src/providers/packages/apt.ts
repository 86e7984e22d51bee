import { readFileSync, statSync } from 'node:fs';
import { sleep } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { CommandResult } from '../../host/process/command.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { runTool, type ToolOptions, toolOutput } from '../common/run-tool.ts';
import { Failure, type ProviderContext } from '../provider.ts';
import type { Effects, PackageManager, PackageRequest, PackageState } from './package-manager.ts';

const columns = ['Package', 'Architecture', 'Status', 'Version', 'Provides'];

const dpkgFormat = `${columns.map((column) => `\${${column}}`).join('\\t')}\\n`;

function stateOf(status: string, version: string): PackageState {
  const [want, flag, word = ''] = status.split(' ');
  const held = want === 'hold';
  if (word === 'not-installed') return { status: 'missing', versions: [], held };
  if (word === 'config-files') return { status: 'config-files', versions: [], held };
  // Pending triggers are the work of another package.
  if (flag === 'ok' && /^(installed|triggers-)/.test(word)) return { status: 'installed', versions: [[version]], held };
  return { status: 'broken', detail: flag === 'ok' ? word : `${word}, to be reinstalled`, versions: [[version]], held };
}

export interface DpkgListing {
  /** By `NAME:ARCHITECTURE`, and by the name alone for the machine's own architecture. */
  packages: Map<string, PackageState>;
  /** For each provided name, an installed package that provides it. */
  providers: Map<string, string>;
}

export function parseDpkgListing(text: string): DpkgListing {
  const rows = text.split('\n').map((line) => line.split('\t'));
  const native = rows.find(([name]) => name === 'dpkg')?.[1];
  const listing: DpkgListing = { packages: new Map(), providers: new Map() };
  for (const [name = '', architecture, status, version = '', provides = ''] of rows) {
    if (status === undefined) continue;
    const state = stateOf(status, version);
    const isNative = architecture === native || architecture === 'all';
    listing.packages.set(`${name}:${architecture}`, state);
    if (isNative) listing.packages.set(name, state).set(`${name}:${native}`, state);
    if (state.status !== 'installed') continue;
    // apt takes a bare name to mean a foreign package only if there is no native one, which dpkg can't tell.
    const provided = [...(provides.match(/(?<=^|, )[^ ,]+/g) ?? []), ...(isNative ? [] : [name])];
    for (const each of provided) listing.providers.set(each, isNative ? name : `${name}:${architecture}`);
  }
  return listing;
}

/** The names that `apt-cache policy` offers a real package for. */
export function namesWithCandidate(policy: string): Set<string> {
  return new Set(policy.match(/^\S+(?=:\n {2}Installed: .*\n {2}Candidate: (?!\(none\)))/gm));
}

export const dpkgStatusFile = '/var/lib/dpkg/status';

export const unattended: ToolOptions = {
  env: {
    DEBIAN_FRONTEND: 'noninteractive',
    APT_LISTCHANGES_FRONTEND: 'none',
    APT_LISTBUGS_FRONTEND: 'none',
    // Else needrestart restarts services that nothing notified, the agent among them.
    NEEDRESTART_SUSPEND: '1',
    UCF_FORCE_CONFFOLD: '1',
  },
  locked: /^E: Could not get lock|^dpkg: error: .* locked by another process/m,
  timeoutMs: limits.packageTransactionMs,
};

const transaction: ToolOptions = { ...unattended, outlive: true };
const keepConfiguration = ['--force-confdef', '--force-confold'];
// Without it, apt reads an unknown name with a "." or a "+" as a regular expression.
const plainNames = ['-o', 'APT::Cmd::Pattern-Only=true'];
export const aptGet = [
  ...['apt-get', '--quiet', '--yes', '--allow-downgrades', ...plainNames],
  // The machine's own settings must not make a transaction take away more than was asked for.
  ...['-o', 'APT::Get::AutomaticRemove=false', '-o', 'APT::Get::Purge=false'],
  ...['-o', 'DPkg::Lock::Timeout=10', '-o', 'Dpkg::Use-Pty=0'],
  ...keepConfiguration.flatMap((option) => ['-o', `Dpkg::Options::=${option}`]),
];

function isDpkgBusy(): boolean {
  const lock = statSync('/var/lib/dpkg/lock-frontend', { throwIfNoEntry: false });
  return lock !== undefined && readFileSync('/proc/locks', 'utf8').includes(`:${lock.ino} `);
}

/** Waits for another program's transaction. False if there is none, or the time to wait is over. */
export async function awaitDpkg(
  { clock, signal }: ProviderContext,
  deadline = clock.elapsed() + limits.systemLockMs,
): Promise<boolean> {
  const mayWait = (): boolean => isDpkgBusy() && !signal.aborted && clock.elapsed() < deadline;
  if (!mayWait()) return false;
  while (mayWait()) await sleep(clock, 1000, signal);
  return true;
}

/** In the middle of someone else's upgrade, a healthy package looks broken. */
async function settledListing(names: string[], context: ProviderContext): Promise<DpkgListing> {
  const deadline = context.clock.elapsed() + limits.systemLockMs;
  for (;;) {
    const listing = parseDpkgListing(await toolOutput(context, ['dpkg-query', '--show', `--showformat=${dpkgFormat}`]));
    const hasBroken = names.some((name) => listing.packages.get(name)?.status === 'broken');
    if (!hasBroken || !(await awaitDpkg(context, deadline))) return listing;
  }
}

async function read(names: string[], context: ProviderContext): Promise<Map<string, PackageState>> {
  const { packages, providers } = await settledListing(names, context);
  const stateOf = (name: string): PackageState =>
    packages.get(name) ?? { status: 'missing', versions: [], held: false };
  const states = new Map(names.map((name) => [name, stateOf(name)]));
  // A name can be provided by one package and be a real package too. Only apt knows.
  const provided = names.filter((name) => providers.has(name) && stateOf(name).versions.length === 0);
  if (provided.length === 0) return states;
  const real = namesWithCandidate(await toolOutput(context, ['apt-cache', ...plainNames, 'policy', '--', ...provided]));
  for (const name of provided) {
    if (!real.has(name)) states.set(name, { ...stateOf(name), status: 'virtual', detail: providers.get(name) });
  }
  return states;
}

async function recover({ stderr }: CommandResult, context: ProviderContext): Promise<boolean> {
  if (stderr.includes('dpkg was interrupted')) {
    await runTool(context, ['dpkg', ...keepConfiguration, '--configure', '--pending'], transaction);
    return true;
  }
  if (/Sub-process|Could not get lock/.test(stderr)) return false;
  // One unreachable source fails the update, and the others are fetched all the same.
  await runTool(context, ['apt-get', '--quiet', 'update'], unattended);
  return true;
}

export function blameInAptOutput(failed: CommandResult, requests: PackageRequest[]): Map<string, string> {
  const reasons = new Map<string, string>();
  const note = (pattern: RegExp, reason: (...groups: string[]) => string): void => {
    for (const [, name = '', ...groups] of `${failed.stdout}\n${failed.stderr}`.matchAll(pattern)) {
      const asked = name.replace(/:native$/, '');
      reasons.set(asked, reason(asked, ...groups));
    }
  };
  note(/^E: Unable to locate package (\S+)$/gm, (name) => `No repository has a package named ${name}.`);
  note(/^E: Package '(.+)' has no installation candidate$/gm, (name) => `No repository has a version of ${name}.`);
  note(/^Package (\S+) is a virtual package provided by:\n((?: {2}.*\n)+)/gm, (name, list = '') => {
    return `${name} is a virtual package. Name one of those that provide it: ${list.match(/(?<=^ {2})\S+/gm)?.join(', ')}.`;
  });
  note(/^E: Version '.+' for '(.+)' was not found$/gm, (name) => `No repository has that version of ${name}.`);
  note(/^dpkg: error processing package (\S+) /gm, () => describeFailure('apt-get', failed));
  return new Map(
    requests.flatMap(({ name }) => {
      const reason = reasons.get(name);
      return reason === undefined ? [] : [[name, reason] as const];
    }),
  );
}

/**
 * If no package has the very name, apt takes a final `+` or `-` for "install" or "remove" what comes before it. So
 * `install app=1.0-` would remove app, and `install app+` would install it.
 */
function target({ name, version }: PackageRequest): string {
  if (version !== undefined) return `${name}=${version}${/[+-]$/.test(version) ? '+' : ''}`;
  return name.endsWith('+') ? `${name}:native` : name;
}

function effectsIn(simulation: string): Effects {
  const names = (pattern: RegExp): string[] => [...new Set(simulation.match(pattern))];
  return { removes: names(/(?<=^(Remv|Purg) )\S+/gm), installs: names(/(?<=^Inst )\S+/gm) };
}

export const apt: PackageManager = {
  tool: 'apt-get',
  databaseFiles: [dpkgStatusFile],
  read,
  transact: (verb, requests, context) =>
    runTool(context, [...aptGet, verb, '--', ...requests.map(target)], transaction),
  async dryRun(verb, requests, { after, hasHeld }, context) {
    const earlier = after.map((each) => `${target(each)}${each.verb === 'install' ? '+' : '-'}`);
    const options = ['--simulate', '-o', 'Dir::Log::Planner=', ...(hasHeld ? ['--allow-change-held-packages'] : [])];
    const argv = [...aptGet, ...options, verb, '--', ...earlier, ...requests.map(target)];
    const result = await runTool(context, argv, { ...unattended, outputBytes: limits.systemListingBytes });
    if (succeeded(result)) return effectsIn(result.stdout);
    return new Failure(/^E: (.*)/m.exec(result.stderr)?.[1] ?? describeFailure('apt-get', result));
  },
  recover,
  blame: blameInAptOutput,
  isStuck: ({ status, stderr }) =>
    status !== 100 || /Could not get lock|dpkg was interrupted|list of sources could not|--fix-broken/.test(stderr),
  hold: (held, names, context) =>
    toolOutput(context, ['apt-mark', ...plainNames, held ? 'hold' : 'unhold', '--', ...names], unattended),
};
