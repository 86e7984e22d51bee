// Thousands of agents against real servers on loopback, beside a bare ws server.
// Alone, after a build: npx tsx bench/fleet/main.ts [--sizes 1000,10000] [--store sqlite|postgres] [--profiles FOLDER]
import { loadavg } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { precompiledValidators } from '../../scripts/precompiled-validators.ts';
import { inTemporaryFolder } from '../programs.ts';
import type { Row } from '../row.ts';
import { fewHosts, runFleet, type StoreKind } from './fleet-run.ts';
import { type Floor, measureFloor } from './floor.ts';
import { runOnOneHost } from './one-host.ts';
import { growthRows, type Measured, rowsOf } from './rows.ts';
import { loopbackPorts, openFileLimit } from './usage.ts';

export interface FleetBenchmarkOptions {
  sizes?: number[];
  stores?: StoreKind[];
  /** Each gate and apply is the median of this many. */
  repeats?: number;
  /** A folder for CPU profiles of the servers and the generator. */
  profiles?: string | undefined;
  onStep?(name: string, figures: object): void;
}

const spareSockets = 1000;

function checkSize(hosts: number): void {
  // After a restart, the old connections' ports are not free yet.
  const most = Math.min(openFileLimit(), loopbackPorts() / 2) - spareSockets;
  if (hosts % 2 === 0 && hosts >= 2 * fewHosts && hosts <= most) return;
  const limits = 'The open-file limit and net.ipv4.ip_local_port_range set the upper bound.';
  throw new Error(`A fleet is an even number of hosts from ${2 * fewHosts} to ${Math.floor(most)}. ${limits}`);
}

/** Bundled as the agent is, so that no loader adds to a process's time or memory. */
async function bundlePrograms(outdir: string): Promise<void> {
  await build({
    entryPoints: ['agents', 'floor-server', 'floor-clients'].map((name) => `${import.meta.dirname}/${name}.ts`),
    outdir,
    outExtension: { '.js': '.cjs' },
    bundle: true,
    platform: 'node',
    external: ['bufferutil', 'utf-8-validate'],
    plugins: [precompiledValidators],
  });
}

/** Throws if a machine, a plan or a server's status is ever wrong, or an agent is dropped. */
export async function benchmarkFleet(options: FleetBenchmarkOptions = {}): Promise<Row[]> {
  const { sizes = [1000, 10_000], stores = ['sqlite', 'postgres'], repeats = 3, profiles, onStep = () => {} } = options;
  sizes.forEach(checkSize);
  const measured: Measured[] = [];
  await inTemporaryFolder(async (programs) => {
    await bundlePrograms(programs);
    for (const hosts of sizes) {
      let floor: Floor | undefined;
      for (const store of stores) {
        const run = await runFleet({ programs, hosts, store, repeats, profiles, onStep });
        // Right after the steps that it is compared with, since a machine's speed drifts.
        floor ??= await measureFloor(programs, hosts);
        onStep('floor', floor);
        measured.push({ hosts, store, floor, run });
      }
    }
  });
  const rows = stores.flatMap((store) => {
    const runs = measured.filter((each) => each.store === store);
    const [smallest, ...larger] = runs;
    return [...runs.flatMap(rowsOf), ...(smallest ? larger.flatMap((each) => growthRows(smallest, each)) : [])];
  });
  return [...rows, await runOnOneHost()];
}

if (process.argv[1] === import.meta.filename) {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { sizes: text, store: text, repeats: text, profiles: text } });
  const rounded = (_key: string, value: unknown): unknown => (typeof value === 'number' ? +value.toFixed(1) : value);
  const rows = await benchmarkFleet({
    sizes: values.sizes?.split(',').map(Number),
    stores: (['sqlite', 'postgres'] as const).filter((each) => each === (values.store ?? each)),
    repeats: Number(values.repeats ?? 3),
    profiles: values.profiles && path.resolve(values.profiles),
    onStep: (name, figures) =>
      console.error(
        name,
        JSON.stringify({ ...figures, load: loadavg()[0], at: Number(process.hrtime.bigint()) / 1e9 }, rounded),
      ),
  });
  console.table(rows);
}
