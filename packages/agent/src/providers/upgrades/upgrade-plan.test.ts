import { describe, expect, test } from 'vitest';
import { parseCheckUpdate } from '../../host/updates/dnf-updates.ts';
import { effectsInDnfTable } from '../packages/dnf.ts';
import { dnfUpgrader, parseDnfTable } from './dnf-upgrader.ts';
import { changeLines, changesBetween, faultsIn, madeLines, objectionsOf } from './upgrade-plan.ts';

const installed = new Map([
  ['kernel', ['5.1-1', '5.2-1', '5.3-1']],
  ['openssl', ['1:3.0.7-1']],
  ['python3.11', ['3.11.1-1']],
]);

const dnf4 = `Dependencies resolved.
================================================================================
 Package          Arch       Version          Repository                   Size
================================================================================
Installing:
 kernel           x86_64     5.4-1            baseos                      1.2 M
Upgrading:
 openssl          i686       1:3.0.8-1        baseos                      1.2 M
 openssl          x86_64     1:3.0.8-1        baseos                      1.2 M
 python3.11
                  x86_64     3.11.2-1         appstream                    26 k
     replacing  python3.9.x86_64 3.9.1-1
Removing:
 kernel           x86_64     5.1-1            @baseos                       0
Skipping packages with conflicts:
(add '--best --allowerasing' to command line to force their upgrade):
 vim              x86_64     9.1-1            appstream                   1.8 M

Transaction Summary
================================================================================
Install  1 Package
`;

const dnf5 = `Package                 Arch   Version       Repository      Size
Removing:
 kernel                 x86_64 0:5.1-1       updates      0.0   B
Upgrading:
 openssl                x86_64 1:3.0.8-1     updates      1.7 MiB
   replacing openssl    x86_64 1:3.0.7-1     fedora       1.7 MiB
 python3.11             x86_64 0:3.11.2-1    updates     31.0 KiB
   replacing python3.11 x86_64 0:3.11.1-1    fedora      31.0 KiB
   replacing python3.9  x86_64 0:3.9.1-1     fedora      31.0 KiB
Installing:
 kernel                 x86_64 0:5.4-1       updates      0.0   B

Transaction Summary:
 Installing:         1 package
 Upgrading:          2 packages
`;

describe.each(Object.entries({ dnf4, dnf5 }))('the table of %s', (_name, table) => {
  const changes = parseDnfTable(table, installed);

  test('names what goes and what comes', () => {
    const { removes, installs } = effectsInDnfTable(table);

    expect(removes.sort()).toEqual(['kernel', 'python3.9']);
    expect(installs.sort()).toEqual(['kernel', 'openssl', 'python3.11']);
  });

  test('gives each version', () => {
    expect(changeLines(changes)).toEqual([
      'kernel: 5.1-1 -> removed',
      'kernel: 5.3-1 -> 5.4-1',
      'openssl: 1:3.0.7-1 -> 1:3.0.8-1',
      'python3.11: 3.11.1-1 -> 3.11.2-1',
      'python3.9: 3.9.1-1 -> removed',
    ]);
  });

  test.each([
    ['openssl.x86_64', ['openssl']],
    ['*:x86_*', ['kernel', 'openssl', 'python3.11']],
    ['python3.11.x86_64', ['python3.11']],
    ['openssl:aarch64', []],
    ['openssl.*', []],
    ['*64', []],
  ])('has the architectures by which %s excludes %j', (exclusion, names) => {
    const objection = objectionsOf({ exclude: [exclusion], declared: [], onHold: [] }, dnfUpgrader.formsOf);
    const faults = [...faultsIn(changes, objection, dnfUpgrader.compare)];

    expect(faults.flatMap(([name, reason]) => (reason === 'excluded' ? name : [])).sort()).toEqual(names);
  });

  test('may drop the oldest kernel, but no package', () => {
    expect([...faultsIn(changes, () => undefined, dnfUpgrader.compare)]).toEqual([
      ['python3.11', 'it would remove python3.9'],
    ]);
  });
});

test("dnf's list of updates has neither replacements nor a package twice", () => {
  const text = `
openssl.i686        1:3.0.8-1    baseos
openssl.x86_64      1:3.0.8-1    baseos
python3.11.x86_64
                    3.11.2-1     appstream
Obsoleting Packages
kernel.x86_64       5.3-1        baseos
    old.x86_64      1-1          @System
`;
  expect(parseCheckUpdate(text, installed, false).map(({ name, candidate }) => `${name} ${candidate}`)).toEqual([
    'openssl 1:3.0.8-1',
    'python3.11 3.11.2-1',
  ]);
});

test("a downgrade is a fault, by the package manager's own order", () => {
  const changes = [
    { name: 'app', from: '1.10-1', to: '1.9-1' },
    { name: 'kernel', from: '5.14.0-427.el9', to: '5.14.0-427.13.1.el9_4' },
  ];

  expect([...faultsIn(changes, () => undefined, dnfUpgrader.compare)]).toEqual([['app', 'it would go back to 1.9-1']]);
});

test('exclusions and pins hold for every architecture, and for each way to write a version', () => {
  const declared = [
    { id: 'a', type: 'package', name: 'openssl:i686', spec: { version: '3.0.8' } },
    { id: 'b', type: 'package', name: 'waiting', spec: {}, pending: 'It waits for a store key.' },
  ];
  const objection = objectionsOf({ exclude: ['lib?[0-9]', 'c++'], declared, onHold: [] }, dnfUpgrader.formsOf);
  const kept = (version: string) =>
    ['libc6:i386', 'libc6-dev', 'c++', 'cc', 'openssl', 'waiting'].filter((name) => objection(name, version));

  expect(kept('1:3.0.8-2')).toEqual(['libc6:i386', 'c++', 'waiting']);
  expect(kept('1:3.0.9-1')).toContain('openssl');
});

test('what was really done comes from the versions before and after', () => {
  const after = new Map([...installed, ['kernel', ['5.2-1', '5.3-1', '5.4-1']], ['new', ['1-1']]]);
  after.delete('openssl');

  expect(changeLines(changesBetween(installed, after))).toEqual([
    'kernel: 5.1-1 -> removed',
    'kernel: 5.3-1 -> 5.4-1',
    'new: absent -> 1-1',
    'openssl: 1:3.0.7-1 -> removed',
  ]);
});

test('a long upgrade is summed up, with what its diff did not foresee', () => {
  const planned = Array.from({ length: 500 }, (_, at) => ({ name: `package-${at}`, from: '1', to: '2' }));

  expect(madeLines([...planned, { name: 'extra', to: '1' }], planned)).toEqual([
    'Made 500 of the 500 changes in the diff.',
    'extra: absent -> 1',
  ]);
});
