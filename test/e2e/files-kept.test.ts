import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { thisBuild, trueupIn, writeFiles } from '../support/trueup-command.ts';

const shellIn = (cwd: string) => (script: string) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'latin1' });

/** Everything below a folder, with its kind, and where a link leads. */
const treeOf = (folder: string) =>
  shellIn(folder)("find . -mindepth 1 -printf '%P %y %l\\n' | LC_ALL=C sort").trim().split(/ ?\n/);

const siteText = (resources: object[], data = {}) =>
  JSON.stringify({ data, policies: { app: { target: 'all', on_remove: 'revert', resources } } }, null, 1);

function machine(files: Record<string, string> = {}) {
  const cwd = temporaryFolder();
  mkdirSync(`${cwd}/root`);
  writeFiles(cwd, files);
  const trueup = trueupIn({ cwd });
  const declare = (resources: object[], data = {}) => writeFiles(cwd, { 'site/site.json': siteText(resources, data) });
  const run = (...flags: string[]) => trueup.run('local', 'site', '--root', 'root', ...flags);
  return {
    cwd,
    trueup,
    declare,
    run,
    sh: shellIn(cwd),
    read: (name: string) => readFileSync(`${cwd}/root${name}`, 'utf8'),
    tree: (name: string) => treeOf(`${cwd}/root${name}`),
    /** Expects success, and a second run that changes nothing. */
    async converge(...resources: object[]) {
      declare(resources);
      const first = await run();
      expect(first.code, first.stdout + first.stderr).toBe(0);
      expect(await run('--detailed-exitcode')).toMatchObject({ code: 0 });
      return first;
    },
  };
}

describe('an empty value', () => {
  const config = 'Port 22\n\n# a comment\nUsePAM yes\n';
  const line = { type: 'line', name: 'port', path: '/config' };

  test.each([
    { match: '', line: 'Port 2222' },
    { match: '{{ data.key }}', line: 'Port 2222' },
    { match: '^#?\\s*{{ data.key }}\\b', line: 'Port 2222' },
    { match: '^(Port|{{ data.key }})', state: 'absent' },
    { line: '{{ data.key }}', state: 'absent' },
  ])('in a line is refused: %j', async (fields) => {
    const host = machine({ 'root/config': config });
    host.declare([{ ...line, ...fields }], { key: '' });
    for (const run of ['first', 'second']) {
      const { code, stdout, stderr } = await host.run();
      expect([code, host.read('/config')], run).toEqual([1, config]);
      expect(stdout + stderr, run).toMatch(/line:port.*Is a variable in it empty\?/);
    }
  });

  test('that is written out fails validate', async () => {
    const host = machine();
    host.declare([{ ...line, match: '', line: 'x' }]);
    expect(await host.trueup.run('validate', 'site')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('line:port has a "match" that is empty'),
    });
  });

  test.each([
    { ...line, match: '^{{ data.key }}.*', line: 'x' },
    { ...line, match: '^Port', line: '{{ data.key }}' },
    { ...line, insert_before: '{{ data.key }}', line: 'x' },
    { type: 'directory', name: '/srv/{{ data.key }}', purge: true },
    { type: 'directory', name: '/srv/{{ data.key }}/logs', state: 'absent', force: true },
    { type: 'directory', name: '/srv', source: 'sites/{{ data.key }}' },
  ])('that widens a pattern or a path is named: %j', async (resource) => {
    const host = machine({ 'root/config': config, 'root/srv/logs/x': '', 'site/files/sites/a/key': '' });
    host.declare([resource], { key: '' });
    expect(await host.run()).toMatchObject({ code: 1, stdout: expect.stringContaining('{{ data.key }} is empty') });
    expect([host.read('/config'), host.tree('/srv')]).toEqual([config, ['logs d', 'logs/x f']]);
  });

  test('may be a prefix or a suffix of a path that is purged', async () => {
    const host = machine({ 'root/srv/app/stray': '' });
    await host.converge({ type: 'directory', name: '{{ "" }}/srv/app{{ "" }}', purge: true });
    expect(existsSync(`${host.cwd}/root/srv/app/stray`)).toBe(false);
  });

  test('is not seen in a pattern that names blank lines, or all lines', async () => {
    const host = machine({ 'root/config': config, 'root/hostname': 'old\n' });
    const hostname = { ...line, name: 'hostname', path: '/hostname', match: '.*', line: 'new' };
    await host.converge({ ...line, match: '^\\s*$', state: 'absent' }, hostname);
    expect([host.read('/config'), host.read('/hostname')]).toEqual([config.replace('\n\n', '\n'), 'new\n']);
  });

  test('as a source does not copy all of files/', async () => {
    const host = machine({ 'site/files/private.key': 'key', 'root/www/index.html': 'mine' });
    host.declare([{ type: 'directory', name: '/www', source: '{{ data.app }}', purge: true }], { app: '' });
    expect(await host.run()).toMatchObject({ code: 1, stdout: expect.stringContaining('has an empty "source"') });
    expect(host.tree('/www')).toEqual(['index.html f']);
  });
});

