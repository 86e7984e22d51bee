import type { JoinTokenEntry } from '@trueup/shared/api/access';
import { bootstrapLine } from '@trueup/shared/protocol/bootstrap-line';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { duration, examples, type JsonFlag, pairs, positiveNumber, subcommand } from '../../command-line/options.ts';
import { printResult, stderr, warn } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { dim, type Text } from '../../terminal/text.ts';
import { labelList, relativeTime } from '../../terminal/wording.ts';

interface CreateFlags extends JsonFlag {
  label?: Record<string, string>;
  name?: string;
  uses?: number;
  ttl?: string;
  ephemeral?: string;
  paused?: boolean;
  bootstrap?: boolean;
}

export function define(command: Command): void {
  const example = `trueup join-token create --label role=web --name 'web-*'`;
  command.addHelpText('after', examples(example));

  subcommand(command, 'create', 'Make a join token. Only the token goes to stdout, and it is shown only once.', example)
    .option('--label <key=value>', 'A label that its hosts get. May be repeated.', pairs)
    .option('--name <pattern>', 'The names that its hosts may take: a name, a glob or a range. Default: any.')
    .option('--uses <count>', 'How many hosts may join with it. Default: 50,000.', positiveNumber)
    .option('--ttl <duration>', 'How long it lasts. Default: 1h.', duration)
    .option('--ephemeral <duration>', 'Remove each of its hosts once that has been away this long.', duration)
    .option('--paused', 'Its hosts change nothing until "trueup hosts resume".')
    .option('--bootstrap', 'Print one shell line that installs the agent and joins, in place of the token.')
    .action(async (flags: CreateFlags) => {
      const { label: labels, name, uses, ttl, ephemeral, paused } = flags;
      const body = { labels, name, uses, ttl, ephemeral, paused };
      const created = await connect(command).call('POST /join-tokens', { body });
      created.warnings.forEach(warn);
      const bootstrap = flags.bootstrap ? bootstrapLine(created.token) : undefined;
      printResult(flags, { ...created, bootstrap }, ({ token }) => [bootstrap ?? token]);
      if (flags.json || bootstrap || !process.stdout.isTTY) return;
      stderr.print([
        dim(`It expires ${relativeTime(created.expiresAt)}. On a host: trueup-agent install --join TOKEN`),
      ]);
    });

  subcommand(command, 'list', 'List the join tokens that have not expired.', 'trueup join-token list').action(
    async (flags: JsonFlag) => {
      printResult(flags, await connect(command).call('GET /join-tokens'), ({ joinTokens }) => tokenLines(joinTokens));
    },
  );

  subcommand(
    command,
    'revoke <id>',
    'Revoke a join token. Its hosts stay.',
    'trueup join-token revoke 3f9c1a7e',
  ).action(async (id: string, flags: JsonFlag) => {
    const done = await connect(command).call('DELETE /join-tokens/:id', { params: { id } });
    printResult(flags, done, ({ message }) => [message]);
  });
}

function tokenLines(tokens: JoinTokenEntry[]): Text[] {
  if (tokens.length === 0) return ['There are no join tokens.'];
  return table(tokens, {
    ID: ({ id }) => id,
    NAMES: ({ name }) => name ?? 'any',
    USED: ({ used, uses }) => (uses === undefined ? `${used}` : `${used} of ${uses}`),
    EXPIRES: ({ expiresAt }) => relativeTime(expiresAt),
    EPHEMERAL: ({ ephemeral }) => ephemeral,
    PAUSED: ({ paused }) => (paused ? 'yes' : ''),
    LABELS: ({ labels }) => labelList(labels),
  });
}
