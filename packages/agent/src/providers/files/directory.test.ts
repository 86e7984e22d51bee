import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { userProvider } from '../accounts/user.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { directoryProvider } from './directory.ts';
import { fileProvider } from './file.ts';

const managing = (...managed: string[]) => ({
  manages: (path: string) => managed.some((each) => each === path || each.startsWith(`${path}/`)),
});

test('a purge removes what no resource manages, at any depth', async () => {
  const files = ['/d/kept', '/d/stray', '/d/sub/kept', '/d/sub/.stray', '/d/old/deep/x', '/d/clone/README', '/data/x'];
  const machine = rootedMachine(
    Object.fromEntries(files.map((file) => [file, ''])),
    managing('/d/kept', '/d/sub/kept', '/d/clone/**'),
  );
  machine.sh('ln -s ../data d/link; mkfifo d/pipe');
  writeFileSync(Buffer.concat([Buffer.from(machine.real('/d/old/')), Buffer.from([0xff])]), '');
  const { diff } = await machine.converge('directory', '/d', { purge: true });
  expect(diff).toBe('remove /d/link\nremove /d/old/\nremove /d/pipe\nremove /d/stray\nremove /d/sub/.stray');
  expect(machine.sh('find . ! -type d | LC_ALL=C sort')).toBe('./d/clone/README\n./d/kept\n./d/sub/kept\n./data/x\n');
});

test('a purge from above stays out of a home and of a folder with purge: false', async () => {
  const provided = [
    userProvider.provides?.({ id: 'user:ann', type: 'user', name: 'ann', spec: {} }),
    directoryProvider.provides?.({
      id: 'directory:/home/data',
      type: 'directory',
      name: '/home/data',
      spec: { purge: false },
    }),
  ].flatMap((things = []) => things.map((thing) => thing.replace('path:', '')));
  const machine = rootedMachine({ '/home/ann/x': '', '/home/data/x': '', '/home/gone/x': '' }, managing(...provided));
  expect((await machine.converge('directory', '/home', { purge: true })).diff).toBe('remove /home/gone/');
  expect((await machine.converge('directory', '/home/ann', { purge: true })).diff).toBe('remove /home/ann/x');
});

test("a purge leaves the agent's state alone", async () => {
  const machine = rootedMachine({ '/var/lib/agent/journal': '', '/var/stray': '' });
  machine.context.stateDir = machine.real('/var/lib/agent');
  await machine.converge('directory', '/var', { purge: true });
  expect(machine.sh('find . -type f')).toBe('./var/lib/agent/journal\n');
});

test.each([{ purge: true }, { state: 'absent', force: true }])(
  '%o goes through no link, and not at /',
  async (spec) => {
    const machine = rootedMachine({ '/data/x': '' });
    machine.sh('ln -s data link');
    expect((await machine.enforce('directory', '/link', spec)).error).toMatch(/is a symbolic link/);
    expect((await machine.enforce('directory', '/data/..', spec)).error).toBe("/ can't be removed or purged.");
    expect(machine.list('/data')).toEqual(['x']);
  },
);

test('only force removes a folder that holds something', async () => {
  const machine = rootedMachine({ '/d/sub/x': '', '/data/x': '' });
  machine.sh('ln -s ../../data d/sub/link');
  expect((await machine.enforce('directory', '/d', { state: 'absent' })).error).toMatch(/Set "force: true"/);
  expect((await machine.converge('directory', '/d', { state: 'absent', force: true })).inverse).toBeUndefined();
  expect(machine.sh('find . -mindepth 1')).toBe('./data\n./data/x\n');
});

test('a folder is removed after its files, and a preview knows that it will be empty', async () => {
  const absent = (type: string, name: string) => ({ id: name, type, name, spec: { state: 'absent' as const } });
  const provided = fileProvider.provides?.(absent('file', '/d/x')) ?? [];
  expect(directoryProvider.needs?.(absent('directory', '/d'))).toEqual(provided);
  const machine = rootedMachine({ '/d/x': '' }, { ...managing('/d/x'), planned: (thing) => provided.includes(thing) });
  expect(await machine.preview('directory', '/d', { state: 'absent' })).toEqual({ action: 'delete', diff: '' });
});

test("a link to a folder stays, and the mode is its target's", async () => {
  const machine = rootedMachine({ '/run/x': '' });
  machine.sh('mkdir var; ln -s ../run var/run');
  await machine.converge('directory', '/var/run', { mode: '1770' });
  expect([machine.sh('readlink var/run'), machine.modeOf('/run')]).toEqual(['../run\n', '1770']);
});

test('a file in its place is a failure', async () => {
  expect((await rootedMachine({ '/d': 'x' }).enforce('directory', '/d', {})).error).toMatch(/is a file, not a folder/);
});

test('a purge and a forced removal name the real paths that go', async () => {
  const machine = rootedMachine({ '/real/d/stray': '', '/real/d/old/x': '' });
  machine.sh('ln -s real link');
  for (const spec of [{ purge: true }, { state: 'absent', force: true }]) {
    expect(await machine.preview('directory', '/link/d', spec)).toMatchObject({
      diff: 'real path: /real/d\nremove /real/d/old/\nremove /real/d/stray',
      removes: ['/real/d/old/', '/real/d/stray'],
    });
  }
});

test('a purge removes only what its diff named', async () => {
  const machine = rootedMachine({ '/d/stray': '' });
  const resource = { id: 'directory:/d', type: 'directory', name: '/d', spec: { purge: true } };
  const [observed] = await directoryProvider.observe([resource], machine.context);
  machine.write('/d/later', '');
  await directoryProvider.apply([{ resource, observed }], machine.context);
  expect(machine.list('/d')).toEqual(['later']);
});
