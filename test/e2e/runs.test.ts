import { expect, test } from 'vitest';
import { describeWith } from '../support/requirements.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';
import { startWebHosts } from './command-line.fixture.ts';

/** Under --root, a command runs in its host's folder. */
const untilReleased = 'echo began >> began; while [ -e hang ]; do sleep 0.05; done; echo released';
const idIn = (text: string) => /Started run (\w+)/.exec(text)?.[1];
const statusesOf = ({ hosts }) => hosts.map(({ status }) => status);

test.each([
  [['web', '--batch', '1', 'echo', 'a b'], `Put "--" before the command: trueup run web --batch 1 -- echo 'a b'`],
  [['web', 'uptime', '--batch', '1'], 'the flags of "trueup run" before that'],
  [['show', '5f1c09ab77d2'], 'Did you mean "trueup runs show"?'],
  [['web', 'ls', '-l'], 'go after "--"'],
  [['--', 'uptime'], 'Name the hosts before "--"'],
  [['web-1', 'web-2', '--', 'uptime'], 'Join several with commas'],
  [['web', '--task', 'patch', '--', 'uptime'], 'either a command or --task'],
  [['web', '--batch', '0', '--', 'uptime'], 'more than zero'],
])('trueup run %j says what was meant', async (words, hint) => {
  expect(await trueupIn().run('run', ...words)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(hint) });
});

test('a command runs once on each host, and its results are grouped and stay text', async () => {
  const fleet = await startWebHosts(['web-1', 'web-2', 'web-3']);
  const { trueup } = fleet;
  const run = (...words: string[]) => trueup.run('run', 'web-*', '--yes', ...words);

  expect(await trueup.run('run', 'all', '--', 'touch ran')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Run on 3 hosts: web-1, web-2, web-3'),
    stderr: expect.stringContaining('Add --yes'),
  });
  expect(await trueup.json('runs', 'list')).toEqual({ runs: [] });

  const listed = await run('--', 'printf', '%s\\n', '$HOME', '--json', '--help', '--namespace', 'x');
  expect(listed).toMatchObject({ code: 0, stderr: '' });
  expect(listed.stdout).toContain('3 hosts: web-1, web-2, web-3\n  | $HOME\n  | --json\n  | --help\n');
  expect(listed.stdout).toContain(`${fleet.config.url}/runs/${idIn(listed.stdout)}\n`);

  const hostile = '\x1b]0;title\x07\x1b[2J\rsucceeded  web-1\nsucceeded  web-2\n';
  fleet.host('web-1').write('broken', hostile);
  const command = 'if [ -e broken ]; then cat broken; echo why >&2; exit 3; fi; echo fine';
  const mixed = await run('--', command);
  expect(mixed.code).toBe(1);
  expect(mixed.stdout).toMatch(/2 hosts: web-2, web-3\n {2}\| fine\n\nfailed +web-1 +\(exit code 3\)\n.* {2}! why\n/s);
  expect(mixed.stdout).toContain('  | succeeded  web-2\n');
  expect(mixed.stdout).not.toMatch(/[^\P{Cc}\n]|^succeeded +web-1/mu);

  const asJson = await run('--json', '--', command);
  const { id, hosts } = JSON.parse(asJson.stdout);
  expect(asJson.code).toBe(1);
  expect(hosts).toMatchObject([
    { name: 'web-1', status: 'failed', exitCode: 3, stdout: hostile, stderr: 'why\n' },
    { name: 'web-2', status: 'succeeded', exitCode: 0, stdout: 'fine\n', stderr: '' },
    { name: 'web-3', status: 'succeeded' },
  ]);
  expect(await trueup.json('runs', 'show', id, '--host', 'web-2')).toMatchObject({ hosts: [{ name: 'web-2' }] });

  const stopped = await run('--batch', '1', '--max-failed', '0', '--', command);
  expect(stopped.stdout).toMatch(/Did not run\n {2}2 hosts: web-2, web-3 +skipped: .*trueup run web-2,web-3 /s);

  const slow = await trueup.run('run', 'web-1', '--yes', '--timeout', '300ms', '--', 'sleep', '600');
  expect(slow).toMatchObject({ code: 1, stdout: expect.stringMatching(/^timed out +web-1/m) });

  await fleet.host('web-3').stop();
  await expect.poll(async () => (await fleet.show('web-3')).connected).toBe(false);
  const waiting = trueup.start('run', 'web-2,web-3', '--yes', '--wait-offline', '1h', '--', 'echo', 'here');
  await waiting.shows('succeeded  web-2  | here');
  await waiting.shows('It waits for 1 host to come online.');
  fleet.host('web-3').start();
  expect(await waiting.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('2 hosts: web-2, web-3\n') });
});

