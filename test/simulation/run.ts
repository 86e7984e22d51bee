// `npm run simulate`. A bundle starts and runs much faster than the sources do.
import { spawnSync } from 'node:child_process';
import { bundleSimulation, nodeFlags } from './bundle.ts';

const bundle = await bundleSimulation('simulate');
const { status } = spawnSync(process.execPath, [...nodeFlags, bundle, ...process.argv.slice(2)], {
  stdio: 'inherit',
});
process.exitCode = status ?? 1;
