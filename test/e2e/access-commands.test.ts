import path from 'node:path';
import { expect, test } from 'vitest';
import { joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { runProgram, trueupIn, trueupPath } from '../support/trueup-command.ts';

test('an admin makes a namespace, a token and a secret, takes them away, and exports the audit', async () => {
  const server = await startServerInProcess();
  await joinScripted(server, 'web-1');
  const env = { TRUEUP_CONFIG: path.join(server.dataDir, 'admin.json') };
  const trueup = trueupIn({ env });

  const { grants } = await trueup.json('namespace', 'create', 'web', '--label', 'team=web');
  expect(await trueup.text('namespace', 'grant', 'web', '--hosts', 'web-*')).toContain('reaches 1 host.');
  await trueup.text('namespace', 'revoke', 'web', grants[0].id);
  const token = await trueup.text(
    'token',
    'create',
    'ci',
    '--role',
    'operator',
    '--namespace',
    'web',
    '--namespace',
    'default',
  );
  expect(await server.api.as(token.trim()).call('GET /whoami')).toMatchObject({ namespaces: ['default', 'web'] });
  await trueup.text('token', 'create', 'deployer', '--role', 'runner', '--task', 'deploy', 'check');
  const set = (input: string) => runProgram([trueupPath, 'secret', 'set', 'key', '--namespace', 'web'], { env, input });
  expect((await set('\n')).stderr).toContain('The value is empty.');
  await set('a\nb\n');

  const lists = [['namespace'], ['token'], ['secret', '--namespace', 'web']].map((words) =>
    trueup.text(...words, 'list'),
  );
  expect(await Promise.all(lists)).toEqual([
    expect.stringMatching(/^web +none +1 +\w{8}: web-\*$/m),
    expect.stringMatching(/ci +operator +default,web +never.*\n.*deployer +runner of check,deploy /),
    expect.stringMatching(/^key +1 .* not yet$/m),
  ]);
  await Promise.all([
    trueup.text('token', 'revoke', 'ci'),
    trueup.text('secret', 'delete', 'key', '--namespace', 'web'),
  ]);

  await server.api.send(`DELETE /hosts/${encodeURIComponent('=1+1\x1b[2J\u009b')}`);
  const [table, csv, lines] = await Promise.all(
    [[], ['--export', 'csv'], ['--export', 'jsonl']].map((flags) =>
      trueup.text('audit', '--action', 'DELETE', ...flags),
    ),
  );
  expect(table).toMatch(/admin +127\.0\.0\.1 +DELETE \/tokens\/ci +succeeded/);
  expect(csv.split('\r\n')[1]).toContain(`"'=1+1\\u001b[2J\\u009b","refused"`);
  expect(
    lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).outcome),
  ).toEqual(['refused', 'succeeded', 'succeeded', 'succeeded']);
  expect(table + csv + lines).not.toMatch(/[^\P{Cc}\r\n]/u);
});
