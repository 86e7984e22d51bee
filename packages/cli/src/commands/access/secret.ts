import { isUtf8 } from 'node:buffer';
import type { SecretEntry } from '@trueup/shared/api/namespaces';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { readHidden } from '../../terminal/question.ts';
import { table } from '../../terminal/table.ts';
import { type Text, yellow } from '../../terminal/text.ts';
import { relativeTime } from '../../terminal/wording.ts';

const secretPath = '/namespaces/:namespace/secrets/:name';

export function define(command: Command): void {
  const example = 'trueup secret set tls_key < key.pem';
  command.addHelpText('after', examples(example));

  const description = 'Store a new version of a secret, from stdin. It goes out with the next apply.';
  subcommand(command, 'set <name>', description, example, 'openssl rand -hex 24 | trueup secret set db_password')
    .option('--keep-newline', 'Keep the line end after a value of one line. A longer value is always kept as it is.')
    .action(async (name: string, flags: JsonFlag & { keepNewline?: boolean }) => {
      const client = connect(command);
      const given = process.stdin.isTTY ? await readHidden('Value: ') : await readPiped();
      const value = flags.keepNewline ? given : (/^([^\r\n]*)\r?\n$/.exec(given)?.[1] ?? given);
      if (value === '') throw new TrueupError('invalid-secret', 'The value is empty. Give it on stdin.');
      printResult(
        flags,
        await client.call(`PUT ${secretPath}`, { params: { name }, body: { value } }),
        ({ version }) => [`Stored version ${version} of ${name}. It goes out with the next apply.`],
      );
    });

  subcommand(command, 'list', 'List secrets. No command shows a value.', 'trueup secret list').action(
    async (flags: JsonFlag) => {
      const reply = await connect(command).call('GET /namespaces/:namespace/secrets');
      printResult(flags, reply, ({ secrets }) =>
        secrets.length > 0 ? secretTable(secrets) : ['There are no secrets.'],
      );
    },
  );

  const deleting = 'Keep a secret from later applies. A rollback still finds the version that it needs.';
  subcommand(command, 'delete <name>', deleting, 'trueup secret delete tls_key').action(
    async (name: string, flags: JsonFlag) => {
      const done = await connect(command).call(`DELETE ${secretPath}`, { params: { name } });
      printResult(flags, done, ({ message }) => [message]);
    },
  );
}

async function readPiped(): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > limits.secretChars) {
      throw new TrueupError('too-large', `A secret can have ${limits.secretChars} bytes at most.`);
    }
  }
  if (isUtf8(bytes)) return bytes.toString();
  throw new TrueupError('invalid-secret', 'A secret is text, and this is not UTF-8. Store it as base64.');
}

function secretTable(secrets: SecretEntry[]): Text[] {
  return table(secrets, {
    NAME: ({ name }) => name,
    VERSION: ({ version }) => `${version}`,
    SET: ({ updatedAt }) => relativeTime(updatedAt),
    APPLIED: ({ version, appliedVersion }) => {
      if (appliedVersion === version) return 'yes';
      return yellow(appliedVersion === 0 ? 'not yet' : `not yet, version ${appliedVersion} is`);
    },
  });
}
