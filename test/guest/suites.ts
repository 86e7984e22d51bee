// The groups of provider tests that share a boot. They run in this order, and build on what earlier ones left.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { type GuestOptions, guestStartMs } from '../support/guest.ts';
import { GuestMachine } from './driver/guest-machine.ts';
import { accountTests } from './providers/accounts.ts';
import { aptTests, offerDebs } from './providers/apt.ts';
import { directoryTests } from './providers/directory.ts';
import { driftTests, systemDrifts } from './providers/drift.ts';
import { fileTests } from './providers/files.ts';
import { nftablesTests } from './providers/firewall.ts';
import { mountTests } from './providers/mounts.ts';
import { rebootTests } from './providers/reboot.ts';
import { serviceTests } from './providers/services.ts';
import { sysctlTests } from './providers/sysctl.ts';
import { upgradeTests } from './providers/upgrades.ts';

// Emulation on a busy machine is slow.
vi.setConfig({ testTimeout: 600_000, hookTimeout: 600_000 });

/** A guest that lasts as long as the suite that calls this. `prepare` gets a folder to build packages in. */
export function suiteMachine(
  options: GuestOptions,
  prepare?: (machine: GuestMachine, folder: string) => Promise<void>,
): GuestMachine {
  const machine = new GuestMachine();
  beforeAll(async () => {
    await machine.start(options);
    const folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    try {
      await prepare?.(machine, folder);
    } finally {
      rmSync(folder, { recursive: true });
    }
  }, guestStartMs);
  afterAll(() => machine.stop());
  return machine;
}

/** The types that need a real machine, but for packages. */
export function providerSuite(options: GuestOptions): void {
  const machine = suiteMachine(options);
  accountTests(machine);
  directoryTests(machine);
  fileTests(machine);
  sysctlTests(machine);
  mountTests(machine);
  serviceTests(machine);
  nftablesTests(machine);
  rebootTests(machine);
}

/** Packages, and the repair of drift, which needs them. */
export function packageSuite(options: GuestOptions): void {
  const machine = suiteMachine(options, offerDebs);
  aptTests(machine);
  driftTests(machine, systemDrifts);
  upgradeTests(machine);
}
