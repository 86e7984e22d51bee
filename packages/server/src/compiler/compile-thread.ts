import { Worker } from 'node:worker_threads';
import type { Compiler } from '@trueup/language/compile/compiler';
import type { Work } from '@trueup/language/compile/loaded-site';
import type { Runaway } from '@trueup/language/compile/runaways';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { Progress } from './progress.ts';

export interface WorkerSetup {
  saltKey: string | Uint8Array;
  progress: SharedArrayBuffer;
  runaways: Runaway[];
}

export interface WorkerCall {
  method: keyof Compiler;
  args: unknown[];
}

export type WorkerReply = { result: unknown } | { code: string; message: string };

export interface ThreadLimits {
  renderMs: number;
  heapBytes: number;
}

/** Its message completes "It …". */
export class ThreadDied extends TrueupError {
  constructor(
    readonly fate: string,
    readonly work: Work | undefined,
  ) {
    super('compiler-stopped', `The compiler ${fate}.`);
  }
}

const checksPerLimit = 20;

function unreadable(error: Error): WorkerReply {
  return { code: 'compile-failed', message: error.message };
}

function startWorker(workerData: WorkerSetup, heapBytes: number): Worker {
  const options = { workerData, resourceLimits: { maxOldGenerationSizeMb: heapBytes / 2 ** 20 } };
  if (!import.meta.url.endsWith('.ts')) return new Worker(new URL('./compile-worker.js', import.meta.url), options);
  // Tests and benchmarks run the sources, and a worker doesn't inherit their loader.
  const entry = JSON.stringify(new URL('./compile-worker.ts', import.meta.url));
  const tsx = JSON.stringify(new URL('../../../../node_modules/tsx/dist/esm/api/index.mjs', import.meta.url));
  const loader = `import(${tsx}).then(({ register }) => register()).then(() => import(${entry}));`;
  return new Worker(loader, { ...options, eval: true, execArgv: [] });
}

/** One life of the compile worker. It takes one call at a time, and is ended if that call stops making progress. */
export class CompileThread {
  death: ThreadDied | undefined;
  private readonly progress = new Progress();
  private readonly worker: Worker;
  private settle: ((reply: WorkerReply | ThreadDied) => void) | undefined;

  constructor(
    setup: Omit<WorkerSetup, 'progress'>,
    private readonly threadLimits: ThreadLimits,
    private readonly timeFor: (work: Work) => number,
  ) {
    this.worker = startWorker({ ...setup, progress: this.progress.memory }, threadLimits.heapBytes);
    this.worker.on('message', (reply: WorkerReply) => this.settle?.(reply));
    this.worker.on('error', (error) => {
      const isFull = codeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY';
      this.die(isFull ? 'ran out of memory' : `failed: ${messageOf(error)}`, this.progress.work());
    });
    this.worker.on('messageerror', (error) => this.settle?.(unreadable(error)));
    this.worker.on('exit', () => this.die('stopped'));
    this.worker.unref();
  }

  async call(call: WorkerCall): Promise<unknown> {
    if (this.death) throw this.death;
    this.worker.postMessage(call);
    const watch = this.watch();
    const reply = await new Promise<WorkerReply | ThreadDied>((resolve) => {
      this.settle = resolve;
    });
    clearInterval(watch);
    if (reply instanceof ThreadDied) throw reply;
    if ('code' in reply) throw new TrueupError(reply.code, reply.message);
    return reply.result;
  }

  async stop(): Promise<void> {
    this.die('was closed');
    await this.worker.terminate();
  }

  /** Counts checks and not the time, so that a server that was itself stalled blames no template. */
  private watch(): NodeJS.Timeout {
    const { renderMs } = this.threadLimits;
    let [seen, stuckMs] = [this.progress.changes(), 0];
    return setInterval(() => {
      const [changes, work] = [this.progress.changes(), this.progress.work()];
      stuckMs = changes === seen ? stuckMs + renderMs / checksPerLimit : 0;
      seen = changes;
      const limitMs = work ? this.timeFor(work) : limits.compileJobMs;
      if (stuckMs < limitMs) return;
      this.die(`took more than ${limitMs / 1000}s`, work);
      void this.worker.terminate();
    }, renderMs / checksPerLimit);
  }

  private die(fate: string, work?: Work): void {
    this.death ??= new ThreadDied(fate, work);
    this.settle?.(this.death);
  }
}
