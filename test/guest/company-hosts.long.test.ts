// What servers in a company have: ssh behind its socket, units of every kind, and users from a directory. The tests share
// one boot in this order, and build on what earlier ones left.
import { afterAll, beforeAll, vi } from 'vitest';
import { guestNeeds, guestStartMs } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { hiddenChangeTests } from './providers/hidden-changes.ts';
import { sssdTests } from './providers/sssd.ts';
import { triggerTests } from './providers/triggers.ts';

// Emulation on a busy machine is slow.
vi.setConfig({ testTimeout: 900_000, hookTimeout: 900_000 });

describeWith(guestNeeds, "a company's host", () => {
  const machine = new GuestMachine();
  beforeAll(() => machine.start(), guestStartMs);
  afterAll(() => machine.stop());

  triggerTests(machine);
  sssdTests(machine);
  hiddenChangeTests(machine);
});
