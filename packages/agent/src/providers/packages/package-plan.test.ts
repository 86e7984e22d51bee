import { describe, expect, test } from 'vitest';
import { parseLockList, parseLockToml } from '../../host/updates/dnf-locks.ts';
import { Failure } from '../provider.ts';
import { blameInAptOutput, namesWithCandidate, parseDpkgListing } from './apt.ts';
import { parseRpmListing } from './dnf.ts';
import { diffPackage } from './package-plan.ts';
import { noManager } from './unsupported.ts';

const absent = { state: 'absent' };

function outcome(spec, found) {
  const difference = diffPackage(spec, found);
  return difference instanceof Failure ? 'fails' : difference && `${difference.action}: ${difference.diff}`;
}

describe('dpkg', () => {
  test.each([
    ['install ok installed', {}, undefined],
    ['deinstall ok installed', {}, undefined],
    ['install ok triggers-pending', {}, undefined],
    ['install ok installed', { version: '1:2.10-1' }, undefined],
    ['install ok installed', { version: '1:2.1*' }, undefined],
    ['install ok installed', { version: '1:2.1' }, 'update: 1:2.10-1 -> 1:2.1'],
    ['install ok installed', { version: '1:2.11-1', only_upgrade: true }, 'update: 1:2.10-1 -> 1:2.11-1'],
    ['install ok installed', { version: '1:2.11*', only_upgrade: true }, 'update: 1:2.10-1 -> 1:2.11*'],
    ['install ok installed', { version: '1:2.9-1', only_upgrade: true, hold: true }, undefined],
    ['install ok installed', { version: '1:2.10-1', only_upgrade: true, hold: true }, 'update: hold: false -> true'],
    ['install ok unpacked', { version: '1:2.10-1', only_upgrade: true }, 'update: 1:2.10-1, unpacked -> 1:2.10-1'],
    ['unknown ok not-installed', { version: '1:3', only_upgrade: true, hold: true }, undefined],
    ['deinstall ok config-files', { version: '1:3', only_upgrade: true }, undefined],
    ['install ok unpacked', {}, 'update: 1:2.10-1, unpacked -> installed'],
    ['install reinstreq half-installed', {}, 'update: 1:2.10-1, half-installed, to be reinstalled -> installed'],
    ['install ok half-configured', absent, 'delete: 1:2.10-1, half-configured -> removed'],
    ['deinstall ok config-files', {}, 'create: removed, with its configuration left -> installed'],
    ['deinstall ok config-files', absent, undefined],
    ['deinstall ok config-files', { ...absent, purge: true }, 'delete: removed, with its configuration left -> purged'],
    ['hold ok installed', {}, undefined],
    ['hold ok installed', absent, 'fails'],
    ['hold ok not-installed', {}, 'fails'],
    ['hold ok installed', { hold: false }, 'update: hold: true -> false'],
    ['hold ok installed', { version: '3', hold: true }, 'update: 1:2.10-1 -> 3'],
  ])('%s, wanted as %j', (status, spec, expected) => {
    const { packages } = parseDpkgListing(`app\tall\t${status}\t1:2.10-1\t\n`);

    expect(outcome(spec, packages.get('app'))).toBe(expected);
  });

  test("a bare name is the machine's own architecture, and only installed packages provide", () => {
    const { packages, providers } = parseDpkgListing(
      [
        'dpkg\tamd64\tinstall ok installed\t1\t',
        'lib\tamd64\tinstall ok installed\t2\tabi-1 (= 1), abi-2',
        'lib\ti386\tdeinstall ok config-files\t3\tabi-3',
      ].join('\n'),
    );

    expect(['lib', 'lib:amd64', 'lib:i386'].map((name) => packages.get(name)?.status)).toEqual([
      'installed',
      'installed',
      'config-files',
    ]);
    expect([...providers.keys()]).toEqual(['abi-1', 'abi-2']);
  });

  test('a name with no candidate is not a real package', () => {
    const policy = (name, candidate) => `${name}:\n  Installed: (none)\n  Candidate: ${candidate}\n  Version table:\n`;

    expect([...namesWithCandidate(policy('awk', '(none)') + policy('g++', '4:12'))]).toEqual(['g++']);
  });

  test('a virtual package with several providers names them', () => {
    const stdout =
      'Package mta is a virtual package provided by:\n  postfix 3.7\n  exim4 4.96 [Installed]\nYou should select one.\n';
    const stderr = "E: Package 'mta' has no installation candidate\nE: Version '9' for 'app' was not found\n";

    expect([...blameInAptOutput({ stdout, stderr }, [{ name: 'mta' }, { name: 'app' }, { name: 'sound' }])]).toEqual([
      ['mta', 'mta is a virtual package. Name one of those that provide it: postfix, exim4.'],
      ['app', 'No repository has that version of app.'],
    ]);
  });
});

describe('rpm', () => {
  const listing = 'kernel-core\tx86_64\t0\t5.14\t1.el9\nkernel-core\tx86_64\t0\t5.14\t2.el9\nbash\tx86_64\t1\t5.1\t9\n';

  test.each([
    ['kernel-core', { version: '5.14-1.el9' }, undefined],
    ['kernel-core:x86_64', { version: '0:5.14-2*' }, undefined],
    ['bash:i686', {}, 'create: absent -> installed'],
    ['kernel-core', { hold: true }, undefined],
    ['bash', { version: '5.1' }, undefined],
    ['bash', { version: '5' }, 'update: 1:5.1-9 -> 5'],
    ['bash', { hold: false }, undefined],
  ])('%s, wanted as %j', (name, spec, expected) => {
    const locks = '# Added lock on a-b-c\nkernel-core-0:5.14-2.el9.*\n!bash-1:5.2-1.*\n';

    expect(outcome(spec, parseRpmListing(listing, parseLockList(locks), [name]).get(name))).toBe(expected);
  });
});

test.each([
  ['0\t5.14\t427.el9', '5.14-427.13.1.el9_4', 'update: 0:5.14-427.el9 -> 5.14-427.13.1.el9_4'],
  ['0\t5.14\t427.13.1.el9_4', '5.14-427.el9', undefined],
])('only_upgrade orders %j and %s as rpm does', (installed, version, expected) => {
  const found = parseRpmListing(`kernel\tx86_64\t${installed}\n`, new Set(), ['kernel']).get('kernel');

  expect(outcome({ version, only_upgrade: true }, found)).toBe(expected);
});

test("of dnf 5's entries, only those for one version are holds", () => {
  const entry = (name, comparator) =>
    `{ name = "${name}", conditions = [{ key = "evr", comparator = "${comparator}", value = "1-1" }] }`;
  const packages = `packages = [${entry('locked', '=')}, ${entry('avoided', '!=')}, ${entry('ranged', '<')}]\r\n`;

  expect([...parseLockToml(`${packages}version = "1.0"`)]).toEqual(['locked']);
  expect([...parseLockToml(packages)]).toEqual([]);
});

test('a machine with another package manager is told what to use', () => {
  expect(noManager((program) => program === 'zypper').message).toMatch(/doesn't drive zypper: use an "exec"/);
});
