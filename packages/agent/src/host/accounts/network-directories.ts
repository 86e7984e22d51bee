// Accounts that are not in /etc/passwd or /etc/group may be in a directory, such as LDAP. `getent` exits with 2 both
// when there is no such account and when the directory is away. So before a name counts as missing, each network
// source of nsswitch.conf has to show that it is answering.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { inChunks } from '../paced.ts';
import type { CommandResult, RunCommand } from '../process/command.ts';
import { describeFailure, succeeded } from '../process/command.ts';
import { isDomainOnline } from './sssd-bus.ts';

export type Database = 'passwd' | 'group';

export interface DirectoryLookup {
  /** The fields of each row that was found, by the name or number that was asked for. */
  rows: Map<string, string[]>;
  /** Set if the keys without a row may exist all the same. It says why that can't be found out. */
  unavailable?: string;
}

const ask = (run: RunCommand, ...argv: string[]): Promise<CommandResult> =>
  run({ argv, timeoutMs: limits.fileToolMs, outputBytes: limits.systemListingBytes });

const textOf = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');

/** These read files of the machine, or ask one of its own services. */
const localSource = /^(files|compat|systemd|db|cache|cache_oslogin|altfiles|extrausers|usrfiles|mymachines)$/;

function listedSources(nsswitch: string, database: string): string[] {
  const line = new RegExp(`^[ \\t]*${database}[ \\t]*:([^#\\n]*)`, 'm').exec(nsswitch)?.[1] ?? '';
  return line.replace(/\[.*?\]/g, ' ').match(/\S+/g) ?? [];
}

/** The sources of a database that may use the network. `compat` does so only for the `+` lines of its `file`. */
export function networkSources(nsswitch: string, database: Database, file: string): string[] {
  const sources = listedSources(nsswitch, database);
  if (sources.includes('compat') && /^\+/m.test(file)) {
    sources.push(listedSources(nsswitch, `${database}_compat`)[0] ?? 'nis');
  }
  return [...new Set(sources)].filter((source) => !localSource.test(source));
}

/** The domains in use that are not the machine's own files, as sssd.conf(5) describes them. */
export function sssdDomains(configuration: string): string[] {
  const settings = new Map<string, string>();
  const declared = new Set<string>();
  let section = '';
  for (const line of configuration.split('\n')) {
    section = /^\s*\[(.+)\]/.exec(line)?.[1] ?? section;
    if (section.startsWith('domain/')) declared.add(section.slice('domain/'.length));
    const [, key, value = ''] = /^\s*(\w+)\s*=(.*)$/.exec(line) ?? [];
    if (key) settings.set(`${section} ${key}`, value.trim());
  }
  const listed = settings.get('sssd domains')?.split(/\s*,\s*/) ?? [];
  return [...declared].filter((name) => {
    const enabled = settings.get(`domain/${name} enabled`)?.toLowerCase() ?? String(listed.includes(name));
    return enabled === 'true' && settings.get(`domain/${name} id_provider`) !== 'files';
  });
}

/** An sssd that is offline says "no such user", so its back ends are asked. */
async function sssdTrouble(): Promise<string | undefined> {
  const folder = '/etc/sssd/conf.d';
  const snippets = existsSync(folder) ? readdirSync(folder).filter((name) => /^[^.].*\.conf$/.test(name)) : [];
  const files = ['/etc/sssd/sssd.conf', ...snippets.sort().map((name) => `${folder}/${name}`)];
  for (const domain of sssdDomains(files.map(textOf).join('\n'))) {
    // Before sssd 2.10, each domain had a bus of its own.
    const sockets = ['master', `dp_${domain}`].map((name) => `/var/lib/sss/pipes/private/sbus-${name}`);
    const socket = sockets.find((path) => existsSync(path));
    if (!socket) return 'sssd is not running';
    try {
      if (!(await isDomainOnline(socket, domain))) return `sssd has the domain ${domain} as offline`;
    } catch (error) {
      return `sssd doesn't tell whether ${domain} is online (${messageOf(error)})`;
    }
  }
  return undefined;
}

/** winbind too says "no such user" while it has no domain controller. */
async function winbindTrouble(run: RunCommand): Promise<string | undefined> {
  const { stderr } = await ask(run, 'testparm', '--suppress-prompt');
  if (!/^Server role: ROLE_(DOMAIN_MEMBER|ACTIVE_DIRECTORY_DC)/m.test(stderr)) return undefined;
  return succeeded(await ask(run, 'wbinfo', '--ping-dc')) ? undefined : 'winbind reaches no domain controller';
}