const www = { type: 'directory', name: '/srv/www', source: 'www', purge: true };
const source = `mkdir -p site/files/www/uploads site/files/www/.well-known/acme site/files/other; cd site/files
  echo secret > other/.env; echo other > other/file; cd www; echo home > index.html; echo theirs > .htaccess`;
const links = 'cd site/files/www; ln -s index.html default.html; ln -s /nowhere dangling; ln -s ../other outside';
const onHost = `mkdir -p srv/www/uploads srv/www/.well-known; cd srv/www
  echo mine > .htaccess; touch uploads/photo .well-known/token stray .stray`;
const spared = ['.htaccess f', '.well-known d', '.well-known/token f', 'index.html f', 'uploads d', 'uploads/photo f'];
const exactly = [
  ...['.htaccess f', '.well-known d', '.well-known/acme d', 'dangling l /nowhere', 'default.html l index.html'],
  ...['index.html f', 'outside l ../other', 'uploads d'],
];
const warning = /skips "files\/www\/.htaccess", "files\/www\/.well-known", "files\/www\/uploads\/". Set "exact: true"/;

describe('a copied tree', () => {
  test.each([
    ['its own purge', [www]],
    [
      'a purge from above',
      [
        { ...www, purge: undefined },
        { type: 'directory', name: '/srv', purge: true },
      ],
    ],
  ])('keeps what the copy skips through %s, and a warning names it', async (_title, resources) => {
    const host = machine();
    host.sh(source);
    host.sh(`cd root; ${onHost}`);
    expect((await host.converge(...resources)).stderr).toMatch(warning);
    expect([host.tree('/srv/www'), host.read('/srv/www/.htaccess')]).toEqual([spared, 'mine\n']);
    expect(await host.trueup.run('validate', 'site')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(warning),
    });
  });

  test('with exact has its hidden files, empty folders and links, while a plain copy beside it has not', async () => {
    const host = machine();
    for (const script of [source, links, `cd root; ${onHost}`]) host.sh(script);
    expect((await host.converge({ ...www, exact: true })).stderr).toBe('');
    expect([host.tree('/srv/www'), host.read('/srv/www/.htaccess')]).toEqual([exactly, 'theirs\n']);

    await host.converge({ ...www, exact: true }, { ...www, name: '/plain' });
    expect(host.tree('/srv/www')).toEqual(exactly);
    expect(host.tree('/plain')).toEqual(['default.html f', 'index.html f', 'outside d', 'outside/file f']);
  });

  test('with exact may hold only links, and be named by a template', async () => {
    const host = machine();
    host.sh('mkdir -p site/files/sites/a site/files/enabled; cd site/files; touch sites/a/.x; ln -s ../a enabled/a');
    await host.converge(
      { ...www, name: '/enabled', source: 'enabled', exact: true },
      { ...www, source: 'sites/{{ "a" }}', exact: true },
    );
    expect([host.tree('/enabled'), host.tree('/srv/www')]).toEqual([['a l ../a'], ['.x f']]);
  });

  test('is uploaded with only the hidden content that exact asks for, by trueup and by tar alike', async () => {
    const fleet = await startFleet({ hosts: ['web-1'] });
    const sh = shellIn(fleet.folder);
    for (const script of [source, links]) sh(script);
    const other = { ...www, name: '/other', source: 'other' };
    writeFiles(fleet.folder, { 'site/site.json': siteText([{ ...www, exact: true }, other]) });
    const { stderr } = await fleet.trueup.run('plan', 'site');
    expect(stderr).toContain('skips "files/other/.env"');
    await fleet.trueup.text('apply', 'site', '--yes', '--wait');
    expect(treeOf(fleet.host('web-1').pathOf('srv/www'))).toEqual(exactly);

    const stored = JSON.stringify(await fleet.api.call('GET /namespaces/default/revisions/1/diff'));
    expect(stored).toContain('theirs');
    expect(stored).not.toContain('secret');
    const tar = Buffer.from(sh('tar -c site'), 'latin1');
    const plan = await fleet.api.call('POST /namespaces/default/plans', tar, { 'content-type': 'application/x-tar' });
    expect(plan).toMatchObject({ unchanged: true });
  });
});

