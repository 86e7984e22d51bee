import type { HostFilter, HostState, HostStatus } from '@trueup/shared/api/hosts';
import type { ReplyOf } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { type JsonFlag, pairs, repeated, subcommand } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import type { Text } from '../../terminal/text.ts';
import { count, nameSome } from '../../terminal/wording.ts';
import { fleetSummary, hostTable, noHostsYet } from '../../views/hosts.ts';

const states = Object.keys({
  converged: true,
  converging: true,
  pending: true,
  drifted: true,
  failed: true,
  blocked: true,
  paused: true,
  ahead: true,
  unknown: true,
} satisfies Record<HostState, true>);

function stateList(text: string, earlier: string[] = []): string[] {
  const given = text.split(',');
  if (given.every((state) => states.includes(state))) return [...earlier, ...given];
  throw new InvalidArgumentError(`A state is one of ${states.join(', ')}.`);
}

export function labelFilter(text: string, earlier?: string[]): string[] {
  pairs(text);
  return repeated(text, earlier);
}

type Flags = JsonFlag &
  HostFilter & { offline?: boolean; securityUpdates?: boolean; rebootRequired?: boolean; olderThan?: string };
type Found = ReplyOf<'GET /hosts'>;

async function findHosts(client: Client, query: HostFilter): Promise<Found> {
  let unreported: string[] | undefined;
  const hosts = await client.list('GET /hosts', { query }, (page) => {
    if (page.unreported) unreported = (unreported ?? []).concat(page.unreported);
    return page.hosts;
  });
  return { hosts, unreported };
}

const asksOfUpdates = (query: HostFilter): boolean =>
  Boolean(query.updates || query['security-updates'] || query['reboot-required']);

function listLines(hosts: HostStatus[], query: HostFilter): Text[] {
  if (hosts.length === 0) return [Object.keys(query).length > 0 ? 'No host matches.' : noHostsYet];
  return [...hostTable(hosts, { labels: true, updates: asksOfUpdates(query) }), '', fleetSummary(hosts)];
}

/** An empty list reads as "all are patched", so say when it may mean something else. */
async function warnOfGaps(client: Client, query: HostFilter, { hosts, unreported = [] }: Found): Promise<void> {
  if (unreported.length > 0) {
    const cause = asksOfUpdates(query) ? 'not reported this' : 'reported no packages';
    warn(`Not searched, having ${cause}: ${count(unreported.length, 'host')} (${nameSome(unreported)}).`);
  }
  const { below, 'older-than': olderThan, ...unbounded } = query;
  if (hosts.length > 0 || (below ?? olderThan) === undefined) return;
  const anyVersion = await client.call('GET /hosts', { query: { ...unbounded, limit: 1 } });
  if (anyVersion.hosts.length === 0) warn(`No host that was searched has "${query.package}" in any version.`);
}

export function addList(parent: Command): void {
  subcommand(
    parent,
    'list',
    'List hosts. A host must fit every filter.',
    'trueup hosts list --label role=web --state failed,drifted',
    'trueup hosts list --fact os.family=debian',
    'trueup hosts list --package openssl --older-than 3.0.14',
    'trueup hosts list --security-updates',
  )
    .addOption(new Option('--state <state>', 'In one of these states.').choices(states).argParser(stateList))
    .option('--label <key=value>', 'With this label. May be repeated.', labelFilter)
    .option('--policy <name>', 'Holding this policy: NAME or NAMESPACE/NAME.')
    .option('--fact <path[=value]>', 'With this fact, or this value of it. May be repeated.', repeated)
    .option('--package <name>', 'With this package installed.')
    .option('--older-than <version>', 'With --package: in a version below this one. Epochs count if it has one.')
    .option('--below <version>', "The same, but in dpkg's order also on hosts that use rpm.")
    .option('--updates', 'With pending updates.')
    .option('--security-updates', 'With pending security updates.')
    .option('--reboot-required', 'In need of a reboot, as its system says.')
    .option('--draining', 'Draining, or with an undrain that is not complete.')
    .option('--search <text>', 'With this in their name.')
    .addOption(new Option('--connected', 'Connected now.').conflicts('offline'))
    .option('--offline', 'Not connected now.')
    .action(async ({ json, offline, securityUpdates, rebootRequired, olderThan, ...filter }: Flags) => {
      if ((filter.below ?? olderThan) !== undefined && filter.package === undefined) {
        const flag = olderThan === undefined ? '--below' : '--older-than';
        throw new TrueupError('usage', `${flag} needs --package, to say whose version is meant.`);
      }
      const client = connect(parent);
      const { namespace } = client;
      const query = {
        ...filter,
        ...(olderThan !== undefined && { 'older-than': olderThan }),
        ...(offline && { connected: false }),
        ...(securityUpdates && { 'security-updates': true }),
        ...(rebootRequired && { 'reboot-required': true }),
        ...(namespace && { namespace }),
      };
      const found = await findHosts(client, query);
      printResult({ json }, found, ({ hosts }) => listLines(hosts, query));
      await warnOfGaps(client, query, found);
    });
}