function isConfigured(source: string): boolean {
  if (source === 'ldap') return ['nslcd', 'libnss-ldap', 'ldap'].some((name) => existsSync(`/etc/${name}.conf`));
  if (source === 'hesiod') return existsSync('/etc/hesiod.conf');
  if (!/^nis(plus)?$/.test(source)) return true;
  const settings = ['/proc/sys/kernel/domainname', '/etc/defaultdomain', '/etc/yp.conf'];
  return settings.some((path) => /^[ \t]*[^\s#(]/m.test(textOf(path)));
}

/** Other modules tell glibc that they are unavailable. It then goes on to the files, which have root. */
async function moduleTrouble(run: RunCommand, database: Database, source: string): Promise<string | undefined> {
  if (!isConfigured(source)) return undefined;
  const askForRoot = (line: string): Promise<CommandResult> => ask(run, 'getent', '--service', line, database, 'root');
  if ((await askForRoot(`${source} [NOTFOUND=return] files`)).status === 2) return undefined;
  // The directory may have a root of its own.
  return succeeded(await askForRoot(source)) ? undefined : `the source "${source}" of nsswitch.conf isn't answering`;
}

async function installedOf(run: RunCommand, sources: string[]): Promise<string[]> {
  if (sources.length === 0) return [];
  const libraries = await ask(run, 'ldconfig', '--print-cache');
  return sources.filter((source) => !succeeded(libraries) || libraries.stdout.includes(`libnss_${source}.so`));
}

function troubleWith(run: RunCommand, database: Database, source: string): Promise<string | undefined> {
  if (source === 'sss') return sssdTrouble();
  return source === 'winbind' ? winbindTrouble(run) : moduleTrouble(run, database, source);
}

/** Adds the rows of these keys. A directory may spell a name otherwise, such as `kim@ad.example` for `Kim@AD.EXAMPLE`. */
async function addRows(run: RunCommand, getent: string[], keys: string[], answer: DirectoryLookup): Promise<void> {
  for (const chunk of inChunks(keys, limits.namesPerTool)) {
    const result = await ask(run, ...getent, '--', ...chunk);
    if (result.truncated || (result.status !== 0 && result.status !== 2)) {
      answer.unavailable = describeFailure('getent', result).replace(/\.$/, '');
      return;
    }
    const rows = (result.stdout.match(/.+/g) ?? []).map((line) => line.split(':'));
    const byKey = new Map(rows.flatMap((row) => [row[0], row[2]].map((key) => [key, row])));
    let matched = 0;
    for (const [index, key] of chunk.entries()) {
      const row = rows.length === chunk.length ? rows[index] : byKey.get(key);
      if (!row) continue;
      answer.rows.set(key, row);
      matched++;
    }
    if (matched === rows.length || chunk.length === 1) continue;
    // Nothing says which key the other rows belong to.
    for (const key of chunk) if (!answer.rows.has(key)) await addRows(run, getent, [key], answer);
  }
}

/** Looks up names or numbers in all sources. `mayLack` picks the keys whose absence needs no proof. */
export async function askDirectories(
  run: RunCommand,
  database: Database,
  keys: string[],
  mayLack: (key: string) => boolean = () => false,
): Promise<DirectoryLookup> {
  const answer: DirectoryLookup = { rows: new Map() };
  const missing = (): string[] => keys.filter((key) => !answer.rows.has(key) && !mayLack(key));
  await addRows(run, ['getent', database], keys, answer);
  if (answer.unavailable || missing().length === 0) return answer;
  const nsswitch = textOf('/etc/nsswitch.conf');
  const sources = await installedOf(run, networkSources(nsswitch, database, textOf(`/etc/${database}`)));
  // An agent that is not root can't read sssd's settings. That must not fail the names that were found.
  for (const source of sources) answer.unavailable ??= await troubleWith(run, database, source).catch(messageOf);
  if (answer.unavailable || sources.length === 0) return answer;
  // The directory may have come back just now. Naming the sources also goes past the misses that nscd remembers.
  await addRows(run, ['getent', '--service', listedSources(nsswitch, database).join(' '), database], missing(), answer);
  return answer;
}

export function unknownAccount(database: Database, key: string, unavailable: string): TrueupError {
  const kind = database === 'passwd' ? 'user' : 'group';
  return new TrueupError('directory-away', `Can't tell whether there is a ${kind} "${key}": ${unavailable}.`);
}

/**
 * A directory may answer `Kim@AD.EXAMPLE` with a `kim` that is not the machine's own `kim`. Cron and the account tools
 * go by name and would take the local one, so this gives an error for such a row. `namesake` has the row's name.
 */
export function clashOf(key: string, [name, , id]: string[], namesake: string[] | undefined): TrueupError | undefined {
  if (!namesake || namesake[2] === id || key === id) return undefined;
  return new TrueupError(
    'account-ambiguous',
    `The directory calls "${key}" "${name}" (${id}), but here that name belongs to another account (${namesake[2]}). Rename one of them.`,
  );
}
