import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { CronSpec } from '@trueup/shared/resources/cron';
import { type Accounts, lookUpAccounts } from '../../host/accounts/accounts.ts';
import { mapPaced } from '../../host/paced.ts';
import { failureTo } from '../common/batch.ts';
import { isExpected, needsOf, providedBy } from '../common/edges.ts';
import { defineProvider, Failure, type ProviderContext } from '../provider.ts';
import { entryProvider } from './file.ts';
import type { EntrySpec, ObservedEntry } from './observe-entry.ts';
import { missingAccount } from './ownership.ts';

/** Its inverse is the earlier file, in `blob`. */
type Spec = CronSpec & Pick<EntrySpec, 'blob' | 'mode' | 'owner' | 'group'>;

interface ObservedCron {
  file: Resource<EntrySpec>;
  entry: ObservedEntry;
}

/** Debian's cron refuses a longer command. */
const longestCommand = 990;

/** Cron reads only names of letters, digits, `_` and `-`. A digest keeps other labels apart. */
export function cronPath(label: string): string {
  const plain = label.replace(/[^\w-]/g, '_').slice(0, 64);
  return `/etc/cron.d/trueup-${plain}${plain === label ? '' : `-${sha256(label).slice(0, 12)}`}`;
}

/** Cron drops blanks around a value and a pair of quotes, and knows no escapes. */
function variableLine([name, value]: [string, string]): string {
  const quote = value.includes('"') ? "'" : '"';
  return /^$|^["'\s]/.test(value) ? `${name}=${quote}${value}${quote}` : `${name}=${value}`;
}

/** Undefined if no line means the same to every cron: they differ on backslashes, and take one short line. */
function inlineCommand(command: string): string | undefined {
  const escaped = command.replaceAll('%', '\\%');
  return /\\[\\%]|\\$|[\n\r]/.test(command) || Buffer.byteLength(escaped) > longestCommand ? undefined : escaped;
}

const scriptOf = ({ command = '' }: CronSpec): string => command.replace(/^\s+|\n+$/g, '');

function render(label: string, spec: CronSpec, user: string): string {
  const inline = inlineCommand(scriptOf(spec));
  // The command then stands in comments, and the job reads it from there.
  const script = inline === undefined ? scriptOf(spec).split('\n') : [];
  const command = inline ?? `eval "$(/bin/sed -n 's/^#| //p' ${cronPath(label)})"`;
  return [
    `# Managed by Trueup as cron:${label}. Changes here are undone.`,
    ...Object.entries(spec.env ?? {})
      .sort()
      .map(variableLine),
    ...script.map((line) => `#| ${line}`),
    `${spec.schedule?.trim()} ${user} ${command}\n`,
  ].join('\n');
}

function fileSpecOf(
  { name, spec, sensitive }: Resource<Spec>,
  accounts: Accounts,
  context: ProviderContext,
): EntrySpec {
  if (spec.state === 'absent') return { state: 'absent' };
  if (spec.blob) return spec;
  const { user: wanted = 'root' } = spec;
  const user = accounts.user(wanted);
  if (!user && !isExpected(context, `user:${wanted}`)) throw missingAccount('user', wanted);
  if (user && accounts.user(user.name)?.uid !== user.uid) {
    throw new TrueupError(
      'account-ambiguous',
      `Cron goes by name, and "${user.name}" is both the user ${user.uid} and another account. Rename one of them.`,
    );
  }
  const file = { content: render(name, spec, user?.name ?? wanted), owner: String(process.geteuid?.() ?? 0) };
  if (!sensitive) return { ...file, mode: '0644' };
  const readsItself = user && user.uid !== 0 && inlineCommand(scriptOf(spec)) === undefined;
  return readsItself ? { ...file, mode: '0640', group: String(user.gid) } : { ...file, mode: '0600' };
}

async function observe(resources: Resource<Spec>[], context: ProviderContext): Promise<(ObservedCron | Failure)[]> {
  const accounts = await lookUpAccounts(context, { users: resources.map(({ spec }) => spec.user ?? 'root') });
  const files = await mapPaced(
    resources,
    (resource) => ({ ...resource, name: cronPath(resource.name), spec: fileSpecOf(resource, accounts, context) }),
    (error, { id }) => failureTo(`read ${id}`, error),
  );
  const valid = files.filter((file): file is Resource<EntrySpec> => !(file instanceof Failure));
  const entries = (await entryProvider.observe(valid, context)).values();
  return files.map((file) => {
    if (file instanceof Failure) return file;
    const entry = entries.next().value ?? {};
    return entry instanceof Failure ? entry : { file, entry };
  });
}

export const cronProvider = defineProvider<Spec, ObservedCron>({
  kind: 'state',
  type: 'cron',
  tools: [{ programs: ['cron', 'crond'], packages: 'cron or cronie' }],
  needsRealMachine: false,
  observe,
  diff: (_resource, { file, entry }) => entryProvider.diff(file, entry, false),
  apply: (work, context) =>
    entryProvider.apply(
      work.map((item) => ({ ...item, resource: item.observed.file, observed: item.observed.entry })),
      context,
    ),
  async inverse(_resource, { file, entry }, context) {
    const earlier = await entryProvider.inverse(file, entry, context);
    return earlier?.blob || earlier?.state === 'absent' ? earlier : undefined;
  },
  lock: ({ name }) => `path:${cronPath(name)}`,
  needs: ({ name, spec }) => (spec.state === 'absent' ? [] : needsOf(cronPath(name), { owner: spec.user })),
  provides: ({ name, spec }) => providedBy(cronPath(name), spec.state),
  watches: ({ name }) => [{ path: cronPath(name) }],
});
