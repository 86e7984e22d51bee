import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { deserialize, serialize } from 'node:v8';
import type { Work } from '@trueup/language/compile/loaded-site';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { heapGrowthFlag } from '@trueup/shared/heap-growth';
import { limits } from '@trueup/shared/limits';
import { readFrames, writeFrame } from './frames.ts';
import {
  callsFd,
  traceFd,
  type WorkerCall,
  type WorkerReply,
  type WorkerReport,
  type WorkerSetup,
} from './messages.ts';

export interface WorkerLimits {
  renderMs: number;
  heapBytes: number;
}

/** `fate` completes "It …". With an `exit`, the process ended with no word, so only a trace can name its work. */
export class WorkerDied extends TrueupError {
  constructor(
    readonly fate: string,
    readonly work?: Work,
    readonly exit?: { signal: NodeJS.Signals | null; stderr: string },
  ) {
    super('compiler-stopped', `The compiler ${fate}.`);
  }
}

const checksPerLimit = 20;
/** Enough for V8's last words with their stack trace, and for the last line of a trace. */
const tailChars = 16_384;

/** What Node needs to start, and to format as the server does. Other variables may hold passwords, or the server's heap size. */
const inherited = /^(PATH|HOME|TMPDIR|TZ|LANG|NODE_ICU_DATA|(LC|LD|OPENSSL)_\w+)$/;

function spawnWorker(heapBytes: number): ChildProcess {
  const entry = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
  // Tests and benchmarks run the sources.
  const program = import.meta.url.endsWith('.ts')
    ? ['--import', entry('../../../../node_modules/tsx/dist/esm/index.mjs'), entry('./compile-worker.ts')]
    : [entry('./compile-worker.js')];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => inherited.test(name)));
  return spawn(process.execPath, [heapGrowthFlag, ...program, String(heapBytes)], {
    env,
    stdio: ['ignore', 'ignore', 'pipe', 'ipc', 'pipe', 'pipe'],
  });
}

function tailOf(socket: Socket): () => string {
  let tail = '';
  socket.setEncoding('utf8').on('data', (text: string) => {
    tail = (tail + text).slice(-tailChars);
  });
  return () => tail;
}

/** The last line may have been cut short. */
function lastWorkIn(trace: string): Work | undefined {
  return JSON.parse(trace.split('\n').at(-2) ?? 'null') ?? undefined;
}

function fateOf(code: number | null, signal: NodeJS.Signals | null, stderr: string): string {
  if (/out of memory|invalid (table size|array length|size error)|bad_alloc/i.test(stderr)) return 'ran out of memory';
  if (signal === 'SIGKILL') return 'was killed, probably for lack of memory';
  return signal ? `crashed with ${signal}` : `failed with exit code ${code}`;
}

/** A value may nest deeper than this thread's stack. */
function replyIn(frame: Buffer): WorkerReply {
  try {
    return deserialize(frame);
  } catch (error) {
    return { code: 'compile-failed', message: messageOf(error) };
  }
}

/** One life of the compile worker. It takes one call at a time, and is ended if that call stops making progress. */
export class WorkerProcess {
  death: WorkerDied | undefined;
  private readonly child: ChildProcess;
  private readonly closed: Promise<void>;
  private readonly calls: Socket | undefined;
  private settle: ((reply: WorkerReply | WorkerDied) => void) | undefined;
  /** The answer to the latest check, once it has come. */
  private report: WorkerReport | undefined = { changes: 0 };

  constructor(
    setup: WorkerSetup,
    private readonly workerLimits: WorkerLimits,
    private readonly timeFor: (work: Work) => number,
  ) {
    const child = spawnWorker(workerLimits.heapBytes);
    this.child = child;
    this.closed = new Promise((resolve) => child.on('close', () => resolve()));
    child.on('error', (error) => this.die(new WorkerDied(`could not be started: ${error.message}`)));
    if (child.pid === undefined) return;

    const [stderr, calls, trace] = [2, callsFd, traceFd].map((fd) => child.stdio[fd]) as [Socket, Socket, Socket];
    const [lastWords, traced] = [tailOf(stderr), tailOf(trace)];
    child.on('message', (report: WorkerReport) => {
      this.report = report;
      if (report.fate) this.die(new WorkerDied(report.fate, report.work));
    });
    child.on('close', (code, signal) => {
      const exit = { signal, stderr: lastWords() };
      this.die(new WorkerDied(fateOf(code, signal, exit.stderr), lastWorkIn(traced()), exit));
    });
    // A socket breaks only when the process ends, and `close` says why it did.
    for (const socket of [stderr, calls, trace]) socket.on('error', () => {}).unref();
    child.channel?.unref();
    child.unref();
    readFrames(calls, (frame) => this.settle?.(replyIn(frame)));
    writeFrame(calls, serialize(setup));
    this.calls = calls;
  }

  async call(call: WorkerCall): Promise<unknown> {
    if (this.death) throw this.death;
    if (this.calls) writeFrame(this.calls, serialize(call));
    const watch = this.watch();
    const reply = await new Promise<WorkerReply | WorkerDied>((resolve) => {
      this.settle = resolve;
    });
    clearInterval(watch);
    if (reply instanceof WorkerDied) throw reply;
    if ('code' in reply) throw new TrueupError(reply.code, reply.message);
    return reply.result;
  }

  async stop(): Promise<void> {
    this.die(new WorkerDied('was closed'));
    // Nothing else may be left to keep the event loop waiting for `close`.
    const keepAlive = setInterval(() => {}, 60_000);
    await this.closed;
    clearInterval(keepAlive);
  }

  /** Counts the checks that were answered and not the time, so that a stall of either process blames no template. */
  private watch(): NodeJS.Timeout {
    const checkMs = this.workerLimits.renderMs / checksPerLimit;
    let [seen, stuckMs, silentMs] = [Number.NaN, 0, 0];
    return setInterval(() => {
      if (!this.report) {
        silentMs += checkMs;
        if (silentMs >= limits.compileJobMs) this.die(new WorkerDied('stopped answering'));
        return;
      }
      const { changes, work } = this.report;
      [seen, stuckMs, silentMs] = [changes, changes === seen ? stuckMs + checkMs : 0, 0];
      const limitMs = work ? this.timeFor(work) : limits.compileJobMs;
      if (stuckMs >= limitMs) return this.die(new WorkerDied(`took more than ${limitMs / 1000}s`, work));
      this.report = undefined;
      this.child.send('check', () => {});
    }, checkMs);
  }

  private die(death: WorkerDied): void {
    this.death ??= death;
    this.child.kill('SIGKILL');
    this.settle?.(this.death);
  }
}
