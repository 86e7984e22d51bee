// One boot for all that needs a real machine. The tests share it in this order, and build on what earlier ones left.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { guestNeeds, guestStartMs } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { repositoryTools } from './package-repositories.ts';
import { accountTests } from './providers/accounts.ts';
import { aptTests, offerDebs } from './providers/apt.ts';
import { directoryTests } from './providers/directory.ts';
import { dnfTests, offerRpms } from './providers/dnf.ts';
import { driftTests } from './providers/drift.ts';
import { fileTests } from './providers/files.ts';
import { firewallTests } from './providers/firewall.ts';
import { mountTests } from './providers/mounts.ts';
import { rebootTests } from './providers/reboot.ts';
import { serviceTests } from './providers/services.ts';
import { sysctlTests } from './providers/sysctl.ts';

// Emulation on a busy machine is slow.
vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

describeWith([...guestNeeds, ...repositoryTools], 'providers in the guest', () => {
  const machine = new GuestMachine();
  beforeAll(async () => {
    await machine.start();
    const folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    try {
      await offerDebs(machine, folder);
      await offerRpms(machine, folder);
    } finally {
      rmSync(folder, { recursive: true });
    }
  }, guestStartMs);
  afterAll(() => machine.stop());

  accountTests(machine);
  directoryTests(machine);
  fileTests(machine);
  sysctlTests(machine);
  mountTests(machine);
  serviceTests(machine);
  aptTests(machine);
  dnfTests(machine);
  firewallTests(machine);
  driftTests(machine);
  rebootTests(machine);
});
