import { describe, expect, test } from 'vitest';
import { temporaryFolder } from '../../support/temporary-folder.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { addSecurityAdvisory, buildRpmRepository } from '../package-repositories.ts';

const both = (name: string, tags?: string) => [{ name }, { name, version: '2.0', tags }];
/** Too long for a row of dnf's tables. */
const long = 'up-with-a-name-that-is-so-long-that-it-takes-a-line-of-its-own-in-every-table';
const rpms = [
  ...['up-fix', 'up-locked', 'up-excluded'].flatMap((name) => both(name)),
  ...both(long, 'Requires: up-needed\n'),
  ...both('up-rival', 'Obsoletes: up-victim\n'),
  { name: 'up-needed' },
  { name: 'up-victim' },
];

/** These replace the guest's repositories, so they come last. */
export function dnfUpgradeTests(machine: GuestMachine): void {
  describe('package_upgrade', () => {
    test('dnf makes security updates, then all but those that are locked, excluded or would remove a package', async () => {
      const folder = temporaryFolder();
      buildRpmRepository(`${folder}/upgrades`, `${folder}/work`, rpms);
      addSecurityAdvisory(`${folder}/upgrades`, `${folder}/work`, 'up-fix', '2.0');
      await machine.guest.copyIn(`${folder}/upgrades`, '/srv');
      await machine.shell(`
        printf '[upgrades]\\nname=upgrades\\nbaseurl=file:///srv/upgrades\\ngpgcheck=0\\n' >/etc/yum.repos.d/test.repo
        echo 'up-locked-0:1.0-1.*' >>/etc/dnf/plugins/versionlock.list
        printf '[main]\\ncolor=always\\ndebuglevel=1\\n' >/etc/dnf/dnf.conf
        cd /srv/upgrades/noarch; rpm -i $(ls *-1.0-1.* | grep -v needed)`);
      const upgrade = async (spec: object) =>
        (await machine.enforce('package_upgrade', { all: { manager: 'dnf', ...spec } }))[0];

      const fix = 'up-fix: 1.0-1 -> 2.0-1';
      expect(await upgrade({ security_only: true })).toEqual({ action: 'run', diff: fix, message: fix });

      const lines = [
        'up-needed: absent -> 1.0-1',
        `${long}: 1.0-1 -> 2.0-1`,
        'kept back up-excluded at 1.0-1, not 2.0-1: excluded',
        'kept back up-locked at 1.0-1, not 2.0-1: held',
        'kept back up-rival at 1.0-1, not 2.0-1: it would remove up-victim',
      ].join('\n');
      expect(await upgrade({ exclude: ['*-ex*.noarch'] })).toEqual({ action: 'run', diff: lines, message: lines });

      const pending = await machine.call('pendingUpdates', { format: 'rpm', file: '/var/lib/rpm/rpmdb.sqlite' });
      expect(pending).toMatchObject({ count: 3, security: 0, listsDate: expect.any(Number) });

      await machine.shell('rm -r /srv/upgrades; echo skip_if_unavailable=1 >>/etc/yum.repos.d/test.repo');
      expect((await upgrade({})).error).toMatch(/^The package lists could not be refreshed/);
    });
  });
}
