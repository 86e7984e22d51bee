// What is in the packages. Installing them changes a machine, so that is tested in test/guest.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { agentPackage, buildDeb, buildRpm, buildTarball } from '../../packaging/agent-packages.ts';
import { packageVersion } from '../../packaging/description.ts';
import { writeDeb } from '../../packaging/formats/deb.ts';
import { debianDependencies } from '../../packaging/formats/debian-dependencies.ts';
import { rpmArchitecture } from '../../packaging/formats/rpm.ts';
import { serverPackage } from '../../packaging/server-packages.ts';
import { exchange } from '../support/admin-api.ts';
import { operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, writeFiles } from '../support/trueup-command.ts';

const shell = (script: string, cwd: string) =>
  execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8', stdio: 'pipe' }).trim();

/** A small agent, whose Node is a program that needs libatomic, as Node 25 does. */
function smallAgent(linkerFlags = '-latomic') {
  const folder = temporaryFolder();
  writeFileSync(`${folder}/node.c`, 'int main(void) { return 0; }\n');
  writeFileSync(`${folder}/bundle`, '', { mode: 0o600 });
  shell(`cc -g -o node node.c -Wl,--no-as-needed ${linkerFlags}`, folder);
  return { bundle: `${folder}/bundle`, node: `${folder}/node`, version: '1.2.0-rc.1', outDir: folder, level: 1 };
}

