import type { StoreEntry } from '@trueup/shared/api/hosts';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { dim, type Text } from '../../terminal/text.ts';
import { relativeTime } from '../../terminal/wording.ts';
import { valueLines } from '../../views/values.ts';

const entryPath = '/namespaces/:namespace/hosts/:host/store/:key';

export function define(command: Command): void {
  command
    .description("Read and write a host's store: values that templates see as store.KEY.")
    .addHelpText('after', examples('trueup store set web-01 colour blue', 'trueup store get web-01 colour'));

  subcommand(command, 'list <host>', "List a host's values.", 'trueup store list web-01').action(
    async (host: string, flags: JsonFlag) => {
      const reply = await connect(command).call('GET /namespaces/:namespace/hosts/:host/store', { params: { host } });
      printResult(flags, reply, ({ entries }) => (entries.length > 0 ? entryTable(entries) : ['The store is empty.']));
    },
  );

  subcommand(command, 'get <host> <key>', 'Print a value.', 'trueup store get web-01 colour').action(
    async (host: string, key: string, flags: JsonFlag) => {
      const entry = await connect(command).call(`GET ${entryPath}`, { params: { host, key } });
      if (entry.sensitive && !flags.json)
        throw new TrueupError('sensitive', `${key} is sensitive, so it is not shown.`);
      printResult(flags, entry, ({ value }) => valueLines(value));
    },
  );

  subcommand(
    command,
    'set <host> <key> <value>',
    'Set a value. The resources that read it follow.',
    'trueup store set web-01 colour blue',
    `trueup store set web-01 ports '[80, 443]' --parse`,
  )
    .option('--parse', 'Read the value as JSON, not as text.')
    .action(async (host: string, key: string, text: string, flags: JsonFlag & { parse?: boolean }) => {
      const body = { value: flags.parse ? parseValue(text) : text };
      const entry = await connect(command).call(`PUT ${entryPath}`, { params: { host, key }, body });
      printResult(flags, entry, () => [`Set ${key} on ${host}.`]);
    });

  subcommand(command, 'delete <host> <key>', 'Delete a value.', 'trueup store delete web-01 colour').action(
    async (host: string, key: string, flags: JsonFlag) => {
      const done = await connect(command).call(`DELETE ${entryPath}`, { params: { host, key } });
      printResult(flags, done, ({ message }) => [message]);
    },
  );
}

function parseValue(text: string): Json {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new TrueupError('invalid-value', `With --parse, the value must be JSON: ${messageOf(error)}.`);
  }
}

function entryTable(entries: StoreEntry[]): Text[] {
  return table(entries, {
    KEY: ({ key }) => key,
    SET: ({ updatedAt }) => relativeTime(updatedAt),
    VALUE: ({ value, sensitive }) => (sensitive ? dim('(sensitive)') : JSON.stringify(value)),
  });
}
