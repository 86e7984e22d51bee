import { hostname, machine, release, version } from 'node:os';
import { TrueupError } from '@trueup/shared/errors';
import type { Facts } from '@trueup/shared/facts/fact-schema';
import type { JsonObject } from '@trueup/shared/json';
import { createRunCommand } from '../host/run-command.ts';
import { mergeCustomFacts, readCustomFacts } from './custom.ts';
import { readCpu, readDisks, readMemory, readVirtualisation } from './hardware.ts';
import { readNetwork } from './network.ts';
import { readOs } from './os.ts';

async function readCustom(root: string): Promise<JsonObject> {
  const custom = await readCustomFacts(root, createRunCommand({ root }));
  if (custom.errors.length > 0) throw new TrueupError('custom-facts', custom.errors.join('\n'));
  return mergeCustomFacts(custom);
}

// A changed fact recompiles every policy that read it, so values that change all the time, like free memory, are left out.
const readers = {
  hostname: async () => hostname(),
  os: readOs,
  kernel: async () => ({ release: release(), build: version(), architecture: machine() }),
  memory: readMemory,
  network: readNetwork,
  cpu: readCpu,
  disks: readDisks,
  virtualisation: readVirtualisation,
  custom: readCustom,
} satisfies { [Key in keyof Facts]: (root: string) => Promise<Facts[Key]> };

export type FactKey = keyof typeof readers;

export const factKeys = Object.keys(readers) as FactKey[];

/** Reads the given top-level facts. Reading cpu, disks, virtualisation or custom starts processes. */
export async function gatherFacts(root: string, keys: readonly FactKey[] = factKeys): Promise<JsonObject> {
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await readers[key](root)])));
}
