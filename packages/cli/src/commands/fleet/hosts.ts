import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { readOpenRuns } from '../../api/runs.ts';
import { examples, type JsonFlag, pairs, subcommand } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import { count, labelList, nameSome } from '../../terminal/wording.ts';
import { hostDetailLines } from '../../views/hosts.ts';
import { addDrain } from './drain.ts';
import { addPause, addResume } from './holds.ts';
import { addList } from './list-hosts.ts';
import { addDecommissions, addRemove } from './remove-hosts.ts';
import { addRename } from './rename-host.ts';

export function define(command: Command): void {
  command.addHelpText('after', examples('trueup hosts list --state failed', 'trueup hosts show web-01'));
  for (const add of [
    addList,
    addShow,
    addLabel,
    addPause,
    addResume,
    addDrain,
    addRetry,
    addEndTurn,
    addResync,
    addRekey,
    addRename,
    addRemove,
    addDecommissions,
  ])
    add(command);
}

function addShow(parent: Command): void {
  subcommand(
    parent,
    'show <host>',
    "Show a host's policies, troubles, open runs and latest operations.",
    'trueup hosts show web-01',
  )
    .option('--resources', 'List every resource, not only those that have not converged.')
    .option('--facts', 'List its facts.')
    .option('--updates', 'List its pending updates.')
    .action(async (host: string, flags: JsonFlag & { resources?: boolean; facts?: boolean; updates?: boolean }) => {
      const client = connect(parent);
      const detail = await client.call('GET /hosts/:host', { params: { host } });
      const runs = await readOpenRuns(client, host);
      printResult(flags, { ...detail, runs }, () => hostDetailLines(detail, runs, flags));
    });
}

type LabelChanges = Record<string, string | null>;

function labelChanges(text: string, earlier: LabelChanges = {}): LabelChanges {
  return { ...earlier, ...(/^[^=]+-$/.test(text) ? { [text.slice(0, -1)]: null } : pairs(text)) };
}

function addLabel(parent: Command): void {
  subcommand(parent, 'label', "Set or remove a host's labels.", 'trueup hosts label web-01 role=web rack=7 canary-')
    .argument('<host>', 'The name of a host.')
    .argument('<labels...>', 'KEY=VALUE sets a label, and KEY- removes one.', labelChanges)
    .action(async (host: string, body: LabelChanges, flags: JsonFlag) => {
      const status = await connect(parent).call('PATCH /hosts/:host/labels', { params: { host }, body });
      printResult(flags, status, ({ labels }) => [`${host} now has ${labelList(labels) || 'no labels'}.`]);
    });
}

function addRetry(parent: Command): void {
  const description = 'Try failed, flapping and interrupted resources again now.';
  subcommand(parent, 'retry <host>', description, 'trueup hosts retry web-01').action(
    async (host: string, flags: JsonFlag) => {
      const status = await connect(parent).call('POST /hosts/:host/retry', { params: { host } });
      printResult(flags, status, ({ connected }) => [`${host} tries again ${connected ? 'now' : 'when it is back'}.`]);
    },
  );
}

function addEndTurn(parent: Command): void {
  const description =
    "End a host's turn to reboot, though it has not come back or converged. The next host may then go.";
  subcommand(parent, 'end-turn <host>', description, 'trueup hosts end-turn web-01').action(
    async (host: string, flags: JsonFlag) => {
      const status = await connect(parent).call('POST /hosts/:host/end-turn', { params: { host } });
      printResult(flags, status, () => [`The turn of ${host} has ended, so the next host may reboot.`]);
    },
  );
}

async function resync(client: Client, host: string | undefined): Promise<{ resynced: string[] }> {
  if (host !== undefined) return client.call('POST /hosts/:host/resync', { params: { host } });
  const reply = await client.call('POST /resync');
  if (reply.unknown.length > 0) {
    warn(`This server has no record of ${reply.unknown.join(', ')}. Resync each by name if it belongs to the fleet.`);
  }
  return reply;
}

function addResync(parent: Command): void {
  subcommand(
    parent,
    'resync [host]',
    "Give a host that is ahead this server's catalog, in place of the one that it holds.",
    'trueup hosts resync web-01',
    'trueup hosts resync --all',
  )
    .option('--all', 'Every known host that is ahead. After a restore, this lets catalogs go out again.')
    .action(async (host: string | undefined, flags: JsonFlag & { all?: boolean }) => {
      if ((host === undefined) !== Boolean(flags.all)) throw new TrueupError('usage', 'Name either one host or --all.');
      printResult(flags, await resync(connect(parent), host), ({ resynced }) => [
        resynced.length > 0
          ? `Resynced ${count(resynced.length, 'host')}: ${nameSome(resynced)}.`
          : 'No host needed a resync.',
      ]);
    });
}

function addRekey(parent: Command): void {
  const description = 'Have a host replace its key. The old key stops working once the new one is used.';
  subcommand(parent, 'rekey [host]', description, 'trueup hosts rekey web-01', 'trueup hosts rekey --all')
    .option('--all', 'Every host.')
    .action(async (host: string | undefined, flags: JsonFlag & { all?: boolean }) => {
      if ((host === undefined) !== Boolean(flags.all)) throw new TrueupError('usage', 'Name either one host or --all.');
      const client = connect(parent);
      const done =
        host !== undefined ? client.call('POST /hosts/:host/rekey', { params: { host } }) : client.call('POST /rekey');
      printResult(flags, await done, ({ message }) => [message]);
    });
}
