import { append } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { readText } from '../../host/files/whole-files.ts';
import type { CommandResult } from '../../host/process/command.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { runTool, type ToolOptions, toolOutput } from '../common/run-tool.ts';
import { Failure, type ProviderContext } from '../provider.ts';
import type { Effects, PackageManager, PackageRequest, PackageState } from './package-manager.ts';

const lockList = '/etc/dnf/plugins/versionlock.list';
const rpmFormat = '%{NAME}\\t%{ARCH}\\t%{EPOCHNUM}\\t%{VERSION}\\t%{RELEASE}\\n';

export const unattended: ToolOptions = {
  // dnf waits for its own locks, unless it is set to `exit_on_lock`. It never waits for rpm's.
  locked: /already locked by|(can't create|Failed to obtain rpm) transaction lock|Could not run transaction[\s\S]*lock/,
  timeoutMs: limits.packageTransactionMs,
};
const dnfCommand = ['dnf', '--setopt=strict=1', '--setopt=clean_requirements_on_remove=0'];

const bareName = (name: string): string => name.replace(/:.*/, '');

/** The ways to write a version, the fullest first. */
export function rpmVersionForms(epoch: string, version: string, release: string): string[] {
  return [`${epoch}:${version}-${release}`, `${epoch}:${version}`, `${version}-${release}`, version];
}

export function parseRpmListing(listing: string, locks: string, names: string[]): Map<string, PackageState> {
  const versions = new Map<string, string[][]>();
  for (const line of listing.split('\n')) {
    const [name = '', architecture, epoch = '', version = '', release] = line.split('\t');
    if (release === undefined) continue;
    const forms = rpmVersionForms(epoch, version, release);
    for (const key of [name, `${name}:${architecture}`]) append(versions, key, forms);
  }
  // A lock is `NAME-EPOCH:VERSION-RELEASE.*`, or `EPOCH:NAME-VERSION-RELEASE.*` from older plugins.
  const held = new Set([...locks.matchAll(/^(?:\d+:)?([^#!\s]\S*)-[^-\s]+-[^-\s]+$/gm)].map(([, name]) => name));
  const stateOf = (name: string): PackageState => ({
    status: versions.has(name) ? 'installed' : 'missing',
    versions: versions.get(name) ?? [],
    held: held.has(bareName(name)),
  });
  return new Map(names.map((name) => [name, stateOf(name)]));
}

async function read(names: string[], context: ProviderContext): Promise<Map<string, PackageState>> {
  const listing = await toolOutput(context, ['rpm', '--query', '--all', '--queryformat', rpmFormat]);
  const states = parseRpmListing(listing, (await readText(context, lockList)) ?? '', names);
  const missing = names.filter((name) => states.get(name)?.status === 'missing');
  if (missing.length === 0) return states;
  // Its exit status counts the names that nothing provides.
  const query = ['rpm', '--query', '--whatprovides', '--queryformat', '[%{PROVIDENAME}\\t%{=NAME}\\n]', '--'];
  const { stdout } = await runTool(context, [...query, ...missing], { outputBytes: limits.systemListingBytes });
  for (const [, name = '', provider] of stdout.matchAll(/^(.+)\t(.+)$/gm)) {
    const state = states.get(name);
    if (state?.status === 'missing') states.set(name, { ...state, status: 'provided', detail: provider });
  }
  return states;
}

function target({ name, version }: PackageRequest): string {
  const [bare, architecture] = name.split(':');
  return `${bare}${version === undefined ? '' : `-${version}`}${architecture === undefined ? '' : `.${architecture}`}`;
}

const unmatched = /Unable to find a match: (.+)/;

function blameInDnfOutput({ stderr }: CommandResult, requests: PackageRequest[]): Map<string, string> {
  const targets = new Set(unmatched.exec(stderr)?.[1]?.split(' '));
  const reason = ({ name, version }: PackageRequest): string =>
    `No repository has ${version === undefined ? 'a package named' : 'that version of'} ${name}.`;
  return new Map(requests.filter((each) => targets.has(target(each))).map((each) => [each.name, reason(each)]));
}

/** Reads the table that dnf shows before it asks. A row starts with one space, and a long one goes on with more. */
function effectsInDnfTable(table: string): Effects {
  const effects = { removes: new Set<string>(), installs: new Set<string>() };
  let section: Set<string> | undefined;
  for (const line of table.split('\n')) {
    if (/^Removing\b.*:$/.test(line)) section = effects.removes;
    else if (/^(Installing|Upgrading|Downgrading|Reinstalling)\b.*:$/.test(line)) section = effects.installs;
    else if (/^\S/.test(line)) section = undefined;
    const name = /^ (\S+)/.exec(line)?.[1];
    if (name) section?.add(name);
    const replaced = /^ +replacing +(\S+)\.\w+( |$)/.exec(line)?.[1];
    if (replaced) effects.removes.add(replaced);
  }
  return { removes: [...effects.removes], installs: [...effects.installs] };
}

export const dnf: PackageManager = {
  tool: 'dnf',
  databaseFiles: ['/var/lib/rpm/rpmdb.sqlite', '/usr/lib/sysimage/rpm/rpmdb.sqlite', '/var/lib/rpm/Packages', lockList],
  read,
  transact(verb, requests, context) {
    const argv = [
      ...dnfCommand,
      '--assumeyes',
      verb === 'install' ? 'install' : 'remove',
      '--',
      ...requests.map(target),
    ];
    return runTool(context, argv, { ...unattended, outlive: true });
  },
  async dryRun(verb, requests, { hasHeld }, context) {
    const options = ['--assumeno', '--cacheonly', ...(hasHeld ? ['--disableplugin=versionlock'] : [])];
    const argv = [...dnfCommand, ...options, verb === 'install' ? 'install' : 'remove', '--', ...requests.map(target)];
    const result = await runTool(context, argv, { ...unattended, outputBytes: limits.systemListingBytes });
    if (succeeded(result) || /^Transaction Summary/m.test(result.stdout)) return effectsInDnfTable(result.stdout);
    return new Failure(/^Error:\s*(.*)/m.exec(result.stderr)?.[1] ?? describeFailure('dnf', result));
  },
  async recover({ stderr }, context) {
    if (!unmatched.test(stderr) && !stderr.includes('Error downloading packages')) return false;
    await runTool(context, ['dnf', 'clean', 'expire-cache'], unattended);
    return true;
  },
  blame: blameInDnfOutput,
  isStuck: ({ status, stderr }) => status !== 1 || /Failed to download metadata|no enabled repositories/.test(stderr),
  hold: (held, names, context) =>
    toolOutput(context, ['dnf', 'versionlock', held ? 'add' : 'delete', '--', ...names.map(bareName)], unattended),
};
