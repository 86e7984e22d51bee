import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, totalmem } from 'node:os';
import path from 'node:path';
import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { silentLog } from '@trueup/shared/log';
import { describe, expect, onTestFinished, test } from 'vitest';
import { buildRpmRepository } from '../../../../test/guest/package-repositories.ts';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { createRunCommand } from '../host/run-command.ts';
import { Problems } from '../link/problems.ts';
import { customFactsFolder } from './custom.ts';
import { factKeys, gatherFacts } from './gather-facts.ts';
import { networkFacts } from './network.ts';
import { osFacts } from './os.ts';
import { parseDpkgStatus } from './packages.ts';
import { WatchedFacts, type WatchedFactsOptions } from './watched-facts.ts';

function write(root: string, file: string, content: string, mode = 0o644) {
  const target = path.resolve(root, file);
  mkdirSync(path.dirname(target), { recursive: true });
  writeFileSync(`${root}/new`, content, { mode });
  renameSync(`${root}/new`, target);
}

const writeFact = (root: string, name: string, content: string, mode?: number) =>
  write(root, path.join(customFactsFolder(root), name), content, mode);

async function watch(root: string, options: Partial<WatchedFactsOptions> = {}) {
  const problems = new Problems();
  const facts = new WatchedFacts({
    root,
    run: createRunCommand({ root }),
    problems,
    clock: systemClock,
    log: silentLog,
    ...options,
  });
  onTestFinished(() => facts.stop());
  await facts.start();
  return { facts, problems: () => problems.addedTo({ appliedVersion: 0, holds: [], problems: [] }).problems };
}

test("this machine's facts are the same each time", async () => {
  const root = temporaryFolder();
  const facts = await gatherFacts(root);
  expect(Object.keys(facts)).toEqual(factKeys);
  expect(facts).toMatchObject({ hostname: hostname(), memory: { total: totalmem() }, custom: {} });
  expect(await gatherFacts(root)).toEqual(facts);
  expect(await gatherFacts(root, ['os'])).toEqual({ os: facts.os });
});

test('facts that took too long are a problem only until they come', async () => {
  const root = temporaryFolder();
  writeFact(root, 'slow', `#!/bin/sh\nuntil [ -e ${root}/go ]; do sleep 0.1; done; echo rack=b2`, 0o755);
  const impatient = { ...systemClock, after: (ms, callback) => systemClock.after(ms === 45_000 ? 0 : ms, callback) };

  const { facts, problems } = await watch(root, { clock: impatient });
  expect(problems()).toContainEqual(expect.objectContaining({ code: 'custom-facts' }));

  write(root, 'go', '');
  await expect.poll(problems).toEqual([]);
  expect(facts.facts().custom).toEqual({ rack: 'b2' });
});

test.each([
  ['ID=debian\nVERSION_ID="12"\nVERSION_CODENAME=bookworm', ['debian', 'debian', '12', 12]],
  ['ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"', ['debian', 'ubuntu', '24.04', 24]],
  ['ID="rocky"\r\nID_LIKE="rhel centos fedora"\r\nVERSION_ID=\'9.10\'\r\n', ['redhat', 'rocky', '9.10', 9]],
  ['ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="8.10"', ['redhat', 'rhel', '8.10', 8]],
  ['ID="amzn"\nID_LIKE="fedora"\nVERSION_ID="2023"', ['redhat', 'amzn', '2023', 2023]],
  ['ID=fedora\nVERSION_ID=42\nVERSION_CODENAME=""', ['redhat', 'fedora', '42', 42]],
  ['ID=manjaro\nID_LIKE=arch', ['arch', 'manjaro', '', 0]],
  ['', ['linux', 'linux', '', 0]],
])('os-release %j', (text, [family, name, version, major]) => {
  expect(osFacts(text)).toMatchObject({ family, name, version, major });
});

test("the address is the default route's, and passing addresses are left out", () => {
  const at = (address: string, scopeid = 0) => {
    const family = address.includes(':') ? 'IPv6' : 'IPv4';
    return { address, family, scopeid, mac: 'm', internal: false, netmask: '', cidr: `${address}/24` } as const;
  };
  const facts = networkFacts({
    interfaces: {
      docker0: [at('172.17.0.1')],
      veth12: [at('172.18.0.1')],
      eth0: [at('192.0.2.5'), at('fe80::1', 2), at('2001:db8::99'), at('2001:db8::5')],
      eth1: [at('198.51.100.5')],
    },
    routes: 'eth1 00000000 01 0003 0 0 200 00000000\neth0 00000000 01 0003 0 0 100 00000000',
    routes6: '',
    addresses6: '20010db8000000000000000000000099 02 40 00 01 eth0\n20010db8000000000000000000000005 02 40 00 80 eth0',
  });
  expect(facts).toMatchObject({ interface: 'eth0', ipv4: '192.0.2.5', ipv6: '2001:db8::5' });
  expect(Object.keys(facts.interfaces ?? {})).toEqual(['docker0', 'eth0', 'eth1']);
});

