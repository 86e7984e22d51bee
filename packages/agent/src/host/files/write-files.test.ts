import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { rootedMachine } from '../../providers/rooted-machine.fixture.ts';
import { notStarted } from '../process/run-process.ts';
import type { FileWrite } from './candidate-file.ts';
import { labelNewEntries } from './labels.ts';
import { withPaths } from './managed-paths.ts';
import { writeFiles } from './write-files.ts';

type Machine = ReturnType<typeof rootedMachine>;

const write = async (machine: Machine, ...writes: FileWrite[]) =>
  (await withPaths(machine.context, (paths) => writeFiles(paths, writes))).map((error) => error?.message);

test('while it is written, a file has a name that nothing loads and is closed to others', async () => {
  const machine = rootedMachine({ '/etc/cron.d/job': 'old' });
  let seen: string[] = [];
  async function* content() {
    yield Buffer.from('secret');
    seen = machine.list('/etc/cron.d').map((name) => `${name} ${machine.modeOf(`/etc/cron.d/${name}`)}`);
  }
  await write(machine, { path: '/etc/cron.d/job', content, mode: 0o600 });
  expect(seen).toEqual([expect.stringMatching(/^\.trueup-[\w-]+~ 600$/), expect.stringMatching(/^job /)]);
  expect(machine.list('/etc/cron.d')).toEqual(['job']);
});

test("a stricter mode holds from the start, although the old file's attributes are copied", async () => {
  const machine = rootedMachine({ '/key': 'public' });
  const modes: string[] = [];
  const run: Machine['context']['run'] = async (command) => {
    const result = await machine.context.run(command);
    modes.push(machine.modeOf(`/${machine.list('/')[0]}`));
    return result;
  };
  machine.sh('chmod 644 key');
  await withPaths({ root: machine.root, run }, (paths) =>
    writeFiles(paths, [{ path: '/key', content: 's', mode: 0o600 }]),
  );
  expect(modes).toEqual(['600']);
});

test.each([
  ['matchpathcon', 127, 'goes on'],
  ['chcon', 1, 'goes on'],
  ['chcon', 126, 'fails'],
])('if %s ends with %i for an SELinux label, the write %s', async (tool, status, outcome) => {
  const { root, context } = rootedMachine({ '/new': '' });
  const warnings: unknown[] = [];
  const log = { ...context.log, warn: (_fields: object, message: string) => void warnings.push(message) };
  const run: Machine['context']['run'] = async ({ argv }) =>
    argv[0] === tool ? notStarted(status, 'no') : { ...notStarted(0, ''), stdout: 'system_u:object_r:etc_t:s0\n' };

  const labelled = withPaths({ root, run, log }, (paths) => {
    paths.newEntries.push({ place: paths.locate('/new'), kind: 'file', realPath: `${root}/new` });
    return labelNewEntries(paths);
  });

  if (outcome === 'fails') await expect(labelled).rejects.toThrow(tool);
  else await expect(labelled.then(() => warnings)).resolves.toEqual([expect.stringContaining(tool)]);
});

test('a write that fails halfway leaves the old content and no temporary file, and the others go on', async () => {
  const machine = rootedMachine({ '/a': 'old' });
  async function* content() {
    yield Buffer.from('half');
    throw new Error('the source broke');
  }
  expect(await write(machine, { path: '/a', content }, { path: '/b', content: 'b' })).toEqual([
    "Can't write /a: the source broke.",
    undefined,
  ]);
  expect([machine.read('/a'), machine.list('/')]).toEqual(['old', ['a', 'b']]);
});

test('an edit does not overwrite what someone else wrote meanwhile', async () => {
  const machine = rootedMachine({ '/a': 'old' });
  const edit = { path: '/a', content: 'edited', basedOn: statSync(machine.real('/a')) };
  expect(await write(machine, { ...edit, validators: ['echo theirs > a # %s'] })).toEqual([
    expect.stringMatching(/Something else changed \/a/),
  ]);
  expect(machine.read('/a')).toBe('theirs\n');
});