describeWith(['cc', 'readelf', 'dpkg-deb', 'rpmbuild', 'tar'], 'a package', () => {
  test('has the same files in every format, which all can read whatever the umask', async () => {
    const agent = smallAgent();
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));
    const [deb, rpm, tarball] = await Promise.all([buildDeb(agent), buildRpm(agent), buildTarball(agent)]);
    const listed = (command: string) => shell(`${command} | grep -v ^d | sort`, agent.outDir).split('\n');
    const inFolder = [
      '-rw-r--r-- LICENSES',
      '-rw-r--r-- trueup-agent.cjs',
      '-rwxr-xr-x node',
      '-rwxr-xr-x trueup-agent',
    ];
    const under = (folder: string) => inFolder.map((line) => line.replace(' ', ` root/root ${folder}/`));
    const link = 'lrwxrwxrwx root/root /usr/bin/trueup-agent';

    expect(listed(`dpkg-deb -c ${deb} | awk '{ print $1, $2, substr($6, 2) }'`)).toEqual([
      ...under('/usr/lib/trueup-agent'),
      link,
      'lrwxrwxrwx root/root /usr/share/doc/trueup-agent/copyright',
    ]);
    expect(listed(`rpm -qlvp --dbpath $PWD/db ${rpm} | awk '{ print $1, $3 "/" $4, $9 }'`)).toEqual([
      ...under('/usr/lib/trueup-agent'),
      link,
    ]);
    expect(listed(`tar -tvf ${tarball} | awk '{ print $1, "root/root", $6 }'`)).toEqual(under('trueup-agent'));
    const folders = `{ dpkg-deb -c ${deb}; rpm -qlvp --dbpath $PWD/db ${rpm}; tar -tvf ${tarball}; } | grep -o '^d[^ ]*'`;
    expect(shell(`${folders} | sort -u`, agent.outDir)).toBe('drwxr-xr-x');
  });

  test('an .rpm suits rpm 4.14 and FIPS mode, carries Node unchanged, and needs what rpm would work out', async () => {
    const agent = smallAgent();
    const rpm = await buildRpm(agent);
    const query = (format: string) => shell(`rpm -qp --dbpath $PWD/db --qf '${format}' ${rpm}`, agent.outDir);
    const required = query('[%{requirename}\\n]').split('\n');

    expect(rpm).toMatch(/\/trueup-agent-1\.2\.0~rc\.1-1\.(x86_64|aarch64)\.rpm$/);
    expect(query('%{payloadcompressor} %{filedigestalgo} %{payloaddigestalgo}')).toBe('gzip 8 8');
    expect(query('%{sha256header}')).toHaveLength(64);
    expect(query('[%{filedigests} ]')).toContain(shell('sha256sum <node', agent.outDir).slice(0, 64));
    const features = ['CompressedFileNames', 'FileDigests', 'PayloadFilesHavePrefix', 'TildeInVersions'];
    const libraries = shell('/usr/lib/rpm/elfdeps --requires node | grep -v ^rtld', agent.outDir).split('\n');
    expect(libraries).toContain('libatomic.so.1()(64bit)');
    expect(required.sort()).toEqual(
      [...libraries, ...features.map((name) => `rpmlib(${name})`), '/bin/sh', 'util-linux'].sort(),
    );
  });

  test('a .deb depends on what its binaries need', async () => {
    const agent = smallAgent();
    expect(shell(`dpkg-deb -f ${await buildDeb(agent)} Version Depends`, agent.outDir)).toMatch(
      /^Version: 1\.2\.0~rc\.1\nDepends: libatomic1, libc6 \(>= 2\.\d+\), util-linux$/,
    );
  });

  test("a binary that looks for libraries in its builder's folders is refused", async () => {
    await expect(buildRpm(smallAgent('-Wl,-rpath,/home/builder/lib'))).rejects.toThrow(/in \/home\/builder\/lib/);
  });

  test('a missing tool is named', async () => {
    const agent = smallAgent();
    mkdirSync(`${agent.outDir}/bin`);
    symlinkSync(shell('command -v readelf', '/'), `${agent.outDir}/bin/readelf`);
    vi.stubEnv('PATH', `${agent.outDir}/bin`);
    onTestFinished(() => void vi.unstubAllEnvs());
    await expect(buildRpm(agent)).rejects.toThrow(/^rpmbuild is missing\. Install the package rpm /);
  });

  test('on a host without libatomic, the tarball says what to install', async () => {
    const agent = smallAgent();
    shell(`tar -xf ${await buildTarball(agent)}`, agent.outDir);
    const run = () => runProgram([`${agent.outDir}/trueup-agent/trueup-agent`, 'status']);
    expect(await run()).toMatchObject({ code: 0, stderr: '' });

    // This machine has the library, so the program is made to look for one whose name ends the same.
    shell(
      'cc -shared -o no-libatomic.so.1 node.c; cc -o trueup-agent/node node.c -Wl,--no-as-needed -L. -l:no-libatomic.so.1',
      agent.outDir,
    );
    expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining('"apt-get install libatomic1"') });
  });

  test("the server's holds all that it needs to compile a site and serve the dashboard", async () => {
    const folder = temporaryFolder();
    writeFileSync(`${folder}/node`, `#!/bin/sh\nexec ${process.execPath} "$@"\n`);
    const description = serverPackage({ version: '1.2.0', node: `${folder}/node` });
    shell(`dpkg-deb -R ${await writeDeb(description, { outDir: folder, level: 0 })} root`, folder);
    shell('for script in root/DEBIAN/p*; do sh -n $script; done', folder);

    const server = [`${folder}/root/usr/bin/trueup`, 'server', '--data-dir', 'data', '--listen', '127.0.0.1:0'];
    await startProgram(server, { cwd: folder }).shows('"url"');

    const config = JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8'));
    expect((await exchange(config, '/')).body).toContain('<script');
    expect(await operatorOf(config).plan('policies: { none: { target: all, resources: [] } }')).toHaveProperty('id');
    const licences = shell('grep ^===== root/usr/lib/trueup-server/LICENSES', folder);
    for (const name of ['Trueup', 'Node.js', 'fastify', 'better-sqlite3']) expect(licences).toContain(` ${name}\n`);
  });
});