describe('custom facts', () => {
  test('come from JSON, key=value text and programs, and the later file wins', async () => {
    const root = temporaryFolder();
    writeFact(root, '1.json', '\uFEFF{ "rack": "a1", "ports": [80], "__proto__": 1 }');
    writeFact(root, '2.txt', '# where\r\nrack = b2\r\nversion="1.10"\r\nnote={{ a=b }}\r\n');
    writeFact(root, '3', '#!/bin/sh\necho "{\\"root\\": \\"$TRUEUP_ROOT\\"}"', 0o755);
    writeFact(root, '4.txt~', 'rack=old');

    const { custom } = await gatherFacts(root, ['custom']);
    expect(JSON.stringify(custom)).toBe(
      `{"rack":"b2","ports":[80],"__proto__":1,"version":"1.10","note":"{{ a=b }}","root":"${root}"}`,
    );
  });

  test.each([
    ['a.txt', 'a=1\nnonsense', 0o644, /a\.txt: Line 2 is not key=value/],
    ['a.json', '[]', 0o644, /must hold a JSON object/],
    ['a.json', `{"a":${'['.repeat(5000)}${']'.repeat(5000)}}`, 0o644, /nests more than/],
    ['a.txt', `a=${'x'.repeat(limits.customFactBytes)}`, 0o644, /more than 65536 bytes/],
    ['a', '#!/bin/sh\necho broken >&2; exit 3', 0o755, /status 3:\nbroken/],
  ])('a bad %s is named', async (name, content, mode, message) => {
    const root = temporaryFolder();
    writeFact(root, name, content, mode);
    await expect(gatherFacts(root, ['custom'])).rejects.toThrow(message);
  });

  test('a program that anyone can change is not run', async () => {
    const root = temporaryFolder();
    writeFact(root, 'a', '#!/bin/sh\necho a=1', 0o755);
    await createRunCommand({ root })({ argv: ['chmod', 'o+w', customFactsFolder(root)], timeoutMs: 60_000 });
    await expect(gatherFacts(root, ['custom'])).rejects.toThrow(/other users can change it/);
  });

  test('are followed as their folder comes and goes, and a broken file keeps its last facts', async () => {
    const root = temporaryFolder();
    const { facts, problems } = await watch(root);
    writeFact(root, 'a.json', '{"rack":1}');
    await expect.poll(() => facts.facts().custom).toEqual({ rack: 1 });

    const before = facts.facts();
    writeFact(root, 'a.json', '{"rack"');
    await expect.poll(problems).toMatchObject([{ code: 'custom-facts', fatal: false }]);
    expect(facts.facts().custom).toBe(before.custom);

    rmSync(`${root}/etc`, { recursive: true });
    await expect.poll(() => [facts.facts().custom, problems()]).toEqual([{}, []]);
    writeFact(root, 'b.txt', 'rack=2');
    await expect.poll(() => facts.facts().custom).toEqual({ rack: '2' });
  });
});

test("packages follow the root's dpkg database", async () => {
  const entry = (name: string, state: string, version: string, architecture = 'amd64') =>
    `Package: ${name}\nStatus: ${state}\nArchitecture: ${architecture}\nVersion: ${version}\nDescription: x\n Version: 0\n\n`;
  const root = temporaryFolder();
  write(root, 'var/lib/dpkg/status', entry('libssl3', 'install ok installed', '3.0.1'));
  const { facts } = await watch(root);
  expect(facts.packages()?.versions).toEqual({ libssl3: '3.0.1' });

  const later = [
    entry('libssl3', 'hold ok installed', '3.0.2'),
    entry('libssl3', 'install ok installed', '3.0.2', 'i386'),
    entry('gone', 'deinstall ok config-files', '1'),
    entry('stuck', 'install reinstreq half-installed', '1'),
  ];
  write(root, 'var/lib/dpkg/status', later.join(''));
  await expect
    .poll(() => facts.packages()?.versions)
    .toEqual({ libssl3: '3.0.2', 'libssl3:i386': '3.0.2', stuck: '1' });
});

describeWith(['dpkg-query'], "this machine's packages", () => {
  test('are what dpkg-query says', async () => {
    const argv = ['dpkg-query', '-W', '-f=${Version}', 'dpkg'];
    const { stdout } = await createRunCommand({ root: '/' })({ argv, timeoutMs: 60_000 });
    expect(parseDpkgStatus(readFileSync('/var/lib/dpkg/status', 'utf8')).dpkg).toBe(stdout);
  });
});

describeWith(['rpm', 'rpmbuild', 'createrepo_c'], 'a root with an rpm database', () => {
  test('reports its packages as they come', async () => {
    const root = temporaryFolder();
    buildRpmRepository(`${root}/repository`, `${root}/scratch`, [{ name: 'one', version: '1.2' }, { name: 'two' }]);
    const register = (name: string) =>
      execFileSync(
        'rpm',
        ['-i', '--justdb', '--dbpath', `${root}/var/lib/rpm`, `${root}/repository/noarch/${name}.noarch.rpm`],
        {
          stdio: 'pipe',
        },
      );
    register('one-1.2-1');
    const { facts } = await watch(root);
    expect(facts.packages()?.versions).toEqual({ one: '1.2-1' });

    register('two-1.0-1');
    await expect.poll(() => facts.packages()?.versions).toEqual({ one: '1.2-1', two: '1.0-1' });
  });
});