describeWithEachRelease('a copied tree and a purge', (release) => {
  async function fleetWith(agent?: typeof release) {
    const fleet = await startFleet();
    const host = await fleet.join('web-1', {}, agent);
    shellIn(fleet.folder)(source);
    shellIn(host.root)(onHost);
    const declare = (resource: object) => writeFiles(fleet.folder, { 'site/site.json': siteText([resource]) });
    declare(www);
    return { ...fleet, declare, tree: () => treeOf(host.pathOf('srv/www')) };
  }

  test('the released agent keeps what the copy skips, purges the rest, and can take exact', async () => {
    const fleet = await fleetWith(release);
    expect(await fleet.trueup.text('apply', 'site', '--yes', '--wait')).toContain('1 host converged');
    expect(fleet.tree()).toEqual(spared);
    shellIn(fleet.folder)(links);
    fleet.declare({ ...www, exact: true });
    expect(await fleet.trueup.text('apply', 'site', '--yes', '--wait')).toContain('1 host converged');
    expect(fleet.tree()).toEqual(exactly);
  });

  test('the released trueup names no hidden files, so all of them stay, and exact is refused', async () => {
    const fleet = await fleetWith();
    const trueup = fleet.trueupOf(release);
    await trueup.text('apply', 'site', '--yes', '--wait');
    expect(fleet.tree()).toEqual(['.htaccess f', '.stray f', '.well-known d', '.well-known/token f', 'index.html f']);
    fleet.declare({ ...www, exact: true });
    expect(await trueup.run('plan', 'site')).toMatchObject({ code: 1, stderr: expect.stringContaining('Upgrade') });
  });

  test('an empty match from the released server fails alone on the agent of today', async () => {
    const fleet = await startFleet({ build: release });
    const host = await fleet.join('web-1', {}, thisBuild);
    host.write('config', 'a\nb\n');
    const line = { type: 'line', name: 'x', path: '/config', match: '', line: 'c' };
    writeFiles(fleet.folder, { 'site.json': siteText([{ type: 'file', name: '/motd', content: 'hello' }, line]) });
    const { stdout, stderr } = await fleet.trueupOf(release).run('plan', 'site.json');
    expect(stdout + stderr).toContain('Is a variable in it empty?');
    await fleet.trueupOf(release).run('apply', 'site.json', '--yes', '--allow-failures', '--wait');
    await expect.poll(() => host.read('motd')).toBe('hello');
    expect(host.read('config')).toBe('a\nb\n');
  });
});

