import type { HostStatus } from '@trueup/shared/api/hosts';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isChosen } from '@trueup/shared/hold-choice';
import { type Command, Option } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { duration, type JsonFlag, repeated, subcommand } from '../../command-line/options.ts';
import { printResult, stderr, warn } from '../../terminal/output.ts';
import { confirm } from '../../terminal/question.ts';
import { indent } from '../../terminal/text.ts';
import { count } from '../../terminal/wording.ts';
import { deliveryAdvice, describeHold, holdLines } from '../../views/holds.ts';

export function addPause(parent: Command): void {
  subcommand(
    parent,
    'pause <host>',
    'Hold a host, or one of its resources: drift is reported, and nothing is changed. Holds add up.',
    'trueup hosts pause web-01 --for 2h --reason "Debugging the outage"',
  )
    .option('--for <duration>', 'How long the hold lasts.', duration, '1h')
    .option('--reason <text>', 'Why, for everyone who sees the hold.')
    .option('--resource <id>', 'Hold only this resource, such as file:/etc/motd.')
    .action(async (host: string, { json, ...body }: JsonFlag & { for: string; reason?: string; resource?: string }) => {
      const status = await connect(parent).call('POST /hosts/:host/pause', { params: { host }, body });
      printResult({ json }, status, () => [
        ...holdLines(status).map((line) => `${host}: ${line}`),
        ...deliveryAdvice([status]),
      ]);
    });
}

interface Choice {
  resource?: string;
  hold?: string[];
  mine?: boolean;
}

/** Asks if the choice takes in someone else's hold. Gives the ETag of the holds that it went by. */
async function confirmOthers(
  client: Client,
  host: string,
  { resource, hold: ids }: Choice,
): Promise<string | undefined> {
  const { name } = await client.call('GET /whoami');
  const { reply, tag } = await client.callTagged('GET /hosts/:host', { params: { host } });
  const ending = reply.holds.filter((hold) => hold.setOn === 'server' && isChosen(hold, { resource, ids }));
  const others = ending.filter(({ by }) => by !== name);
  if (others.length === 0) return tag;
  stderr.print([
    `This ends ${count(others.length, 'hold')} that someone else set on ${host}:`,
    ...indent(others.map(describeHold)),
  ]);
  if (others.length < ending.length) stderr.print(['--mine ends only your own.']);
  await confirm(`End ${others.length === 1 ? 'it' : 'them'}?`, 'Add --yes to end it.');
  return tag;
}

async function resume(client: Client, host: string, body: Choice, asks: boolean): Promise<HostStatus> {
  const tag = asks ? await confirmOthers(client, host, body) : undefined;
  const headers = tag === undefined ? undefined : { 'if-match': tag };
  return client.call('POST /hosts/:host/resume', { params: { host }, body, headers }).catch((error: unknown) => {
    if (codeOf(error) === 'invalid-request' && /has no "(hold|mine)"/.test(messageOf(error))) {
      throw new TrueupError('invalid-request', 'The server is too old for --hold and --mine. No hold was ended.');
    }
    if (codeOf(error) !== 'precondition-failed') throw error;
    const message = `The holds or labels of ${host} have changed meanwhile, so no hold was ended. Run the command again.`;
    throw new TrueupError('precondition-failed', message);
  });
}

export function addResume(parent: Command): void {
  subcommand(
    parent,
    'resume <host>',
    'End the holds that "hosts pause" set. On a terminal, it asks before it ends someone else\'s.',
    'trueup hosts resume web-01 --mine',
    'trueup hosts resume web-01 --hold 3fa9c01b',
  )
    .addOption(new Option('--hold <id>', 'End only this hold. May be repeated.').argParser(repeated).conflicts('mine'))
    .option('--mine', "End only the holds that were set under your token's name.")
    .option('--resource <id>', 'End only the holds of this resource.')
    .option('-y, --yes', "Don't ask.")
    .action(async (host: string, { json, yes, ...choice }: JsonFlag & Choice & { yes?: boolean }) => {
      if (choice.hold?.includes(''))
        throw new TrueupError('usage', `--hold needs an id. See "trueup hosts show ${host}".`);
      // A script that was started from a terminal has it as its input, but mostly not as its output.
      const asks = process.stdin.isTTY && process.stdout.isTTY && !yes && !choice.mine;
      const status = await resume(connect(parent), host, choice, asks);
      const left = holdLines(status);
      printResult({ json }, status, () =>
        left.length === 0
          ? [`${host} has no holds now.`]
          : [`${host} still has ${count(left.length, 'hold')}:`, ...indent(left)],
      );
      if (status.holds.some(({ setOn }) => setOn === 'host')) {
        warn(`A hold that was set on ${host} itself ends with "trueup-agent resume" there.`);
      }
    });
}
