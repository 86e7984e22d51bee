import { statSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { expect, test } from 'vitest';
import { describeWith } from '../support/requirements.ts';
import { runProgram, trueupIn, trueupPath, writeFiles } from '../support/trueup-command.ts';
import { everywhere, file, startWebHosts } from './command-line.fixture.ts';

const sentence = (pattern) => ({
  code: 1,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^error: .*${pattern}.*\n$`)),
});

test('an operator logs in, is told what is wrong, makes join tokens and stops the server', async () => {
  const { folder: cwd, config, server } = await startWebHosts([]);
  const home = { cwd, env: { HOME: cwd } };
  const trueup = trueupIn(home);
  writeFiles(cwd, { 'ca.pem': config.ca, 'other.pem': rootCertificates[0] });
  const login = (input, ...flags) => runProgram([trueupPath, 'login', config.url, ...flags], { ...home, input });
  expect(await login('wrong', '--ca', 'ca.pem')).toEqual(sentence('refused the token'));
  expect(await login(config.token, '--ca', 'other.pem')).toEqual(sentence('not from the authority that you trust'));
  expect(await trueup.run('status')).toEqual(sentence('No server is set up'));
  expect(await login(`${config.token}\n`, '--ca', 'ca.pem')).toMatchObject({ code: 0, stderr: '' });
  const { file: stored } = await trueup.json('login', 'data/admin.json');
  expect([stored, statSync(stored).mode & 0o777]).toEqual([`${cwd}/.config/trueup/config.json`, 0o600]);

  expect(await trueup.run('--namespace', 'nowhere', 'history')).toEqual(sentence('nowhere'));
  expect(await trueup.run('rollout', 'status', '--namespace', 'nowhere')).toEqual(sentence('nowhere'));
  expect(await trueup.run('hosts', 'show', 'web-9')).toEqual(sentence('web-9'));
  expect(await trueup.run('server', '--data-dir', 'other', '--listen', new URL(config.url).host)).toEqual(
    sentence('in use'),
  );

  const created = await trueup.run('join-token', 'create', '--uses', '2', '--ttl', '10m');
  expect(created).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^trueup1\.\S+\n$/),
    stderr: expect.stringMatching(/^warning: .*any/),
  });
  const [, id] = /^(\S+) +any +0 of 2 +in /m.exec(await trueup.text('join-token', 'list'));
  await trueup.text('join-token', 'revoke', id);
  expect(await trueup.json('join-token', 'list')).toEqual({ joinTokens: [] });

  const stopped = await server.stop('SIGTERM');
  expect(stopped).toMatchObject({ code: 0, stderr: '' });
  for (const line of stopped.stdout.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('msg');
});

test('an operator looks at a fleet and steers its hosts', async () => {
  const { trueup, apply, host, states } = await startWebHosts(['web-1', 'web-2']);
  const names = async (...filter) => (await trueup.json('hosts', 'list', ...filter)).hosts.map(({ name }) => name);
  await apply({
    data: { port: 80 },
    hosts: { 'web-2': { data: { port: 81 } } },
    policies: {
      base: everywhere(file('/conf', '{{ data.port }} {{ store.colour | default("plain") }}\n')),
      racked: { ...everywhere(file('/rack', '')), requires: ['"rack" in host.labels or host.name == "web-1"'] },
    },
    outputs: { names: '{{ fleet("all") | map(attribute="name") | join(" ") }}' },
  });
  expect(await trueup.text('status')).toMatch(/web-1 +converged +yes.*\nweb-2 +blocked +yes.*racked.*\n\n2 hosts: /);
  expect(await trueup.json('blocked', '--host', 'web-2')).toMatchObject({
    blocked: [{ policy: 'racked', revision: 1 }],
  });
  expect(await names('--state', 'blocked,failed')).toEqual(['web-2']);
  expect(await trueup.text('hosts', 'label', 'web-2', 'rack=7', 'role-')).toBe('web-2 now has rack=7.\n');
  await expect.poll(() => trueup.text('blocked')).toBe('Nothing is blocked.\n');
  expect(await names('--label', 'role=web', '--policy', 'base', '--fact', 'kernel.release')).toEqual(['web-1']);
  expect(await names('--package', 'no-such-package', '--below', '2')).toEqual([]);

  expect(await trueup.text('explain', 'web-2', 'port')).toMatch(
    /port = 81 +from host web-2 at site\.json:\d+.*\n +overrides 80 from data/,
  );
  expect(await trueup.text('explain', 'web-2', 'file:/conf')).toMatch(
    /converged file:\/conf.*Spec.*81 plain.*create +catalog +succeeded/s,
  );
  expect(await trueup.text('output', 'names')).toBe('web-1 web-2\n');
  expect(await trueup.run('output', 'name')).toEqual(sentence('Did you mean "names"'));

  await trueup.text('store', 'set', 'web-1', 'colour', 'blue');
  await expect.poll(() => host('web-1').read('/conf')).toBe('80 blue\n');
  expect(await trueup.text('store', 'get', 'web-1', 'colour')).toBe('blue\n');
  await trueup.text('store', 'delete', 'web-1', 'colour');
  await expect.poll(() => host('web-1').read('/conf')).toBe('80 plain\n');

  await trueup.text('hosts', 'pause', 'web-1', '--for', '2h', '--reason', 'an \x1b[2Jincident');
  const caughtUp = ({ catalogVersion, appliedVersion }) => catalogVersion === appliedVersion;
  await expect.poll(async () => caughtUp(await trueup.json('hosts', 'show', 'web-1'))).toBe(true);
  host('web-1').write('/conf', 'by hand\n');
  await expect.poll(() => trueup.text('drift')).toMatch(/^Differs now\n +1 host: web-1\n.*file:\/conf.*-by hand/s);
  const shown = await trueup.text('hosts', 'show', 'web-1', '--facts');
  expect(shown).toMatch(/State +paused.*Holds.*an \\u001b\[2Jincident.*drifted file:\/conf.*kernel\.release/s);
  await trueup.text('hosts', 'resume', 'web-1');
  await expect.poll(() => trueup.text('drift')).toMatch(/^Nothing differs now.*web-1 +update file:\/conf.*-by hand/s);
  expect(await trueup.text('events', '--type', 'drift', '--host', 'web-1')).toMatch(
    /drift\.found.*\n.*drift\.repaired.*\n$/,
  );

  expect(await trueup.text('hosts', 'retry', 'web-1')).toBe('web-1 tries again now.\n');
  expect(await trueup.json('hosts', 'resync', '--all')).toMatchObject({ resynced: [] });
  await trueup.text('hosts', 'remove', 'web-2');
  await expect.poll(states).toEqual({ 'web-1': 'converged' });
});

describeWith(['script'], 'on a terminal', () => {
  test('login asks for the token, and does not show it', async () => {
    const { folder: cwd, config } = await startWebHosts([]);
    writeFiles(cwd, { 'ca.pem': config.ca });
    const login = trueupIn({ cwd, env: { HOME: cwd } }).inTerminal('login', config.url, '--ca', 'ca.pem');
    await login.shows('Token: ');
    login.child.stdin.write(`${config.token}\r`);
    expect(await login.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Token: \s+Logged in to /) });
  });
});