describeWith(['tar', 'zip'], 'names that are not UTF-8', () => {
  const [bär, bör] = ["$(printf 'b\\344r')", "$(printf 'b\\366r')"];
  const long = 'x'.repeat(120);
  const make = `mkdir -p site/files in/${bär}.d; cd in; echo a > ${bär}; echo o > ${bör}; echo u > bär
    touch ${bär}.d/${long}${bär} ${bär}.d/${long}${bör}; ln -s ${bör} link; ln ${bör} hard`;
  const archive = { type: 'archive', name: '/app', source: 'packed' };

  test.each(['tar -cf - .', 'tar --format=pax -czf - .', 'zip -qry ../a.zip .; cat ../a.zip'])(
    'come out of %s as they went in, and go again',
    async (pack) => {
      const host = machine();
      host.sh(`${make}; (${pack}) > ../site/files/packed`);
      await host.converge(archive);
      expect(host.tree('/app')).toEqual(treeOf(`${host.cwd}/in`));
      expect(host.sh(`cd root/app; cat ${bär} ${bör} bär link hard`)).toBe('a\no\nu\no\no\n');

      host.sh(`cd in; rm ${bär} ../a.zip -f; (${pack}) > ../site/files/packed`);
      expect((await host.converge(archive)).stdout).toContain('remove /app/b\\xe4r\n');
      expect(host.tree('/app')).toEqual(treeOf(`${host.cwd}/in`));
      await host.converge();
      expect(existsSync(`${host.cwd}/root/app`)).toBe(false);
    },
  );

  test('are told apart by a purge, and come back in the target of a reverted link', async () => {
    const host = machine();
    host.sh(`mkdir root/d; cd root/d; touch ${bär} ${bör}; ln -s ${bär} ../link`);
    const { stdout } = await host.converge(
      { type: 'file', name: '/d/b\uFFFDr', content: '', on_remove: 'keep' },
      { type: 'directory', name: '/d', purge: true },
      { type: 'symlink', name: '/link', target: 'new' },
    );
    expect(stdout).toMatch(/remove \/d\/b\\xe4r\n.*remove \/d\/b\\xf6r/);
    await host.converge();
    expect(host.sh('ls root/d | wc -l; readlink root/link')).toBe('1\nb\xe4r\n');
  });
});

describe('a key that is also a certificate authority', () => {
  const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB';
  const plain = { type: 'authorized_key', name: 'plain', user: 'ada', key };
  const authority = { ...plain, name: 'authority', options: ['cert-authority', 'principals="a,b"'] };
  const [plainLine, authorityLine] = [`${key}\n`, `cert-authority,principals="a,b" ${key}\n`];
  const file = '/home/ada/.ssh/authorized_keys';
  const withAda = (lines: string) =>
    machine({
      'root/etc/passwd': `ada:x:${process.getuid()}:${process.getgid()}::/home/ada:\n`,
      [`root${file}`]: lines,
    });

  test('has two lines, and each is reverted alone', async () => {
    const host = withAda('');
    await host.converge(authority, plain);
    expect(host.read(file)).toBe(authorityLine + plainLine);
    await host.converge(authority, { ...plain, options: [] });
    await host.converge(plain);
    expect(host.read(file)).toBe(plainLine);
  });

  test('is absent as one, and stays as the other', async () => {
    const host = withAda(plainLine + authorityLine);
    expect((await host.converge({ ...plain, state: 'absent' }, authority)).stdout).not.toContain('cert-authority');
    expect(host.read(file)).toBe(authorityLine);
  });

  test('keeps lines that differ in options which the site leaves open, also under a new label', async () => {
    const lines = `from="a" ${key}\ncommand="x,cert-authority,y" ${key}\n`;
    const host = withAda(lines);
    await host.converge(plain, authority);
    expect(host.read(file)).toBe(lines + authorityLine);
    expect((await host.converge(plain, { ...authority, name: 'renamed' })).stdout).toBe('No changes.\n');
  });
});
