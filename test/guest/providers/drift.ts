import { catalogSource, policy, resource } from '@trueup/agent/engine/engine.fixture';
import type { Operation, PolicyReport } from '@trueup/shared/protocol/report';
import { afterAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';

const site = policy('server', [
  resource('package', 'many-0'),
  resource('package', 'plain', { manager: 'dnf' }),
  resource('user', 'watched', { system: true }),
  // An alias of ssh.service.
  resource('service', 'sshd', { state: 'running', settle: '0s' }),
  resource('mount', '/mnt/watched', { device: 'tmpfs', fstype: 'tmpfs' }),
  resource('file', '/mnt/watched/note', { content: 'kept' }),
  resource('sysctl', 'vm.swappiness', { value: '12' }),
  resource('firewall', 'watched', { ports: ['7001/tcp'], action: 'drop' }),
]);

const patiently = { timeout: 150_000, interval: 1000 };

export function driftTests(machine: GuestMachine): void {
  const report = () => machine.call<{ policies: PolicyReport[]; operations: Operation[] }>('report');
  const repairs = async () =>
    (await report()).operations
      .filter(({ cause }) => cause === 'drift')
      .map((each) => `${each.resource} ${each.outcome}`);
  const isConverged = () =>
    expect
      .poll(async () => (await report()).policies, patiently)
      .toMatchObject([{ status: 'converged', resources: [] }]);

  describe('with the engine', () => {
    afterAll(() => machine.call('stopEngine'));

    test('a site converges', async () => {
      await machine.call('take', catalogSource()([site]));

      await isConverged();
    });

    test.for([
      ['service:sshd', 'systemctl stop ssh'],
      ['user:watched', 'userdel watched'],
      ['package:many-0', 'dpkg --remove many-0'],
      ['package:plain', 'rpm -e plain'],
      ['file:/mnt/watched/note', 'echo lost >/mnt/watched/note'],
      ['mount:/mnt/watched', 'umount /mnt/watched'],
      ['sysctl:vm.swappiness', 'echo 60 >/proc/sys/vm/swappiness'],
      ['firewall:watched', 'nft flush ruleset'],
    ])('%s is repaired after "%s", with no full check', async ([id, disturbance]) => {
      await machine.shell(disturbance);

      await expect.poll(repairs, patiently).toContain(`${id} succeeded`);
      await isConverged();
    });
  });
}