test("a crash's leftovers are removed, also if their process id is in use again, and a live file is not", async () => {
  const started = readFileSync('/proc/self/stat', 'utf8')
    .replace(/\(.*\)/, 'name')
    .split(' ')[21];
  const [ended, reused, live] = [`${spawnSync('true').pid}-1`, `${process.pid}-1`, `${process.pid}-${started}`].map(
    (writer) => `.trueup-${writer}-0123abcd~`,
  );
  const machine = rootedMachine({ [`/etc/${ended}`]: '', [`/etc/${reused}`]: '', [`/etc/${live}`]: '' });
  await write(machine, { path: '/etc/a', content: '' });
  expect(machine.list('/etc')).toEqual([live, 'a']);
});

test('a few new files take no process, and 300 changed ones in one folder take three', async () => {
  const machine = rootedMachine();
  const files = (count: number) => Array.from({ length: count }, (_, n) => ({ path: `/d/${n}`, content: `${count}` }));
  await write(machine, ...files(3));
  expect(machine.commands).toEqual([]);
  await write(machine, ...files(300));
  machine.commands.length = 0;
  expect((await write(machine, ...files(301))).filter(Boolean)).toEqual([]);
  expect(machine.commands.map(({ argv }) => argv[0])).toEqual(['cp', 'cp', 'sync']);
  expect(readdirSync(machine.real('/d'))).toHaveLength(301);
  expect(machine.read('/d/299')).toBe('301');
});

test('nothing is put in place if the flush before it fails', async () => {
  const machine = rootedMachine();
  const run: Machine['context']['run'] = (command) => machine.context.run({ ...command, argv: ['false'] });
  const files = Array.from({ length: 40 }, (_, n) => ({ path: `/${n}`, content: '' }));
  const errors = await withPaths({ root: machine.root, run }, (paths) => writeFiles(paths, files));
  expect(new Set(errors.map((error) => error?.code))).toEqual(new Set(['flush-failed']));
  expect(machine.list('/')).toEqual([]);
});

describeWith(['setfacl', 'getfattr'], 'ACLs and extended attributes', () => {
  test('each file of a batch keeps its own', async () => {
    const machine = rootedMachine({ '/d/a': 'old', '/d/b': 'old', '/d/c': 'old' });
    machine.sh(`chmod 640 d/*; setfacl -m u:1234:rw d/a; setfattr -n user.origin -v here d/b; setfacl -dm u:4321:r d`);
    const describe = () => machine.sh('getfacl -n d/a d/b d/c; getfattr -d d/a d/b d/c');
    const before = describe();
    await write(machine, ...['a', 'b', 'c'].map((name) => ({ path: `/d/${name}`, content: name })));
    expect(before).toMatch(/user:1234:rw-.*user.origin="here"/s);
    expect(describe()).toBe(before);
    expect(machine.sh('cat d/*')).toBe('abc');
  });
});

describeWith(['root', 'getfattr'], 'what only root can set', () => {
  test('the owner, a setuid bit and an SELinux label survive a content change', async () => {
    const machine = rootedMachine({ '/a': 'old' });
    machine.sh('chown 1234:4321 a; chmod 4750 a; setfattr -n security.selinux -v system_u:object_r:etc_t:s0 a');
    await write(machine, { path: '/a', content: 'new' });
    expect(machine.sh('stat -c "%u %g %a" a; getfattr -n security.selinux a')).toMatch(/^1234 4321 4750\n.*etc_t/s);
  });

  test('a setuid bit does not pass to a new owner unasked', async () => {
    const machine = rootedMachine({ '/a': 'old' });
    machine.sh('chown 1234 a; chmod 4755 a');
    await write(machine, { path: '/a', content: 'new', uid: 0 });
    expect(machine.modeOf('/a')).toBe('755');
  });
});
