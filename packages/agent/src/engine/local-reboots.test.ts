// These run under a temporary root, where the real `powerOf` gives nothing. So no fault in a stand-in can reach this machine.
import { expect, test, vi } from 'vitest';
import { counted, file, policy, resource, rootedFolders } from './engine.fixture.ts';
import { runLocally } from './local-run.ts';

const system = vi.hoisted(() => ({ boots: 1, asked: 0 }));

vi.mock('../host/power.ts', () => ({
  readBootId: () => `boot${system.boots}`,
  powerOf: () => ({ isBusy: async () => false, reboot: async () => void system.asked++ }),
}));
vi.mock('../providers/commands/reboot.ts', async (original) => {
  const { rebootProvider } = await original<typeof import('../providers/commands/reboot.ts')>();
  return { rebootProvider: { ...rebootProvider, needsRealMachine: false } };
});

test('a local run reboots only if it may, and leaves what follows to the run after the boot', async () => {
  const { root, stateDir, runsOf } = rootedFolders();
  const reboot = resource('reboot', 'now', { on_notify: true });
  const policies = [
    policy('os', [file('/grub', 'new', { notify: [reboot.id] }), reboot, counted('later', {}, { after: [reboot.id] })]),
  ];
  const run = (options = {}) =>
    runLocally({ policies, blob: () => Buffer.alloc(0), root, stateDir, check: false, ...options });

  expect((await run()).failures[0]).toMatchObject({
    resource: reboot.id,
    message: expect.stringContaining('--allow-reboot'),
  });
  expect((await run({ check: true, mayReboot: true })).changes[0]).toMatchObject({ resource: reboot.id });
  expect(system.asked).toBe(0);

  // The second time, the machine has yet to go down.
  for (const _ of [1, 2]) expect(await run({ mayReboot: true })).toMatchObject({ rebooting: true, failures: [] });
  expect([system.asked, runsOf('later')]).toEqual([1, 0]);

  system.boots++;
  const { changes, failures, rebooting } = await run({ mayReboot: true });
  expect([changes.map(({ resource }) => resource), failures]).toEqual([[reboot.id, 'exec:later'], []]);
  expect([system.asked, rebooting]).toEqual([1, undefined]);
});
