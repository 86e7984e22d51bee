// The entry point of the compile worker. It answers one call at a time.
import { parentPort, workerData } from 'node:worker_threads';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { Runaways } from '@trueup/language/compile/runaways';
import { systemClock } from '@trueup/shared/clock';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import type { WorkerCall, WorkerReply, WorkerSetup } from './compile-thread.ts';
import { Progress } from './progress.ts';

const setup: WorkerSetup = workerData;
const progress = new Progress(setup.progress);
const runaways = new Runaways(systemClock);
for (const runaway of setup.runaways) runaways.add(runaway);
const compiler = createCompiler({ saltKey: setup.saltKey, runaways, onWork: (work) => progress.report(work) });

function refusal(error: unknown): WorkerReply {
  return { code: error instanceof TrueupError ? error.code : 'compile-failed', message: messageOf(error) };
}

async function reply({ method, args }: WorkerCall): Promise<WorkerReply> {
  try {
    return { result: await Reflect.apply(compiler[method], compiler, args) };
  } catch (error) {
    return refusal(error);
  }
}

parentPort?.on('messageerror', (error) => parentPort?.postMessage(refusal(error)));
parentPort?.on('message', async (call: WorkerCall) => parentPort?.postMessage(await reply(call)));