/** Runs a package's hook with its paths under `root`, and a systemctl that says "active" and fails at all else. */
function runHook(root: string, hook: string) {
  mkdirSync(`${root}/run/systemd/system`, { recursive: true });
  writeFiles(root, { 'bin/systemctl': '#!/bin/sh\n[ "$1" = show ] && echo active\n' });
  chmodSync(`${root}/bin/systemctl`, 0o755);
  const script = hook.replace(/\/(etc|usr|run|var)\//g, `${root}$&`);
  return runProgram(['sh', '-ec', script], { env: { PATH: `${root}/bin:/usr/bin:/bin` } });
}

test("no hook fails an upgrade or a removal of the server, and a new format keeps the running release's files", async () => {
  const root = temporaryFolder();
  const run = (name: string, format = '') => {
    const hook = readFileSync(new URL(`../../packaging/server/${name}.sh`, import.meta.url), 'utf8');
    return runHook(root, hook.replace('@STORE_FORMAT@', format));
  };
  const upgradeTo = async (format: string) => {
    expect(await run('before-install', format)).toMatchObject({ code: 0 });
    shell(`echo ${format} >new; mv new usr/lib/trueup-server/store-format`, root);
    const { code, stderr } = await run('after-install');
    expect(code).toBe(0);
    return stderr;
  };
  expect(await run('before-install', '2')).toMatchObject({ code: 1, stderr: expect.stringContaining('is running') });
  writeFiles(`${root}/usr/lib/trueup-server`, { 'store-format': '2\n', 'default-settings': '' });

  expect(await upgradeTo('2')).not.toContain('previous release');
  for (const format of ['3', '3', '4']) expect(await upgradeTo(format)).toContain('stays on its previous release');
  expect(shell('cat usr/lib/trueup-server-previous/store-format', root)).toBe('2');

  for (const name of ['before-remove', 'after-remove']) expect(await run(name)).toMatchObject({ code: 0 });
  expect(shell('find . -name "*previous*"', root)).toBe('');
});

test.each(['.', 'server'])("purging the agent leaves a server's store and keys in %s of its folder", async (data) => {
  const root = temporaryFolder();
  writeFiles(`${root}/var/lib/trueup`, {
    'identity.json': '',
    'journal/journal': '',
    [`${data}/master.key`]: '',
    [`${data}/trueup.db`]: '',
  });
  const { purge } = agentPackage({ bundle: '', node: '', version: '1.2.0' }).hooks;
  expect(await runHook(root, purge)).toMatchObject({ code: 0 });
  expect(shell('find var/lib/trueup -type f -printf "%f\\n" | sort', root)).toBe('master.key\ntrueup.db');
});

test.each([
  ['1.2.0', '1.2.0'],
  ['1.2.0-rc.1', '1.2.0~rc.1'],
  ['1.2.0-next-2+build-7', '1.2.0~next.2+build.7'],
  ['1.2.0+build-7', '1.2.0+build.7'],
])('the version %s is packaged as %s', (version, packaged) => {
  expect(packageVersion(version)).toBe(packaged);
});

test("rpm's names for architectures", () => {
  expect(['x64', 'arm64', 's390x'].map(rpmArchitecture)).toEqual(['x86_64', 'aarch64', 's390x']);
});

test("Debian's packages follow from the newest symbol versions, and an unknown need is refused", () => {
  const dependencies = (needs: Record<string, string[]>) =>
    debianDependencies(new Map(Object.entries(needs).map(([name, versions]) => [name, new Set(versions)])));
  const node = {
    'libc.so.6': ['GLIBC_2.4', 'GLIBC_2.28'],
    'libstdc++.so.6': ['GLIBCXX_3.4.9', 'GLIBCXX_3.4.21', 'CXXABI_1.3.9'],
    'ld-linux-aarch64.so.1': ['GLIBC_2.17'],
  };
  expect(dependencies(node)).toEqual(['libc6 (>= 2.28)', 'libstdc++6 (>= 5.2)']);
  expect(dependencies({ ...node, 'libm.so.6': ['GLIBC_2.29'], 'libstdc++.so.6': ['GLIBCXX_3.4.29'] })).toEqual([
    'libc6 (>= 2.29)',
    'libstdc++6 (>= 11)',
  ]);
  expect(dependencies({ 'libc.so.6': ['GLIBC_2.34', 'GLIBC_ABI_DT_RELR'] })).toEqual(['libc6 (>= 2.36)']);
  expect(() => dependencies({ 'libstdc++.so.6': ['GLIBCXX_3.4.99'] })).toThrow('GLIBCXX_3.4.99');
  expect(() => dependencies({ 'libssl.so.3': [] })).toThrow('libssl.so.3');
});
