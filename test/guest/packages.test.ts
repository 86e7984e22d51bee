// Packages, and the repair of drift, which needs them. They have a guest of their own so that they can run beside the
// other providers' tests. They share it in this order, and build on what earlier ones left.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { guestNeeds, guestStartMs } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { repositoryTools } from './package-repositories.ts';
import { aptTests, offerDebs } from './providers/apt.ts';
import { dnfTests, offerRpms } from './providers/dnf.ts';
import { driftTests } from './providers/drift.ts';
import { upgradeTests } from './providers/upgrades.ts';

// Emulation on a busy machine is slow.
vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

describeWith([...guestNeeds, ...repositoryTools], 'packages in the guest', () => {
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

  aptTests(machine);
  dnfTests(machine);
  driftTests(machine);
  upgradeTests(machine);
});
