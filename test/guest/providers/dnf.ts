import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { buildRpmRepository } from '../package-repositories.ts';

/** Too long for a row of dnf's table. */
const dependent = 'a-package-that-depends-on-base-and-has-a-name-that-takes-a-line-of-its-own';
const rpms = [
  { name: 'plain' },
  { name: 'pinned', version: '1.0' },
  { name: 'pinned', version: '2.0' },
  { name: 'editor-full', tags: 'Provides: editor\n' },
  { name: 'base' },
  { name: dependent, tags: 'Requires: base\n' },
  { name: 'forebear' },
  { name: 'heir', tags: 'Obsoletes: forebear\n' },
];
const manager = 'dnf';

export async function offerRpms(machine: GuestMachine, folder: string): Promise<void> {
  buildRpmRepository(path.join(folder, 'rpms'), path.join(folder, 'rpm-work'), rpms);
  await machine.guest.copyIn(path.join(folder, 'rpms'), '/srv');
  await machine.guest.write('/etc/yum.repos.d/test.repo', '[test]\nname=test\nbaseurl=file:///srv/rpms\ngpgcheck=0\n');
  // Loading the other plugins takes a second of each run.
  await machine.shell('cd /usr/lib/python3/dist-packages/dnf-plugins; rm $(ls *.py | grep -v versionlock)');
}

export function dnfTests(machine: GuestMachine): void {
  describe('dnf', () => {
    testContract(() => machine, {
      package: {
        type: 'package',
        name: 'plain',
        spec: { manager },
        inspect: 'rpm -qa plain',
        expected: 'plain-1.0-1.noarch',
        drift: 'rpm -e plain',
        absent: { spec: { manager, state: 'absent' }, expected: '' },
        bad: { name: 'plian', spec: { manager }, error: /^No repository has a package named plian\.$/ },
      },
    });

    test('a version is held and moved, and a provided name is satisfied', async () => {
      const first = await machine.enforce('package', {
        pinned: { manager, version: '2.0', hold: true },
        editor: { manager },
      });
      expect(first.map(({ error }) => error)).toEqual([undefined, undefined]);
      expect((await machine.enforce('package', { pinned: { manager, version: '1.0' } }))[0].error).toMatch(/is held/);

      const batch = { pinned: { manager, version: '1.0-1', hold: true }, editor: { manager } };
      expect(await machine.enforce('package', batch)).toEqual([{ action: 'update', diff: '0:2.0-1 -> 1.0-1' }, {}]);

      expect(await machine.shell('rpm -q pinned editor-full; grep ^p /etc/dnf/plugins/versionlock.list')).toBe(
        'pinned-1.0-1.noarch\neditor-full-1.0-1.noarch\npinned-0:1.0-1.*',
      );
    });

    test('a removal names the dependents that go, and an install what it replaces', async () => {
      await machine.shell(`cd /srv/rpms/noarch; rpm -i forebear-* base-* ${dependent}-*`);

      const [heir, base] = await machine.preview('package', { heir: { manager }, base: { manager, state: 'absent' } });

      expect([heir.removes, base.removes]).toEqual([['package:forebear'], [`package:${dependent}`]]);
      expect(await machine.shell('rpm -qa base heir')).toBe('base-1.0-1.noarch');

      const batch = { base: { manager, state: 'absent' } };
      const [removed] = await machine.enforce('package', batch);

      expect([removed.error, removed.removes]).toEqual([undefined, base.removes]);
      expect(await machine.shell(`rpm -qa base ${dependent} forebear`)).toBe('forebear-1.0-1.noarch');
      expect(await machine.enforce('package', batch)).toEqual([{}]);
    });
  });
}
