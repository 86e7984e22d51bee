import { lstatSync, rmSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';

test('content is written as it is, with parents and default modes that no umask changes', async () => {
  const machine = rootedMachine();
  const umask = process.umask(0o077);
  onTestFinished(() => void process.umask(umask));
  await machine.converge('file', '/a/b/c', { content: 'grüß\r\n\n' });
  expect(machine.read('/a/b/c')).toBe('grüß\r\n\n');
  expect(['/a', '/a/b', '/a/b/c'].map(machine.modeOf)).toEqual(['755', '755', '644']);
});

test('a field that is left out is left alone', async () => {
  const machine = rootedMachine({ '/log': 'lines' });
  await machine.converge('file', '/log', { mode: '0640' });
  expect(machine.read('/log')).toBe('lines');
  await machine.converge('file', '/log', { content: 'other' });
  expect(machine.modeOf('/log')).toBe('640');
  await machine.converge('file', '/empty', {});
  expect(machine.read('/empty')).toBe('');
});

test('a file whose mode shuts everyone out is repaired', async () => {
  const machine = rootedMachine({ '/a': 'same' });
  machine.sh('chmod 000 a');
  await machine.converge('file', '/a', { content: 'same', mode: '0644' });
  expect([machine.read('/a'), machine.modeOf('/a')]).toEqual(['same', '644']);
});

test('among files that are as declared, every kind of drift is seen', async () => {
  const machine = rootedMachine();
  const specs = Object.fromEntries(Array.from({ length: 12 }, (_, n) => [`/${n}`, { content: 'abc', mode: '0644' }]));
  await machine.batch('file', specs);
  machine.sh('printf abd > 1; echo >> 3; chmod 600 5; rm 7 9 11; ln -s 0 9; mkfifo 11');
  const found = (await machine.batch('file', specs, 'preview')).map(({ action, error }) => action ?? error ?? '');
  expect(found.join()).toBe(',update,,update,,update,,create,,update,,/11 is a FIFO, not a regular file.');
});

describe('diffs', () => {
  test('a change is a unified diff, after the attributes', async () => {
    const machine = rootedMachine({ '/a': 'one\ntwo\n' });
    machine.sh('chmod 600 a');
    expect(await machine.preview('file', '/a', { content: 'one\n2', mode: '0644' })).toEqual({
      action: 'update',
      diff: 'mode: 0600 -> 0644\n--- /a\n+++ /a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file',
    });
    expect((await machine.preview('file', '/b', { content: 'x\n' })).diff).toBe(
      '--- /dev/null\n+++ /b\n@@ -0,0 +1,1 @@\n+x',
    );
    expect((await machine.preview('file', '/a', { state: 'absent' })).diff).toMatch(
      /\+\+\+ \/dev\/null\n.*\n-one\n-two$/,
    );
  });

  test('binary, big and hopelessly different content is summarised', async () => {
    const lines = (step: number) =>
      Array.from({ length: 60_000 }, (_, n) => `${10_000 + ((n * step) % 60_000)}\n`).join('');
    const machine = rootedMachine({ '/bin': Buffer.from([0, 255]), '/big': 'x'.repeat(1e6), '/other': lines(1) });
    const specs = { '/bin': { content: 'x' }, '/big': { content: 'x' }, '/other': { content: lines(7919) } };
    expect((await machine.batch('file', specs, 'preview')).map(({ diff }) => diff?.slice(0, 99))).toEqual([
      'content: 2 bytes, binary -> 1 bytes',
      'content: 1000000 bytes -> 1 bytes',
      'content: 360000 bytes -> 360000 bytes',
    ]);
  });
});

describe('blobs', () => {
  test.each([100, 3_000_000])('one of %i bytes is written, repaired and reverted', async (size) => {
    const machine = rootedMachine({ '/a': Buffer.alloc(size, 'o') });
    const blob = await machine.context.blobs.keep(Buffer.alloc(size, 'n'));
    const { inverse = {} } = await machine.converge('file', '/a', { blob });
    machine.write('/a', `${'n'.repeat(size - 1)}!`);
    await machine.converge('file', '/a', { blob });
    expect(machine.read('/a') === 'n'.repeat(size)).toBe(true);
    await machine.converge('file', '/a', inverse);
    expect(machine.read('/a') === 'o'.repeat(size)).toBe(true);
  });

  test('a preview needs no blob on disk', async () => {
    const machine = rootedMachine({ '/a': 'old' });
    const blob = await machine.context.blobs.keep(Buffer.from('new'));
    rmSync(machine.context.blobs.pathOf(blob.digest));
    expect(await machine.preview('file', '/a', { blob })).toEqual({
      action: 'update',
      diff: 'content: 3 bytes -> 3 bytes',
    });
  });
});

describe('validate', () => {
  const validate = 'grep -q good %s || { echo "bad line in" %s > /dev/stderr; exit 1; }';

  test("a rejected candidate leaves the old file, and the validator's output is shown", async () => {
    const machine = rootedMachine({ '/my etc/a': 'good' });
    const { error } = await machine.enforce('file', '/my etc/a', { content: 'bad', validate });
    expect(error).toBe(
      `The new content of /my etc/a was rejected. The validator exited with status 1:\nbad line in ${machine.root}/my etc/a`,
    );
    expect([machine.read('/my etc/a'), machine.list('/my etc')]).toEqual(['good', ['a']]);
  });

  test('it sees the files that are written before it in its batch', async () => {
    const machine = rootedMachine();
    await machine.batch('file', { '/key': { content: 'k' }, '/conf': { content: 'k', validate: 'cmp key %s' } });
    expect(machine.read('/conf')).toBe('k');
  });

  test('it runs only for new content, and never in a preview', async () => {
    const machine = rootedMachine();
    await machine.preview('file', '/a', { content: 'good', validate });
    await machine.converge('file', '/a', { content: 'good', validate });
    await machine.converge('file', '/a', { content: 'good', validate, mode: '0600' });
    expect(machine.commands).toHaveLength(1);
  });
});

describe('something else at the path', () => {
  test.each([
    ['mkfifo a', /is a FIFO/],
    ['mkdir a', /is a folder/],
  ])('after %s, it is a failure and nothing hangs', async (script, error) => {
    const machine = rootedMachine();
    machine.sh(script);
    expect((await machine.enforce('file', '/a', { content: 'x' })).error).toMatch(error);
    expect((await machine.enforce('line', 'x', { path: '/a', line: 'x' })).error).toMatch(error);
  });

  test('a file where a parent should be is a failure, and nothing is absent below it', async () => {
    const machine = rootedMachine({ '/a': '' });
    expect((await machine.enforce('file', '/a/b/c', {})).error).toBe('/a is in the way: it is not a folder.');
    expect(await machine.enforce('file', '/a/b/c', { state: 'absent' })).toEqual({});
  });

  test('content replaces a link, and a revert brings the link back', async () => {
    const machine = rootedMachine({ '/run/stub': 'stub' });
    machine.sh('ln -s run/stub resolv.conf');
    const { inverse = {} } = await machine.converge('file', '/resolv.conf', { content: 'mine' });
    expect([machine.read('/run/stub'), lstatSync(machine.real('/resolv.conf')).isFile()]).toEqual(['stub', true]);
    await machine.converge('file', '/resolv.conf', inverse);
    expect(machine.sh('readlink resolv.conf')).toBe('run/stub\n');
  });

  test('a link replaces a file, and a revert brings the file back', async () => {
    const machine = rootedMachine({ '/localtime': 'zone' });
    const { inverse = {} } = await machine.converge('symlink', '/localtime', { target: '/usr/share/UTC' });
    await machine.converge('symlink', '/localtime', inverse);
    expect(machine.read('/localtime')).toBe('zone');
    expect((await machine.enforce('symlink', '/localtime', { state: 'absent' })).error).toMatch(/is a file/);
  });

  test('removing a link leaves its target', async () => {
    const machine = rootedMachine({ '/target': 'x' });
    machine.sh('ln -s target a');
    await machine.converge('file', '/a', { state: 'absent' });
    expect(machine.list('/')).toEqual(['target']);
  });

  test.each([{ content: 'new' }, { mode: '0600' }])('%o does not reach a hard link', async (spec) => {
    const machine = rootedMachine({ '/other': 'old' });
    machine.sh('chmod 755 .; chmod 644 other; ln other a');
    await machine.converge('file', '/a', spec);
    expect([machine.read('/other'), machine.modeOf('/other')]).toEqual(['old', '644']);
    expect(machine.read('/a')).toBe(spec.content ?? 'old');
  });
});

test.each([['user:app'], ['side-effects']])('a preview is a plan when %s is planned', async (thing) => {
  const machine = rootedMachine({}, { planned: (asked) => asked === thing });
  expect(await machine.preview('file', '/srv/app/env', { owner: 'app', group: 'app' })).toEqual({
    action: 'create',
    diff: 'owner: app\ngroup: app\ncontent: none -> 0 bytes',
  });
  expect(machine.list('/')).toEqual([]);
});

describeWith(['root'], 'as root', () => {
  test('owner and group are set by name or number, and a setgid bit survives that', async () => {
    const machine = rootedMachine({ '/a': 'x', '/etc/passwd': 'app:x:990:990::/:\n' });
    const { diff } = await machine.converge('file', '/a', { owner: 'app', group: '4321', mode: '2755' });
    expect(diff).toBe('mode: 0644 -> 2755\nowner: root -> app\ngroup: root -> 4321');
    expect(machine.sh('stat -c "%u %g %a" a')).toBe('990 4321 2755\n');
  });

  test('a device is not written through', async () => {
    const machine = rootedMachine();
    machine.sh('mknod a c 1 3');
    expect((await machine.enforce('file', '/a', { content: 'x' })).error).toMatch(/is a device/);
  });
});

test('a change through a link names the real path, and its revert makes no file that has gone since', async () => {
  const machine = rootedMachine({ '/real': 'x' });
  machine.sh('chmod 644 real; ln -s real link');
  const { diff, inverse = {} } = await machine.converge('file', '/link', { mode: '0600' });
  expect(diff).toBe('real path: /real\nmode: 0644 -> 0600');
  machine.sh('rm real');
  expect([await machine.enforce('file', '/link', inverse), machine.list('/')]).toEqual([{}, ['link']]);
});
