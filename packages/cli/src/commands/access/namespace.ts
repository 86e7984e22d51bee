import type { GrantRequest, NamespaceEntry } from '@trueup/shared/api/namespaces';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { Client, connect } from '../../api/client.ts';
import { findConfig } from '../../api/config.ts';
import { examples, type JsonFlag, pairs, repeated, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { indent, type Text } from '../../terminal/text.ts';
import { count, labelList } from '../../terminal/wording.ts';

interface HostFlags extends JsonFlag {
  label?: Record<string, string>;
  hosts?: string[];
}

function choosingHosts(command: Command): Command {
  return command
    .option('--label <key=value>', 'Hosts that have this label. Repeated, they must have all.', pairs)
    .option('--hosts <pattern>', 'Hosts with such a name: a name, a glob or a range. May be repeated.', repeated);
}

function grantsFrom({ label: labels, hosts }: HostFlags): GrantRequest[] {
  return hosts?.map((name) => ({ labels, name })) ?? (labels ? [{ labels }] : []);
}

export function define(command: Command): void {
  const example = 'trueup namespace create web --label team=web';
  command
    .description('A namespace has its own site, history and secrets, and is root on the hosts that it was given.')
    .addHelpText('after', examples(example, 'trueup apply site --namespace web'));

  choosingHosts(
    subcommand(command, 'create <name>', 'Make a namespace, with no hosts unless you give some.', example),
  ).action(async (name: string, flags: HostFlags) => {
    const body = { name, grants: grantsFrom(flags) };
    printResult(flags, await connect(command).call('POST /namespaces', { body }), reachLines);
  });

  const giving = 'Give hosts to a namespace, now and as they join. Its current revision goes to them at once.';
  choosingHosts(subcommand(command, 'grant <name>', giving, `trueup namespace grant web --hosts 'web-*'`)).action(
    async (name: string, flags: HostFlags) => {
      const client = new Client(findConfig(), name);
      let namespace: NamespaceEntry | undefined;
      for (const body of grantsFrom(flags))
        namespace = await client.call('POST /namespaces/:namespace/grants', { body });
      if (!namespace) throw new TrueupError('usage', 'Say which hosts, with --label or --hosts.');
      printResult(flags, namespace, reachLines);
    },
  );

  const taking = 'Take a grant away. Policies leave its hosts as if they were removed from the site.';
  subcommand(command, 'revoke <name> <grant>', taking, 'trueup namespace revoke web 3f9c1a7e').action(
    async (name: string, id: string, flags: JsonFlag) => {
      const client = new Client(findConfig(), name);
      printResult(flags, await client.call('DELETE /namespaces/:namespace/grants/:id', { params: { id } }), reachLines);
    },
  );

  subcommand(command, 'list', 'List namespaces and their grants.', 'trueup namespace list').action(
    async (flags: JsonFlag) => {
      printResult(flags, await connect(command).call('GET /namespaces'), ({ namespaces }) =>
        table(namespaces, {
          NAME: ({ name }) => name,
          REVISION: ({ revision }) => `${revision || 'none'}`,
          HOSTS: ({ hosts }) => `${hosts}`,
          GRANTS: ({ name, grants }) => (name === 'default' ? 'every host' : grants.map(grantText).join('; ')),
        }),
      );
    },
  );
}

function grantText({ id, name, labels }: NamespaceEntry['grants'][number]): string {
  return `${id}: ${[name, labelList(labels)].filter(Boolean).join(' with ')}`;
}

function reachLines({ name, hosts, grants }: NamespaceEntry): Text[] {
  return [`The namespace "${name}" reaches ${count(hosts, 'host')}.`, ...indent(grants.map(grantText))];
}
