// What needs a real machine. The choices that an upgrade makes with apt are tested beside the provider, under a root.
import { describe, expect, test } from 'vitest';
import { testContract } from '../../contract/contract-suite.ts';
import type { GuestMachine } from '../driver/guest-machine.ts';
import { offerUpgrade } from '../upgradable-package.ts';

/** These replace the guest's package sources, so they come last. */
export function upgradeTests(machine: GuestMachine): void {
  describe('package_upgrade', () => {
    test('a transaction outlives the agent that a package restarts, and the next agent reports it', async () => {
      // Only once, since the next test upgrades it again.
      await offerUpgrade(machine.guest, 'if mkdir /run/restarted; then systemctl restart patching; fi');
      await machine.enforceInUnit('patching', 'package_upgrade', { all: {} });

      const log = await machine.shell('until [ -s /run/patching.log ]; do sleep 1; done; cat /run/patching.log');

      expect(JSON.parse(log).result.outcomes).toMatchObject([
        { message: 'patched: 1.0 -> 2.0, by an upgrade whose end the agent missed' },
      ]);
      expect(await machine.shell("systemctl stop patching; dpkg-query -W -f '${Status}' patched")).toMatch(
        /ok installed/,
      );
    });

    testContract(() => machine, {
      'apt, after a power cut and with a configuration file that was edited,': {
        type: 'package_upgrade',
        name: 'all',
        spec: { security_only: true },
        prepare:
          'dpkg --install /srv/patches/patched_1.0_all.deb; echo ours >/etc/patched.conf; touch /var/lib/dpkg/updates/0000',
        inspect: "dpkg-query -W -f '${Version} ' patched; cat /etc/patched.conf",
        expected: '2.0 ours',
      },
    });
  });
}
