import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { buildProgram } from '@trueup/cli/commands/program';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, trueupIn, trueupPath, writeFiles } from '../support/trueup-command.ts';

const trueup = trueupIn();
const allBelow = (command) => command.commands.flatMap((each) => [each, ...allBelow(each)]);

function helpOf(command) {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help;
}

test('every command has help with an example, whose options exist', async () => {
  for (const command of allBelow(await buildProgram(() => true))) {
    const examples = helpOf(command).split(/^Examples?:$/m)[1];
    expect(examples, command.name()).toMatch(new RegExp(`trueup.* ${command.name()}\\b`));
    const known = [command, ...allBelow(command)].flatMap(({ options }) => options.map(({ long }) => long));
    expect([...known, '--namespace']).toEqual(expect.arrayContaining(examples.match(/--[a-z-]+/g) ?? []));
  }
  expect(await trueup.text('help', 'apply')).toContain('--fail-on-drift');
});

test.each([
  [['stauts'], 'Did you mean status?'],
  [['hosts', 'lsit'], 'Did you mean list?'],
  [['apply', 'site', '--wiat'], 'Did you mean --wait?'],
  [['apply', 'site', '--timeout', '10'], 'Write it like 500ms, 30s, 10m or 1h.'],
  [['hosts', 'list', '--state', 'broken'], 'A state is one of converged,'],
])('trueup %j says what was meant', async (words, hint) => {
  expect(await trueup.run(...words)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(hint) });
});

test('a config that is missing, broken or names a dead server gets one sentence', async () => {
  const cwd = temporaryFolder();
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const url = `https://127.0.0.1:${listener.address().port}`;
  await once(listener.close(), 'close');
  writeFiles(cwd, { broken: '{"token": hunter2', dead: JSON.stringify({ url, token: 't' }) });

  const statusWith = (TRUEUP_CONFIG) => trueupIn({ cwd, env: { TRUEUP_CONFIG } }).run('status');
  const results = await Promise.all(['', 'missing', 'broken', 'dead'].map(statusWith));
  expect(results.map(({ code, stdout }) => [code, stdout])).toEqual(Array(4).fill([1, '']));
  expect(results.map(({ stderr }) => stderr)).toEqual([
    expect.stringMatching(/^error: No server is set up\. Run "trueup login .*\n$/),
    "error: Can't read the config missing: no such file or directory.\n",
    "error: broken is not a config like a server's admin.json: it is not a JSON object.\n",
    `error: Can't reach the server at ${url}: nothing listens there. Is "trueup server" running?\n`,
  ]);
});

test('init writes a site that works as it says, and never writes over one', async () => {
  const cwd = temporaryFolder();
  const here = trueupIn({ cwd });
  const [, tryIt] = /trueup (local .*?) +#/.exec(await here.text('init'));
  await here.text(...tryIt.split(' '));
  expect(readFileSync(`${cwd}/site/.sandbox/etc/hello/hello.conf`, 'utf8')).toContain('workers = 2\n');
  expect(await here.text('validate', 'site')).toBe('site is valid: 1 policy, 3 resources.\n');
  const text = readFileSync(`${cwd}/site/site.yaml`, 'utf8');
  expect(parse(text).rollout).toMatchObject({ canary: 1, on_failure: 'rollback', inputs: 'staged' });
  const withAll = text.replace(/^ {2}# (canary_hosts:|promote:|spread:|windows:| {2}- )/gm, '  $1');
  expect(parse(withAll).rollout).toMatchObject({ promote: 'manual', spread: 'zone', windows: [{ from: '09:00' }] });
  writeFiles(cwd, { 'site/site.yaml': withAll });
  expect(await here.run('validate', 'site')).toMatchObject({ code: 0, stderr: '' });
  expect(await here.run('init')).toMatchObject({ code: 1, stderr: expect.stringContaining('already holds site.yaml') });
});

const misspelt = 'policies:\n  p:\n    target: all\n    resources:\n      - { type: file, name: /x, ownr: root }\n';

test.each(['./sites/a', 'sites/a/', 'sites/a/web.yaml'])('validate %s shows errors under that path', async (site) => {
  const cwd = temporaryFolder();
  writeFiles(cwd, { 'sites/a/web.yaml': misspelt });
  const file = `${site.startsWith('./') ? './' : ''}sites/a/web.yaml`;
  const { code, stdout, stderr } = await trueupIn({ cwd }).run('validate', site, '--json');
  expect(code).toBe(1);
  expect(stderr.split('\n')[0]).toBe(`${file}:5:33  file:/x has no field "ownr". Did you mean "owner"?`);
  expect(JSON.parse(stdout)).toMatchObject({ valid: false, errors: [{ file, line: 5, column: 33 }] });
});

test('large output is whole behind a slow reader, and a reader that leaves is no failure', async () => {
  const cwd = temporaryFolder();
  const resources = Array.from({ length: 400 }, (_, at) => ({
    type: 'file',
    name: `/${at}`,
    content: 'x'.repeat(999),
  }));
  writeFiles(cwd, { 'site.json': JSON.stringify({ policies: { p: { target: 'all', resources } } }) });
  const piped = (reader) =>
    runProgram(
      ['bash', '-c', `set -o pipefail; "$0" local site.json --root . --check --json | ${reader}`, trueupPath],
      { cwd },
    );

  expect(JSON.parse((await piped('dd bs=16 status=none')).stdout).changes).toHaveLength(400);
  expect(await piped('head -n 1')).toEqual({ code: 0, stdout: '{\n', stderr: '' });
  expect(await piped('true')).toEqual({ code: 0, stdout: '', stderr: '' });
});

test('output that a full disk refuses is a failure', async () => {
  const { code, stderr } = await runProgram(['sh', '-c', '"$0" completion bash > /dev/full', trueupPath]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^error: .*no space left.*\n$/) });
});

