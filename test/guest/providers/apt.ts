import path from 'node:path';
import type { Outcome } from '@trueup/agent/providers/contract/drive';
import { beforeAll, describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { buildDebRepository, type TestDeb } from '../package-repositories.ts';

const many = Array.from({ length: 29 }, (_, index) => `many-${index}`);
const script = (body: string) => ({ 'DEBIAN/postinst': `#!/bin/sh\nset -e\n${body}\n` });
const withConfiguration = (version: string): TestDeb => ({
  name: 'configured',
  version,
  files: {
    'etc/configured.conf': `shipped with ${version}\n`,
    'DEBIAN/conffiles': '/etc/configured.conf\n',
    ...script('[ "$DEBIAN_FRONTEND" = noninteractive ]\nread -r answer || true'),
  },
});

const debs: TestDeb[] = [
  ...['plain', 'later', ...many].map((name) => ({ name })),
  withConfiguration('1.0'),
  withConfiguration('1:2.0'),
  { name: 'mailer-a', control: 'Provides: test-mailer, plain\n' },
  { name: 'mailer-b', control: 'Provides: test-mailer\n' },
  ...['basis', 'left', 'right', 'c++'].map((name) => ({ name })),
  { name: 'on-base', control: 'Depends: basis\n' },
  { name: 'on-top', control: 'Depends: on-base\n' },
  { name: 'on-either', control: 'Depends: left | right\n' },
  { name: 'rival', control: 'Conflicts: basis\nDepends: c++\n' },
  { name: 'bad-base', control: 'Provides: basis\n', files: { 'DEBIAN/preinst': '#!/bin/sh\nexit 1\n' } },
  { name: 'fragile', files: script('[ -e /run/fragile-works ]') },
  { name: 'slow', files: script('touch /run/slow-began\nuntil [ -e /run/slow-ends ]; do echo waiting; sleep 1; done') },
];

/** Gives the guest a source whose lists were never fetched, and the same packages under two URIs that it lacks. */
export async function offerDebs(machine: GuestMachine, folder: string): Promise<void> {
  const key = buildDebRepository(path.join(folder, 'debs'), path.join(folder, 'deb-work'), debs);
  await machine.guest.copyIn(path.join(folder, 'debs'), '/srv');
  await machine.guest.write('/srv/debs.asc', key);
  await machine.shell(`
    ln -s debs /srv/signed; ln -s debs /srv/keyless
    echo 'deb [trusted=yes] file:/srv/debs ./' >/etc/apt/sources.list.d/unfetched.list`);
}

export function aptTests(machine: GuestMachine): void {
  const status = (name: string) => machine.shell(`dpkg-query -W -f '\${Status} \${Version}' ${name} || true`);
  const transactions = () =>
    machine.commands.filter((each) => /^apt-get (?!.*--simulate).* (install|remove|purge) /.test(each));

  describe('apt', () => {
    testContract(() => machine, {
      apt_repository: async () => ({
        type: 'apt_repository',
        name: 'test debs',
        spec: { uris: ['file:/srv/signed'], suites: ['./'], key: await machine.shell('cat /srv/debs.asc') },
        inspect: 'cat /etc/apt/sources.list.d/*.sources /etc/apt/keyrings/* 2>/dev/null || true',
        expected: /URIs: file:\/srv\/signed\n[\s\S]*BEGIN PGP PUBLIC KEY/,
        drift: 'rm /etc/apt/keyrings/*',
        absent: { spec: { state: 'absent' }, expected: '' },
        bad: { name: 'keyless', spec: { uris: ['file:/srv/keyless'], suites: ['./'] }, error: /NO_PUBKEY|Missing key/ },
        reverts: true,
      }),
      package: {
        type: 'package',
        name: 'plain',
        spec: {},
        inspect: "dpkg-query -W -f '${Status}' plain 2>/dev/null || true",
        expected: 'install ok installed',
        drift: 'dpkg --remove plain',
        absent: { spec: { state: 'absent' }, expected: '' },
        // As a regular expression, it would match 29 packages.
        bad: { name: 'man.', spec: {}, error: /^No repository has a package named man\.\.$/ },
      },
    });

    test('one misspelt name among 30 fails alone, and the rest are one transaction', async () => {
      const outcomes = await machine.enforce(
        'package',
        Object.fromEntries([...many, 'mnay'].map((name) => [name, {}])),
      );

      expect(outcomes.map(({ error }) => error)).toEqual([...many.map(() => undefined), expect.stringMatching(/mnay/)]);
      expect(transactions().filter((each) => !each.includes('mnay'))).toHaveLength(1);
      expect(await machine.shell("dpkg -l 'many-*' | grep -c ^ii")).toBe('29');
    });

    test('checking 200 packages takes one process', async () => {
      const names = (await machine.shell("dpkg-query -W -f '${Package}\\n' | head -n 200")).split('\n');

      const outcomes = await machine.enforce('package', Object.fromEntries(names.map((name) => [name, {}])));

      expect(outcomes).toEqual(Array(200).fill({}));
      expect(machine.commands).toHaveLength(1);
    });

    test('a held package changes only when "hold" is given, with no question, and its managed file wins', async () => {
      await machine.guest.write('/etc/configured.conf', 'managed\n');
      await machine.enforce('package', { configured: { version: '1.0', hold: true } });
      expect(await status('configured')).toBe('hold ok installed 1.0');

      const [refused] = await machine.enforce('package', { configured: { version: '1:2.0' } });
      expect(refused.error).toMatch(/is held/);

      const [upgraded] = await machine.enforce('package', { configured: { version: '1:2.*', hold: true } });
      expect(upgraded).toEqual({ action: 'update', diff: '1.0 -> 1:2.*' });
      expect(await status('configured')).toBe('hold ok installed 1:2.0');
      expect(await machine.shell('cat /etc/configured.conf')).toBe('managed');
    });

    test('a package that was removed with its configuration left is absent, and can be purged', async () => {
      await machine.shell('echo configured install | dpkg --set-selections; dpkg --remove configured');

      expect(await machine.enforce('package', { configured: { state: 'absent' } })).toEqual([{}]);
      expect((await machine.preview('package', { configured: {} }))[0].diff).toMatch(/configuration left/);
      await machine.enforce('package', { configured: { state: 'absent', purge: true } });
      expect(await machine.shell('ls /etc | grep -c configured || true')).toBe('0');
    });

    test('a virtual package is satisfied by one that provides it, unless a real one has its name', async () => {
      await machine.shell('dpkg --remove plain');
      const [virtual, real] = await machine.enforce('package', { 'test-mailer': {}, 'mailer-a': {} });
      expect([virtual.error, real.error]).toEqual([
        expect.stringMatching(/provide it: mailer-., mailer-.\.$/),
        undefined,
      ]);

      const [satisfied, alsoReal] = await machine.preview('package', { 'test-mailer': {}, plain: {} });
      expect([satisfied, alsoReal.action]).toEqual([{}, 'create']);
      const [absent] = await machine.preview('package', { 'test-mailer': { state: 'absent' } });
      expect(absent.error).toMatch(/virtual package, which mailer-a provides/);
    });

    test('a package whose script fails does so alone, and is mended later', async () => {
      const [fragile, later] = await machine.enforce('package', { fragile: {}, later: {} });
      expect([fragile.error, later.error]).toEqual([expect.stringMatching(/post-installation script/), undefined]);

      // As after a power cut.
      await machine.shell('touch /run/fragile-works /var/lib/dpkg/updates/0000');
      const mended = await machine.enforce('package', { fragile: {} });

      expect(mended).toEqual([{ action: 'update', diff: '1.0, half-configured -> installed' }]);
      expect(await status('fragile')).toBe('install ok installed 1.0');
    });

    test("a transaction outlives the agent's unit, and its lock is waited for", async () => {
      await machine.enforceInUnit('upgrading', 'package', { slow: {} });
      await machine.shell('until [ -e /run/slow-began ]; do sleep 1; done; systemctl stop upgrading');

      const waiting = machine.enforce('package', { later: { state: 'absent' } });
      await machine.shell("until pgrep -f '^apt-get .*confold remove' >/dev/null; do sleep 0.5; done; sleep 3");
      expect(await status('slow')).toBe('install ok half-configured 1.0');
      await machine.shell('touch /run/slow-ends');

      expect(await waiting).toEqual([{ action: 'delete', diff: '1.0 -> removed' }]);
      expect(machine.commands.join('\n')).not.toMatch(/--configure/);
      expect(await status('slow')).toBe('install ok installed 1.0');
    });

    describe('other packages', () => {
      const absent = { state: 'absent' };
      const installed = () =>
        machine.shell("dpkg -l basis 'on-*' left right rival c++ 2>/dev/null | awk '/^ii/ { print $2 }' | xargs");
      const removesOf = (outcomes: Outcome[]) => outcomes.map(({ removes }) => removes?.toSorted());

      beforeAll(() => machine.shell('apt-get -qq update; cd /srv/debs; dpkg -i basis_* on-* left_* right_*'));

      test('an install names what it brings and removes, and says so where that is unknown', async () => {
        const [rival] = await machine.preview('package', { rival: {} });
        expect(removesOf([rival])).toEqual([['package:basis', 'package:on-base', 'package:on-top']]);
        expect(rival.diff).toMatch(/also installs or upgrades: c\+\+$/);

        const [unlisted, beside] = await machine.preview('package', { unlisted: {}, rival: {} });
        expect(removesOf([beside])).toEqual(removesOf([rival]));
        expect(unlisted.diff).toMatch(/is unknown: Unable to locate package unlisted/);
      });

      test('a final + or - is part of the name or the version', async () => {
        const outcomes = await machine.enforce('package', { 'rival+': {}, left: { version: '1.0-' }, 'c++': {} });

        expect(outcomes.map(({ error }) => error)).toEqual([
          'No repository has a package named rival+.',
          'No repository has that version of left.',
          undefined,
        ]);
        expect(await installed()).toBe('basis c++ left on-base on-either on-top right');
      });

      test('a package stays if its replacement fails, since the plan had its dependents stay', async () => {
        const [replacement, old] = await machine.enforce('package', { 'bad-base': {}, basis: absent });

        expect(replacement.error).toMatch(/pre-installation script/);
        expect(old.removes).toBeUndefined();
        expect(old.error).toMatch(/would now also remove on-/);
        expect(await status('on-top')).toBe('install ok installed 1.0');
      });

      test('a removal names all that goes, also what only the whole batch takes away, and nothing else goes', async () => {
        await machine.shell(`apt-mark auto c++; echo 'APT::Get::AutomaticRemove "true";' >/etc/apt/apt.conf.d/tidy`);
        const batch = { left: absent, right: absent, basis: absent };

        const outcomes = await machine.enforce('package', batch);

        expect(removesOf(outcomes)).toEqual([['package:on-either'], undefined, ['package:on-base', 'package:on-top']]);
        expect(await installed()).toBe('c++');
        expect(await machine.enforce('package', batch)).toEqual([{}, {}, {}]);
      });
    });

    test("a repository leaves a keyring that it names, also at its own key's path", async () => {
      const key = '/etc/apt/keyrings/trueup-named.asc';
      await machine.shell(`cp /srv/debs.asc ${key}; ln -s debs /srv/named`);

      const [added] = await machine.enforce('apt_repository', {
        named: { uris: ['file:/srv/named'], suites: ['./'], key },
      });
      const [reverted] = await machine.enforce('apt_repository', { named: added.inverse ?? {} });

      expect([added.error, reverted.error, reverted.action]).toEqual([undefined, undefined, 'delete']);
      await machine.shell(`cmp /srv/debs.asc ${key}`);
    });
  });
}
