import type { Role } from '@trueup/shared/api/route';
import type { TokenEntry } from '@trueup/shared/api/tokens';
import { type Command, Option } from 'commander';
import { connect } from '../../api/client.ts';
import { duration, examples, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult, stderr } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { dim, type Text } from '../../terminal/text.ts';
import { relativeTime } from '../../terminal/wording.ts';

const roles: Role[] = ['viewer', 'operator', 'admin', 'runner'];
const example = 'trueup token create web-ci --role operator --namespace web --ttl 90d';

export function define(command: Command): void {
  command.addHelpText('after', examples(example, 'trueup token create deploy-ci --role runner --task deploy'));
  addCreate(command);

  subcommand(command, 'list', 'List the API tokens that have not expired.', 'trueup token list').action(
    async (flags: JsonFlag) => {
      printResult(flags, await connect(command).call('GET /tokens'), ({ tokens }) => tokenTable(tokens));
    },
  );

  const description = 'Revoke a token, and end its open requests. Tokens that it made stay.';
  subcommand(command, 'revoke <id-or-name>', description, 'trueup token revoke web-ci').action(
    async (id: string, flags: JsonFlag) => {
      const done = await connect(command).call('DELETE /tokens/:id', { params: { id } });
      printResult(flags, done, ({ message }) => [message]);
    },
  );
}

function addCreate(parent: Command): void {
  // --namespace belongs to the program, which keeps only the last one.
  const namespaces: string[] = [];
  parent.parent?.on('option:namespace', (names: string) => namespaces.push(...names.split(',')));
  subcommand(
    parent,
    'create [name]',
    'Make an API token. Only the token goes to stdout, and it is shown only once. ' +
      '--namespace limits it, and may be repeated. It reaches no further and lasts no longer than your own.',
    example,
  )
    .addOption(new Option('--role <role>', 'What it may do.').choices(roles).default('viewer'))
    .option(
      '--task <names...>',
      'With --role runner: the tasks that it may start.',
      (names: string, earlier: string[] = []) => [...earlier, ...names.split(',')],
    )
    .option('--ttl <duration>', 'How long it lasts. Default: as long as your own.', duration)
    .action(async (name: string | undefined, flags: JsonFlag & { role: Role; task?: string[]; ttl?: string }) => {
      const body = {
        name,
        role: flags.role,
        tasks: flags.task,
        ttl: flags.ttl,
        namespaces: namespaces.length > 0 ? namespaces : undefined,
      };
      const created = await connect(parent).call('POST /tokens', { body });
      printResult(flags, created, ({ token }) => [token]);
      if (flags.json || !process.stdout.isTTY) return;
      stderr.print([
        dim(`"${created.name}" is ${roleOf(created)} in ${reachOf(created)}. It expires ${endOf(created)}.`),
      ]);
    });
}

const roleOf = ({ role, tasks }: TokenEntry): string => (tasks ? `${role} of ${tasks.join(',')}` : role);
const reachOf = ({ namespaces }: TokenEntry): string => namespaces?.join(',') ?? 'all namespaces';
const endOf = ({ expiresAt }: TokenEntry): string => (expiresAt ? relativeTime(expiresAt) : 'never');

function tokenTable(tokens: TokenEntry[]): Text[] {
  return table(tokens, {
    ID: ({ id }) => id,
    NAME: ({ name }) => name,
    ROLE: roleOf,
    REACHES: reachOf,
    EXPIRES: endOf,
    MADE: ({ createdAt }) => relativeTime(createdAt),
    BY: ({ createdBy }) => createdBy,
  });
}