test('a run outlives Ctrl-C and a restart of the server, and can be cancelled', async () => {
  const fleet = await startWebHosts(['web-1', 'web-2']);
  const { trueup } = fleet;
  const [first, second] = fleet.hosts();
  second.write('hang', '');

  const interrupted = trueup.start('run', 'all', '--yes', '--', untilReleased);
  await interrupted.shows('succeeded  web-1  | released');
  interrupted.child.kill('SIGINT');
  const { stdout, stderr } = await interrupted.ended;
  const id = idIn(stdout);
  expect(interrupted.child.signalCode).toBe('SIGINT');
  expect(stderr).toMatch(new RegExp(`The run goes on.*trueup runs watch ${id}.*trueup runs cancel ${id}`, 's'));
  expect(await trueup.text('status')).toMatch(new RegExp(`Open runs\\n {2}${id} .*\\n.*1 succeeded`));
  expect(await trueup.text('hosts', 'show', 'web-2')).toContain(`Open runs\n  ${id} `);

  const watching = trueup.start('runs', 'watch', id);
  await watching.shows('succeeded  web-1');
  await expect.poll(() => second.linesOf('began')).toHaveLength(1);
  await fleet.server.kill();
  await watching.shows('Lost the server');
  second.remove('hang');
  await fleet.server.start();
  expect(await watching.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('2 hosts: web-1, web-2\n') });
  for (const host of fleet.hosts()) expect(host.linesOf('began')).toHaveLength(1);

  await fleet.untilConnected();
  first.write('hang', '');
  const detached = idIn(await trueup.text('run', 'all', '--yes', '--detach', '--batch', '50%', '--', untilReleased));
  await expect.poll(() => first.linesOf('began')).toHaveLength(2);
  await trueup.text('runs', 'cancel', detached);
  const cancelled = await trueup.run('runs', 'watch', detached, '--json');
  expect([cancelled.code, statusesOf(JSON.parse(cancelled.stdout))]).toEqual([1, ['cancelled', 'cancelled']]);
  expect(second.linesOf('began')).toHaveLength(1);
  expect(await trueup.text('runs', 'list')).toMatch(new RegExp(`${detached} .*2 cancelled\\n${id} .*2 succeeded\\n`));
  expect(await trueup.json('status')).toMatchObject({ runs: [] });
});

test("a runner's token lists and runs its task, and nothing else", async () => {
  const fleet = await startWebHosts(['web-1', 'web-2']);
  const steps = [
    { type: 'file', name: '/workers', content: '{{ params.workers + 1 }}\n' },
    { type: 'exec', name: 'tell', command: ['echo', '{{ params.note }}'] },
  ];
  const params = { workers: 'integer', note: { type: 'string', default: 'none' } };
  await fleet.apply({ tasks: { scale: { description: 'Sets the workers.', params, steps } } });
  const { token } = await fleet.trueup.json('token', 'create', 'ci', '--role', 'runner', '--task', 'scale');
  writeFiles(fleet.folder, { 'runner.json': JSON.stringify({ ...fleet.config, token }) });
  const runner = trueupIn({ env: { TRUEUP_CONFIG: `${fleet.folder}/runner.json` } });

  expect(await runner.text('tasks')).toMatch(/scale +Sets the workers.*--param +workers=integer +required\n/s);
  const told = await runner.text(...'run all --yes --task scale --param workers=3 --param note=007'.split(' '));
  expect(told).toMatch(/2 hosts: web-1, web-2\n +changed +file:\/workers\n.*\+4\n +changed +exec:tell\n.*\| 007\n/s);
  for (const host of fleet.hosts()) expect(host.read('workers')).toBe('4\n');
  expect(await runner.text('runs', 'list')).toContain('task scale ');

  const refused = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) });
  expect(await runner.run('run', 'all', '--yes', '--task', 'scale', '--param', 'workers=x')).toMatchObject(
    refused('workers'),
  );
  expect(await runner.run('run', 'all', '--yes', '--', 'id')).toMatchObject(refused('scale'));
});

describeWith(['script'], 'on a terminal', () => {
  test('it asks first, and starts only what it showed', async () => {
    const fleet = await startWebHosts(['web-1']);
    const ask = async () => {
      const asking = fleet.trueup.inTerminal('run', 'all', '--', 'echo ran >> log');
      await asking.shows('Run this? [y/N]');
      return (answer: string) => {
        asking.child.stdin.write(`${answer}\n`);
        return asking.ended;
      };
    };

    const answerLate = await ask();
    await fleet.join('web-2');
    expect(await answerLate('y')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('changed since the preview'),
    });
    expect((await (await ask())('y')).code).toBe(0);
    for (const host of fleet.hosts()) expect(host.linesOf('log')).toEqual(['ran']);
  });
});