test('bash completes commands, options and choices', async () => {
  const lines = [
    'ro',
    '--namespace a hosts res',
    'apply site --fail',
    'hosts list --state con',
    'completion z',
    'plan s',
  ];
  const script = `source <("$0" completion bash)
    for line; do COMP_WORDS=(trueup $line); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _trueup; echo "\${COMPREPLY[*]}"; done`;
  const { stdout } = await runProgram(['bash', '-c', script, trueupPath, ...lines]);
  expect(stdout).toBe('rollout rollback\nresume resync\n--fail-on-drift\nconverged converging\nzsh\n\n');
});

describeWith(['script', 'zsh'], 'on a terminal', () => {
  test('zsh completes commands, options, choices and files', async () => {
    const cwd = temporaryFolder();
    const setUp = `autoload compinit; compinit -u; source <(${trueupPath} completion zsh); trueup() { echo "<$*>"; }`;
    writeFiles(cwd, { '.zshrc': `${setUp}; PS1='ready> '\n`, 'my-site.yaml': '' });
    const shell = startProgram(['script', '-qfc', 'zsh -d', '/dev/null'], { cwd, env: { HOME: cwd } });
    await shell.shows('ready> ');
    shell.child.stdin.write('trueup hos\tli\t--sta\tdri\t\n');
    await shell.shows('<hosts list --state drifted>');
    shell.child.stdin.write('trueup vali\tmy\t\n');
    await shell.shows('<validate my-site.yaml>');
  });

  test('there is colour, unless NO_COLOR is set', async () => {
    expect((await trueup.inTerminal('status').ended).stdout).toContain('\x1b[31merror: ');
    expect((await trueupIn({ env: { NO_COLOR: '1' } }).inTerminal('status').ended).stdout).not.toContain('\x1b');
    expect((await trueupIn({ env: { CI: 'true' } }).run('status')).stderr).not.toContain('\x1b');
  });
});
