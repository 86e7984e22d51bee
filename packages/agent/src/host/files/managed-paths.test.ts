import { lchownSync, readdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { rootedMachine } from '../../providers/rooted-machine.fixture.ts';
import { withPaths } from './managed-paths.ts';

test.each([
  ['/../../etc/x', '/etc/x'],
  ['/absolute/x', '/etc/x'],
  ['/climbing/x', '/x'],
  ['/etc/relative/../x', '/var/x'],
  ['/dangling/deeper/x', '/new/deeper/x'],
  ['/etc/last', '/var/lib/y'],
  ['//etc/./x/', '/etc/x'],
  ['/..', '/'],
])('%s leads to %s inside the root', async (path, expected) => {
  const machine = rootedMachine();
  machine.sh(`mkdir -p etc var/lib; ln -s /etc absolute; ln -s ../../.. climbing; ln -s ../var/lib etc/relative
    ln -s /new dangling; ln -s relative/y etc/last`);
  expect(await withPaths(machine.context, (paths) => paths.follow(path).path)).toBe(expected);
});

test('a link to a folder outside the root leads to the same name inside it', async () => {
  const machine = rootedMachine();
  symlinkSync(machine.outside, machine.real('/out'));
  await machine.converge('file', '/out/escaped', { content: 'x' });
  expect(readdirSync(machine.outside)).toEqual(['root']);
  expect(machine.read(`${machine.outside}/escaped`)).toBe('x');
});

test.each(['/a', '/a/x'])('a loop of links at %s is an error', async (path) => {
  const machine = rootedMachine();
  machine.sh('ln -s b a; ln -s a b');
  await expect(withPaths(machine.context, (paths) => paths.follow(path))).rejects.toThrow(/loop of symbolic links/);
});

test('a folder that is swapped for a link after it was checked is not gone through', async () => {
  const machine = rootedMachine({ '/home/file': '', '/etc/file': 'precious' });
  await withPaths(machine.context, (paths) => {
    const place = paths.locate('/home/file');
    renameSync(machine.real('/home'), machine.real('/moved'));
    symlinkSync('etc', machine.real('/home'));
    writeFileSync(place.at, 'written');
  });
  expect([machine.read('/etc/file'), machine.read('/moved/file')]).toEqual(['precious', 'written']);
});

test('a batch with more folders than it may hold open works, and leaves none open', async () => {
  const machine = rootedMachine();
  const files = Object.fromEntries(Array.from({ length: 450 }, (_, n) => [`/tree/${n}/file`, { content: `${n}` }]));
  await machine.converge('file', '/warm-up', { validate: 'true %s' });
  const before = readdirSync('/proc/self/fd').length;
  expect((await machine.batch('file', files)).filter(({ error }) => error)).toEqual([]);
  expect(machine.read('/tree/449/file')).toBe('449');
  expect(readdirSync('/proc/self/fd').length).toBeLessThanOrEqual(before);
});

describeWith(['root'], 'in a folder that a user owns', () => {
  function plantedMachine() {
    const machine = rootedMachine({ '/etc/shadow': 'precious\n' });
    machine.sh(`chmod 600 etc/shadow; mkdir -p home/eve; ln -s /etc/shadow home/eve/file; ln -s /etc home/eve/folder
      ln etc/shadow home/eve/hard; chown -h 1234 home/eve home/eve/file home/eve/folder`);
    return machine;
  }

  test.each([
    ['file', '/home/eve/file', { content: 'x' }],
    ['file', '/home/eve/file', { mode: '0666' }],
    ['file', '/home/eve/folder/shadow', { content: 'x' }],
    ['file', '/home/eve/folder/shadow', { state: 'absent' }],
    ['file', '/home/eve/hard', { owner: '1234' }],
    ['directory', '/home/eve/folder', { owner: '1234' }],
    ['directory', '/home/eve/folder/new', {}],
    ['symlink', '/home/eve/folder/shadow', { target: 'x' }],
    ['line', 'x', { path: '/home/eve/file', line: 'x' }],
    ['line', 'x', { path: '/home/eve/hard', line: 'x' }],
    ['block', 'x', { path: '/home/eve/folder/shadow', content: 'x' }],
    ['archive', '/home/eve/folder', { state: 'absent' }],
    ['git', '/home/eve/folder/new', { repository: '/nowhere' }],
  ])("%s %s %o refuses the user's link", async (type, name, spec) => {
    const machine = plantedMachine();
    const outcome = await machine.enforce(type, name, spec);
    expect(outcome).toEqual({ error: expect.stringMatching(/^Refused: \/home\/eve\//) });
    expect(machine.sh('stat -c "%u %a" etc/shadow; stat -c %u etc; cat etc/*')).toBe('0 600\n0\nprecious\n');
  });

  test('a link that root owns is followed', async () => {
    const machine = plantedMachine();
    lchownSync(machine.real('/home/eve/folder'), 0, 0);
    await machine.converge('file', '/home/eve/folder/motd', { content: 'x' });
    expect(machine.read('/etc/motd')).toBe('x');
  });
});
