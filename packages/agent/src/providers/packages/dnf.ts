import { append } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { rpmDatabases } from '../../host/package-databases.ts';
import type { CommandResult } from '../../host/process/command.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';
import { ignoringLocks, isDnf5, lockFiles, readLocks } from '../../host/updates/dnf-locks.ts';
import { runTool, type ToolOptions, toolOutput } from '../common/run-tool.ts';
import { Failure, type ProviderContext } from '../provider.ts';
import { hasTable, parseDnfRows, showingTable } from './dnf-table.ts';
import type { Effects, PackageManager, PackageRequest, PackageState, Verb } from './package-manager.ts';

const rpmFormat = '%{NAME}\\t%{ARCH}\\t%{EPOCHNUM}\\t%{VERSION}\\t%{RELEASE}\\n';

export const unattended: ToolOptions = {
  // dnf waits for its own locks, unless it is set to `exit_on_lock`. It never waits for rpm's.
  locked: /already locked by|(can't create|Failed to obtain rpm) transaction lock|Could not run transaction[\s\S]*lock/,
  timeoutMs: limits.packageTransactionMs,
};

const bareName = (name: string): string => name.replace(/:.*/, '');

/** The ways to write a version, the fullest first. */
export function rpmVersionForms(epoch: string, version: string, release: string): string[] {
  return [`${epoch}:${version}-${release}`, `${epoch}:${version}`, `${version}-${release}`, version];
}

export function parseRpmListing(listing: string, held: Set<string>, names: string[]): Map<string, PackageState> {
  const versions = new Map<string, string[][]>();
  for (const line of listing.split('\n')) {
    const [name = '', architecture, epoch = '', version = '', release] = line.split('\t');
    if (release === undefined) continue;
    const forms = rpmVersionForms(epoch, version, release);
    for (const key of [name, `${name}:${architecture}`]) append(versions, key, forms);
  }
  const stateOf = (name: string): PackageState => ({
    status: versions.has(name) ? 'installed' : 'missing',
    versions: versions.get(name) ?? [],
    held: held.has(bareName(name)),
    orders: ['rpm'],
  });
  return new Map(names.map((name) => [name, stateOf(name)]));
}

async function read(names: string[], context: ProviderContext): Promise<Map<string, PackageState>> {
  const listing = await toolOutput(context, ['rpm', '--query', '--all', '--queryformat', rpmFormat]);
  const states = parseRpmListing(listing, await readLocks(context), names);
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

/** Before 5.4.3, dnf 5 refuses `--`. None is needed, since a package's name starts with a letter or a digit. */
function dnfCommand(verb: Verb, requests: PackageRequest[], options: string[], root: string): string[] {
  // dnf 5 lets its settings overrule `strict`, and would then succeed without the packages that it lacks.
  const strict = isDnf5(root) ? ['skip_unavailable=0', 'skip_broken=0'] : ['strict=1'];
  const settings = [...strict, 'clean_requirements_on_remove=0'].map((each) => `--setopt=${each}`);
  return [
    'dnf',
    ...settings,
    ...showingTable,
    ...options,
    verb === 'install' ? 'install' : 'remove',
    ...requests.map(target),
  ];
}

/** The targets that dnf didn't find. dnf 4 names them in one line, and dnf 5 in a line each. */
function unmatchedIn(stderr: string): Set<string> {
  const lines = stderr.matchAll(/(?:Unable to find a match|^No match for argument): (.+)/gm);
  return new Set([...lines].flatMap(([, targets = '']) => targets.split(' ')));
}

function blameInDnfOutput({ stdout, stderr }: CommandResult, requests: PackageRequest[]): Map<string, string> {
  const unmatched = unmatchedIn(stderr);
  const filtered = /^All matches were filtered out .* argument: (\S+)|^Argument '(\S+)' matches only .*excluded/gm;
  const excluded = new Set([...`${stdout}\n${stderr}`.matchAll(filtered)].map(([, dnf4, dnf5]) => dnf4 ?? dnf5));
  const blamed = new Map<string, string>();
  for (const request of requests) {
    const { name, version } = request;
    if (excluded.has(target(request))) {
      const what = version === undefined ? name : `that version of ${name}`;
      blamed.set(name, `An exclude, a version lock or a module of dnf hides ${what}.`);
    } else if (unmatched.has(target(request))) {
      blamed.set(name, `No repository has ${version === undefined ? 'a package named' : 'that version of'} ${name}.`);
    }
  }
  return blamed;
}

export function effectsInDnfTable(table: string): Effects {
  const rows = parseDnfRows(table);
  const removes = rows.flatMap((row) => (row.isRemoval ? [row] : row.replaces)).map(({ name }) => name);
  const installs = rows.filter(({ isRemoval }) => !isRemoval).map(({ name }) => name);
  return { removes: [...new Set(removes)], installs: [...new Set(installs)] };
}

export const dnf: PackageManager = {
  tool: 'dnf',
  databaseFiles: [...rpmDatabases.map((file) => `/${file}`), ...Object.values(lockFiles)],
  read,
  transact: (verb, requests, context) =>
    runTool(context, dnfCommand(verb, requests, ['--assumeyes'], context.root), { ...unattended, outlive: true }),
  async dryRun(verb, requests, { hasHeld }, context) {
    const unlocked = hasHeld ? [ignoringLocks[isDnf5(context.root) ? 'dnf5' : 'dnf4']] : [];
    const argv = dnfCommand(verb, requests, ['--assumeno', '--cacheonly', ...unlocked], context.root);
    const result = await runTool(context, argv, { ...unattended, outputBytes: limits.systemListingBytes });
    if (succeeded(result) || hasTable(result.stdout)) return effectsInDnfTable(result.stdout);
    const cause = /^(?:Error|Failed to resolve the transaction):\s*(.*)/m.exec(result.stderr)?.[1];
    return new Failure(cause ?? describeFailure('dnf', result));
  },
  async recover({ stderr }, context) {
    if (unmatchedIn(stderr).size === 0 && !/(Error downloading|Failed to download) packages/.test(stderr)) return false;
    await runTool(context, ['dnf', 'clean', 'expire-cache'], unattended);
    return true;
  },
  blame: blameInDnfOutput,
  isStuck: ({ status, stderr }) => status !== 1 || /Failed to download metadata|no enabled repositories/.test(stderr),
  hold: (held, names, context) =>
    toolOutput(context, ['dnf', 'versionlock', held ? 'add' : 'delete', ...names.map(bareName)], unattended),
};
