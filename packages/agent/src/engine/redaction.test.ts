import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { counted, file, policy, resource, startHost } from './engine.fixture.ts';

const sensitive = { sensitive: true };

async function watchedHost() {
  const host = await startHost();
  const seen: unknown[] = [];
  return Object.assign(host, {
    /** Previews and applies, and gives all that has left the agent so far. */
    async show(resources: ReturnType<typeof file>[], event?: 'rollback') {
      seen.push(await host.preview([policy('app', resources)]));
      await host.apply([policy('app', resources)], event);
      seen.push(host.engine.unacknowledged(99), host.engine.policyReports());
      return JSON.stringify([seen, host.logged]);
    },
  });
}

test('neither value of a rotated secret shows, whatever succeeds or fails', async () => {
  const host = await watchedHost();
  const site = (secret: string) => [
    file('/key', secret, sensitive),
    resource('file', '/checked', { content: secret, validate: 'cat %s; exit 3' }, sensitive),
    resource('exec', 'prints', { command: `echo ${secret}` }, sensitive),
    resource('exec', 'fails', { command: `echo ${secret}; exit 4` }, sensitive),
  ];
  await host.show(site('hunter-1'));
  const shown = await host.show(site('hunter-2'));
  expect(host.read('/key')).toBe('hunter-2');
  expect(shown).toContain('exited with status 4');
  expect(shown).not.toContain('hunter');
  for (const text of ['hunter-2', 'exec:prints\0echo hunter-2']) expect(shown).not.toContain(sha256(text));
});

test('an old secret stays hidden when its resource stops being sensitive, and diffs then come back', async () => {
  const host = await watchedHost();
  await host.show([file('/key', 'hunter\n', sensitive)]);
  await host.show([]);
  await host.restart();
  expect(await host.show([file('/key', 'plain\n')])).not.toContain('hunter');
  expect(await host.show([file('/key', 'later\n')])).toContain('-plain');
});

test('a revert that brings a secret back, or takes it away, shows nothing', async () => {
  const host = await watchedHost();
  const secret = [file('/key', 'hunter\n', sensitive)];
  await host.show(secret);
  await host.show([file('/key', 'plain\n')]);
  await host.show(secret, 'rollback');
  expect(host.read('/key')).toBe('hunter\n');
  expect(await host.show([], 'rollback')).not.toContain('hunter');
  expect(host.read('/key')).toBeUndefined();
});

test("another resource's diff of the same file shows nothing", async () => {
  const host = await watchedHost();
  const password = resource('line', 'password', { path: '/conf', line: 'password hunter', create: true }, sensitive);
  const other = resource('line', 'other', { path: '/conf', match: '^password', state: 'absent' });
  await host.show([password]);
  expect(await host.show([other])).not.toContain('hunter');
  expect(host.read('/conf')).toBe('');
});

test('neither does a diff of that file through a link', async () => {
  const host = await watchedHost();
  const secret = [file('/conf', 'password hunter\n', sensitive), resource('symlink', '/link', { target: 'conf' })];
  await host.show(secret);
  expect(
    await host.show([resource('line', 'other', { path: '/link', match: '^pass', state: 'absent' })]),
  ).not.toContain('hunter');
  expect(host.read('/conf')).toBe('');
});

test('marking a command sensitive does not run it again', async () => {
  const host = await startHost();
  await host.apply([policy('app', [counted('a'), counted('b', {}, sensitive)])]);
  await host.restart();
  await host.apply([policy('app', [counted('a', {}, sensitive), counted('b')])]);
  expect(['a', 'b'].map(host.runsOf)).toEqual([1, 1]);
});
