// The entry point of the worker's compiling thread. It answers the server's calls, one at a time.
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { deserialize, serialize } from 'node:v8';
import { workerData } from 'node:worker_threads';
import type { Compiler } from '@trueup/language/compile/compiler';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import type { Work } from '@trueup/language/compile/loaded-site';
import { Runaways } from '@trueup/language/compile/runaways';
import { systemClock } from '@trueup/shared/clock';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { productVersion } from '@trueup/shared/version';
import { readFrames, writeFrame } from './frames.ts';
import { callsFd, traceFd, type WorkerCall, type WorkerReply, type WorkerSetup } from './messages.ts';
import { Progress } from './progress.ts';
import { withinRoom } from './result-budget.ts';

const progress = new Progress(workerData);
const server = new Socket({ fd: callsFd });
let isTraced = false;

function onWork(work: Work | undefined): void {
  progress.report(work);
  if (isTraced) writeSync(traceFd, `${JSON.stringify(work ?? null)}\n`);
}

function compilerFor({ saltKey, room, ...setup }: WorkerSetup): Compiler {
  const runaways = new Runaways(systemClock);
  for (const runaway of setup.runaways) runaways.add(runaway);
  return withinRoom(createCompiler({ saltKey, runaways, onWork }), room);
}

function refusal(error: unknown): WorkerReply {
  return { code: error instanceof TrueupError ? error.code : 'compile-failed', message: messageOf(error) };
}

async function replyTo(frame: Buffer, compiler: Compiler, maxBytes: number): Promise<Buffer> {
  try {
    const call: WorkerCall = deserialize(frame);
    isTraced = call.isTraced === true;
    const reply = serialize({ result: await Reflect.apply(compiler[call.method], compiler, call.args) });
    if (reply.length <= maxBytes) return reply;
    throw new TrueupError(
      'too-large',
      `The site gives ${reply.length} bytes, and the server has room for ${maxBytes}.`,
    );
  } catch (error) {
    return serialize(refusal(error));
  }
}

let onFrame = (first: Buffer): void => {
  const setup: WorkerSetup = deserialize(first);
  if (setup.version !== productVersion) {
    const message = `Release ${productVersion} was installed while the server of ${setup.version} ran. Restart the server.`;
    onFrame = () => writeFrame(server, serialize({ code: 'unavailable', message }));
    return;
  }
  const compiler = compilerFor(setup);
  // A character may take two bytes, and a reply has more than the bodies.
  const maxBytes = setup.room.host * 3;
  onFrame = (frame) => void replyTo(frame, compiler, maxBytes).then((reply) => writeFrame(server, reply));
};
readFrames(server, (frame) => onFrame(frame));
