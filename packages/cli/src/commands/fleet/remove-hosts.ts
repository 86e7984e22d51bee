import type { Decommission, RemovableHost, Removal, RemovalChoice } from '@trueup/shared/api/host-lifecycle';
import { removeInParts } from '@trueup/shared/api/remove-in-parts';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { duration, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult, stderr, stdout, warn } from '../../terminal/output.ts';
import { confirm } from '../../terminal/question.ts';
import { table } from '../../terminal/table.ts';
import { red, type Text, yellow } from '../../terminal/text.ts';
import { count, labelList, localTime, nameSome, relativeTime } from '../../terminal/wording.ts';
import { labelFilter } from './list-hosts.ts';

interface RemoveFlags extends JsonFlag, Omit<RemovalChoice, 'hosts'> {
  decommission?: boolean;
  yes?: boolean;
}

function candidateTable(hosts: RemovableHost[], { decommission }: RemoveFlags): Text[] {
  return table(hosts, {
    HOST: ({ name }) => name,
    CONNECTED: ({ connected, since }) => (connected ? 'yes' : since ? `no, left ${relativeTime(since)}` : 'never'),
    LABELS: ({ labels }) => labelList(labels),
    NOTE: ({ canDecommission, agentVersion }) =>
      decommission && !canDecommission ? yellow(`unable to decommission: agent ${agentVersion} is too old`) : '',
  });
}

function removeShown(
  client: Client,
  shown: RemovableHost[],
  { decommission, offlineFor }: RemoveFlags,
): Promise<Removal> {
  const done: Removal = { removed: [], skipped: [], unable: [] };
  const terms = { decommission, offlineFor };
  return removeInParts(shown, (hosts) => client.call('POST /removals', { body: { hosts, ...terms } }), done).catch(
    (error: unknown) => {
      if (done.removed.length > 0) warn(`${count(done.removed.length, 'host')} had been removed before this error.`);
      throw error;
    },
  );
}

function removalLines({ removed, skipped, unable }: Removal, { decommission }: RemoveFlags): Text[] {
  if (removed.length + skipped.length === 0) return ['No host matches.'];
  const ordered = decommission ? removed.length - unable.length : 0;
  return [
    `Removed ${count(removed.length, 'host')}${removed.length > 0 ? `: ${nameSome(removed)}` : ''}.`,
    ...skipped.map(({ name, reason }) => `${name} was left alone. ${reason}`),
    ...(ordered > 0 ? [`${count(ordered, 'agent')} will stop and be wiped. See "trueup hosts decommissions".`] : []),
  ];
}

async function removeMany(client: Client, names: string[], flags: RemoveFlags): Promise<void> {
  const body = { hosts: names.length > 0 ? names : undefined, label: flags.label, offlineFor: flags.offlineFor };
  const { hosts } = await client.call('POST /removals/preview', { body });
  if (hosts.length > 0) (flags.json ? stderr : stdout).print([...candidateTable(hosts, flags), '']);
  if (hosts.length > 0 && !flags.yes) {
    const wipe = flags.decommission ? ", and wipe each agent's key, journal and secrets" : '';
    await confirm(
      `Remove ${count(hosts.length, 'host')}${wipe}?`,
      'Nothing was removed. To remove without a question, add --yes.',
    );
  }
  const removal = await removeShown(client, hosts, flags);
  printResult(flags, removal, () => removalLines(removal, flags));
  if (removal.unable.length > 0) {
    warn(
      `Unable to decommission ${nameSome(removal.unable)}: the agent is too old, and goes on enforcing. Run "trueup-agent uninstall --purge" there.`,
    );
  }
  if (removal.skipped.length + removal.unable.length > 0) process.exitCode = 1;
}

export function addRemove(parent: Command): void {
  subcommand(
    parent,
    'remove [hosts...]',
    'Remove hosts from the fleet and revoke their keys. Nothing on a machine is undone. For more than one name, it asks.',
    'trueup hosts remove web-01',
    'trueup hosts remove --offline-for 7d',
    'trueup hosts remove --label rack=7 --decommission',
  )
    .option('--label <key=value>', 'The hosts with this label. May be repeated.', labelFilter)
    .option(
      '--offline-for <duration>',
      "The hosts that have been away this long. The server's outages don't count.",
      duration,
    )
    .option('--decommission', 'Also have each agent stop, and wipe its key, journal and secrets.')
    .option('-y, --yes', "Don't ask.")
    .action(async (names: string[], flags: RemoveFlags) => {
      const isFiltered = flags.label !== undefined || flags.offlineFor !== undefined;
      const [host] = names;
      if (host === undefined && !isFiltered)
        throw new TrueupError('usage', 'Name a host, or give --label or --offline-for.');
      const client = connect(parent);
      // Hosts belong to the fleet, and a filter that seemed to be narrowed would remove more than was meant.
      if (isFiltered && parent.optsWithGlobals<{ namespace?: string }>().namespace !== undefined)
        throw new TrueupError(
          'usage',
          '--label and --offline-for choose from the whole fleet, and take no --namespace.',
        );
      if (host === undefined || names.length > 1 || isFiltered || flags.decommission)
        return removeMany(client, names, flags);
      printResult(flags, await client.call('DELETE /hosts/:host', { params: { host } }), ({ message }) => [message]);
    });
}

const statusTexts: Record<Decommission['status'], Text> = {
  confirmed: 'confirmed',
  waiting: yellow('waiting'),
  unable: red('unable: its agent is too old'),
};

function decommissionLines(orders: Decommission[]): Text[] {
  if (orders.length === 0) return ['There are none.'];
  return table(orders, {
    HOST: ({ host }) => host,
    STATUS: ({ status }) => statusTexts[status],
    ORDERED: ({ orderedAt }) => localTime(orderedAt),
    BY: ({ by }) => by,
    CONFIRMED: ({ confirmedAt }) => confirmedAt && localTime(confirmedAt),
  });
}

export function addDecommissions(parent: Command): void {
  const description = 'List the hosts that were told to decommission, and whether they have confirmed.';
  subcommand(parent, 'decommissions', description, 'trueup hosts decommissions --unconfirmed')
    .option('--unconfirmed', 'Only those that have not.')
    .action(async (flags: JsonFlag & { unconfirmed?: boolean }) => {
      const query = flags.unconfirmed ? { confirmed: false } : {};
      const decommissions = await connect(parent).list('GET /decommissions', { query }, (page) => page.decommissions);
      printResult(flags, { decommissions }, () => decommissionLines(decommissions));
    });
}
