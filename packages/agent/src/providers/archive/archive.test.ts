import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { sha256 } from '@trueup/shared/digest';
import tar, { type Headers } from 'tar-stream';
import { expect, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { startWebServer } from '../../host/web-server.fixture.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';
import { archiveProvider } from './archive.ts';
import { ArchiveRecord } from './archive-record.ts';

type Entry = Headers & { text?: string };

function pack(...entries: Entry[]) {
  const archive = tar.pack();
  for (const { text = '', ...header } of entries) archive.entry(header, text);
  archive.finalize();
  return buffer(archive);
}

function archiveMachine(...setUp: Parameters<typeof rootedMachine>) {
  const machine = rootedMachine(...setUp);
  const specOf = async (...entries: Entry[]) => ({ blob: await machine.context.blobs.keep(await pack(...entries)) });
  const tree = () => machine.sh("cd app; find . -mindepth 1 -printf '%P %y\\n' | LC_ALL=C sort").trim().split('\n');
  return { ...machine, specOf, tree };
}

describeWith(['tar', 'xz', 'bzip2', 'zstd', 'zip'], "what the system's tools pack", () => {
  test.each([
    'tar -cf packed v1',
    'tar --format=pax -czf packed v1',
    'tar -cJf packed v1',
    'tar -cjf packed v1',
    'tar --zstd -cf packed v1',
    'zip -qry packed.zip v1; mv packed.zip packed',
  ])('%s', async (command) => {
    const long = `/v1/${'deep/'.repeat(30)}grüße`;
    const machine = rootedMachine({
      '/v1/bin/run': 'run',
      '/v1/empty': '',
      '/v1/big': 'x'.repeat(1e6),
      [long]: 'long',
    });
    machine.sh(`cd v1; chmod -R go-w .; chmod 750 bin/run; mkdir logs; ln -s bin/run link; ln bin/run hard
      find . -type f -exec touch -d 2020-01-02 {} +; cd ..; ${command}`);
    const blob = await machine.context.blobs.keep({ realPath: machine.real('/packed') });
    await machine.converge('archive', '/app', { blob, strip: 1 });
    const describe = (folder: string) =>
      machine.sh(`cd ${folder}; find . ! -type f -printf '%P %y %l\\n' -o -printf '%P %m %TF\\n' | sort`);
    expect(describe('app')).toBe(describe('v1'));
    expect(machine.sh('diff -r app v1')).toBe('');

    machine.write('/cut', readFileSync(machine.real('/packed')).subarray(0, Math.floor(blob.size / 2) | 1));
    const cut = await machine.context.blobs.keep({ realPath: machine.real('/cut') });
    expect((await machine.enforce('archive', '/other', { blob: cut })).error).toMatch(/^Can't unpack/);
    expect(machine.list('/')).not.toContain('other');
  });

  test('a zip that climbs out is refused', async () => {
    const machine = rootedMachine({ '/xx/evil': '' });
    machine.sh('zip -q packed.zip xx/evil');
    const climbing = readFileSync(machine.real('/packed.zip'), 'latin1').replaceAll('xx/evil', '../evil');
    const blob = await machine.context.blobs.keep(Buffer.from(climbing, 'latin1'));
    expect((await machine.enforce('archive', '/app', { blob })).error).toMatch(/\.\.\/evil/);
    expect(machine.list('/')).toEqual(['packed.zip', 'xx']);
  });
});

test.each<[string, Entry[], RegExp]>([
  ['..', [{ name: 'a/../../etc/passwd' }], /leads out/],
  ['an absolute name', [{ name: '/etc/passwd' }], /leads out/],
  ['a symlink', [{ name: 'l', type: 'symlink', linkname: '../etc' }, { name: 'l/passwd' }], /through the symlink/],
  ['a symlink over a folder', [{ name: 'l/passwd' }, { name: 'l', type: 'symlink', linkname: '/etc' }], /both/],
  ['a hard link', [{ name: 'h', type: 'link', linkname: '../etc/passwd' }], /leads out/],
  ['a hard link to nothing', [{ name: 'h', type: 'link', linkname: 'etc/passwd' }], /not in the archive/],
  ['a device', [{ name: 'disk', type: 'block-device' }], /not a plain file/],
])('an archive with %s is refused whole', async (_title, entries, error) => {
  const machine = archiveMachine({ '/etc/passwd': 'precious' });
  const outcome = await machine.enforce('archive', '/app', await machine.specOf({ name: 'fine' }, ...entries));
  expect(outcome.error).toMatch(error);
  expect([machine.list('/'), machine.read('/etc/passwd')]).toEqual([['etc'], 'precious']);
});

test('a link, from the same archive, an earlier one or neither, is never written through', async () => {
  const machine = archiveMachine({ '/etc/motd': 'precious' });
  const link = (name: string, linkname: string): Entry => ({ name, type: 'symlink', linkname });
  const first = await machine.specOf(link('a', '../etc/motd'), { name: 'a', text: 'a' }, link('b', '../etc'));
  await machine.converge('archive', '/app', first);
  await machine.converge('archive', '/app', await machine.specOf({ name: 'b/motd', text: 'b' }));
  machine.sh('ln -s ../etc app/c');
  const { error } = await machine.enforce('archive', '/app', await machine.specOf({ name: 'c/motd', text: 'c' }));
  expect(error).toBe('/app/c is a symbolic link, where the archive has a folder.');
  expect(machine.read('/etc/motd')).toBe('precious');
});

test('a new version removes what it lacks, and other files stay, also when it is absent', async () => {
  const machine = archiveMachine();
  await machine.converge(
    'archive',
    '/app',
    await machine.specOf({ name: 'lib/old' }, { name: 'data/seed' }, { name: 'x' }),
  );
  machine.write('/app/data/mine', '');
  await machine.converge('archive', '/app', await machine.specOf({ name: 'x/new', mode: 0o6777 }));
  expect(machine.tree()).toEqual(['data d', 'data/mine f', 'x d', 'x/new f']);
  expect(machine.modeOf('/app/x/new')).toBe('755');
  await machine.converge('archive', '/app', { state: 'absent' });
  expect(machine.tree()).toEqual(['data d', 'data/mine f']);
});

test.each([
  ['cp -p app/d/a was; echo bbb > app/d/a; touch -r was app/d/a', '/app/d/a: content'],
  ['chmod 600 app/d/a', '/app/d/a: mode'],
  ['ln -sf ../b app/d/a', '/app/d/a: kind'],
  ['rm -r app/d', '/app/d: missing\n/app/d/a: missing'],
])('drift by %s is repaired', async (script, diff) => {
  const machine = archiveMachine();
  const spec = await machine.specOf({ name: 'b', text: 'b' }, { name: 'd/a', text: 'aaa\n' });
  await machine.converge('archive', '/app', spec);
  machine.sh(script);
  expect((await machine.converge('archive', '/app', spec)).diff).toBe(diff);
  expect([machine.read('/app/d/a'), machine.modeOf('/app/d/a'), machine.read('/app/b')]).toEqual(['aaa\n', '644', 'b']);
});

test('an entry that another resource manages is no drift, and a repair leaves it', async () => {
  const machine = archiveMachine({}, { manages: (path) => path === '/app/config' });
  const spec = await machine.specOf({ name: 'config', text: 'default' }, { name: 'run' });
  await machine.converge('archive', '/app', spec);
  machine.sh('echo mine > app/config; rm app/run');
  expect((await machine.converge('archive', '/app', spec)).diff).toBe('/app/run: missing');
  expect(machine.read('/app/config')).toBe('mine\n');
});

test('after its record is lost, files that are right are not written again', async () => {
  const machine = archiveMachine();
  const spec = await machine.specOf({ name: 'a', text: 'a' });
  await machine.converge('archive', '/app', spec);
  const before = machine.sh('stat -c %i app/a');
  rmSync(`${machine.context.stateDir}/archives`, { recursive: true });
  expect((await machine.converge('archive', '/app', spec)).inverse).toBeUndefined();
  expect(machine.sh('stat -c %i app/a')).toBe(before);
});

test('a download is verified first, and kept for repairs while the server is down', async () => {
  const machine = archiveMachine();
  const packed = gzipSync(await pack({ name: 'a', text: 'a' }));
  const { url, stop } = await startWebServer((_request, response) => response.end(packed));
  expect((await machine.enforce('archive', '/app', { url, sha256: sha256('other') })).error).toMatch(/SHA-256/);
  expect(readdirSync(machine.root)).toEqual([]);
  await machine.converge('archive', '/app', { url, sha256: sha256(packed) });
  stop();
  machine.sh('rm -r app');
  await machine.converge('archive', '/app', { url, sha256: sha256(packed) });
  expect(machine.read('/app/a')).toBe('a');
});

test('too much strip, and a file that is no archive, are failures', async () => {
  const machine = archiveMachine();
  const stripped = { ...(await machine.specOf({ name: 'a' })), strip: 1 };
  expect((await machine.enforce('archive', '/app', stripped)).error).toMatch(/"strip: 1" leaves nothing/);
  const blob = await machine.context.blobs.keep(Buffer.from('<html>'.repeat(200)));
  expect((await machine.enforce('archive', '/app', { blob })).error).toMatch(/^Can't unpack the archive into \/app/);
});

describeWith(['root'], 'owners', () => {
  test("all belongs to the owner and the owner's group, never to the archive's ids", async () => {
    const machine = archiveMachine({ '/etc/passwd': 'app:x:990:991::/:\n' });
    const spec = await machine.specOf(
      { name: 'd/a', uid: 5, gid: 5 },
      { name: 'l', type: 'symlink', linkname: '/etc' },
    );
    const owners = () => machine.sh("find app -printf '%U:%G\\n' | sort -u");
    await machine.converge('archive', '/app', spec);
    expect(owners()).toBe('0:0\n');
    await machine.converge('archive', '/app', { ...spec, owner: 'app' });
    expect(owners()).toBe('990:991\n');
    expect(machine.sh('stat -c %u etc')).toBe('0\n');
  });
});

test('a preview names what a new version removes and replaces, or says that it may', async () => {
  const machine = archiveMachine();
  await machine.converge('archive', '/app', await machine.specOf({ name: 'lib/old' }, { name: 'data/seed' }));
  machine.sh('echo mine > app/data/mine; echo mine > app/config');
  expect(await machine.preview('archive', '/app', await machine.specOf({ name: 'config' }))).toMatchObject({
    diff: expect.stringContaining('remove /app/lib/old\nreplace /app/config'),
    removes: ['/app/data/seed', '/app/lib/', '/app/lib/old'],
  });
  expect(await machine.preview('archive', '/app', { blob: { digest: sha256('to come'), size: 1 } })).toMatchObject({
    diff: expect.stringContaining('remove /app/lib/old, unless the new archive has it'),
    removes: ['the entries of /app that the new archive lacks'],
  });
});

test('absence leaves what another resource manages, and whatever lies where a link has since been turned', async () => {
  const machine = archiveMachine({ '/other/run': 'mine' }, { manages: (path) => path === '/app/config' });
  const spec = await machine.specOf({ name: 'config' }, { name: 'run' });
  await machine.converge('archive', '/app', spec);
  expect((await machine.converge('archive', '/app', { state: 'absent' })).removes).toEqual(['/app/run']);
  expect(machine.tree()).toEqual(['config f']);

  machine.sh('ln -s app current');
  await machine.converge('archive', '/current', spec);
  machine.sh('ln -sfn other current');
  await machine.converge('archive', '/current', { state: 'absent' });
  expect(machine.read('/other/run')).toBe('mine');
});

describeWith(['tar'], 'a name that the first release misread', () => {
  test('stays at the first level, and is put right at the second', async () => {
    const machine = archiveMachine();
    const spec = await machine.specOf({ name: 'b\uFFFDr' });
    await machine.converge('archive', '/app', spec);
    machine.sh(`mkdir in; cd in; touch "$(printf 'b\\344r')" "$(printf 'b\\366r')"; tar -cf ../packed .`);
    const blob = await machine.context.blobs.keep({ realPath: machine.real('/packed') });
    const record = new ArchiveRecord('/app', machine.context);
    await record.write({ ...record.read(), source: `${blob.digest} 0`, folder: undefined });
    const converge = async (level: number) => {
      const resource = { id: 'archive:/app', type: 'archive', name: '/app', spec: { blob }, level };
      const [observed] = await archiveProvider.observe([resource], machine.context);
      const difference = archiveProvider.diff(resource, observed, false);
      if (difference) await archiveProvider.apply([{ resource, observed }], machine.context);
      return difference;
    };
    expect(await converge(1)).toBeUndefined();
    expect(await converge(2)).toMatchObject({ removes: ['/app/b\uFFFDr'] });
    expect([await converge(2), machine.sh('LC_ALL=C ls -b app')]).toEqual([undefined, 'b\\344r\nb\\366r\n']);
  });
});
