// The types that need a real machine, but for packages. The tests share one boot in this order, and build on what
// earlier ones left.
import { afterAll, beforeAll, vi } from 'vitest';
import { guestNeeds, guestStartMs } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { accountTests } from './providers/accounts.ts';
import { directoryTests } from './providers/directory.ts';
import { fileTests } from './providers/files.ts';
import { firewallTests } from './providers/firewall.ts';
import { mountTests } from './providers/mounts.ts';
import { rebootTests } from './providers/reboot.ts';
import { serviceTests } from './providers/services.ts';
import { sysctlTests } from './providers/sysctl.ts';

// Emulation on a busy machine is slow.
vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

describeWith(guestNeeds, 'providers in the guest', () => {
  const machine = new GuestMachine();
  beforeAll(() => machine.start(), guestStartMs);
  afterAll(() => machine.stop());

  accountTests(machine);
  directoryTests(machine);
  fileTests(machine);
  sysctlTests(machine);
  mountTests(machine);
  serviceTests(machine);
  firewallTests(machine);
  rebootTests(machine);
});
