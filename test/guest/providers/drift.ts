import { catalogSource, policy, resource } from '@trueup/agent/engine/engine.fixture';
import type { Operation, PolicyReport } from '@trueup/shared/protocol/report';
import { afterAll, describe, expect, test } from 'vitest';
import type { GuestMachine } from '../driver/guest-machine.ts';

/** A resource, and a script that makes it drift. */
type Drift = [ReturnType<typeof resource>, string];

export const systemDrifts: Drift[] = [
  // An alias of ssh.service.
  [resource('service', 'sshd', { state: 'running', settle: '0s' }), 'systemctl stop ssh'],
  [resource('user', 'watched', { system: true }), 'userdel watched'],
  [resource('package', 'many-0'), 'dpkg --remove many-0'],
  [resource('file', '/mnt/watched/note', { content: 'kept' }), 'echo lost >/mnt/watched/note'],
  [resource('mount', '/mnt/watched', { device: 'tmpfs', fstype: 'tmpfs' }), 'umount /mnt/watched'],
  [resource('sysctl', 'vm.swappiness', { value: '12' }), 'echo 60 >/proc/sys/vm/swappiness'],
  [resource('firewall', 'watched', { ports: ['7001/tcp'], action: 'drop' }), 'nft flush ruleset'],
];

export const rpmDrifts: Drift[] = [[resource('package', 'plain', { manager: 'dnf' }), 'rpm -e plain']];

const patiently = { timeout: 150_000, interval: 1000 };

export function driftTests(machine: GuestMachine, drifts: Drift[]): void {
  const site = policy(
    'server',
    drifts.map(([each]) => each),
  );
  const cases = drifts.map(([{ id }, script]) => [id, script]);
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

    test.for(cases)('%s is repaired after "%s", with no full check', async ([id, disturbance]) => {
      await machine.shell(disturbance);

      await expect.poll(repairs, patiently).toContain(`${id} succeeded`);
      await isConverged();
    });
  });
}
