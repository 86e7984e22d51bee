// The server runs the language's compiler in a worker, so that no template can stall it or end it. The worker is a
// process, because some of V8's failures abort every thread. A `WorkerProcess` checks its progress, and ends a worker
// that is stuck. The `Supervisor` then records the policy to blame as a runaway, starts a new worker, loads the sites
// and the fleet again, and retries.
//
// A worker that aborts or is killed can't say what it was busy with. Announcing every piece of work beforehand would
// slow all compiling down, so only the retry is traced in that way. A policy is blamed if that worker dies too.
import type { Compiler, FleetHost, LayerEntry, LoadResult } from '@trueup/language/compile/compiler';
import type { Work } from '@trueup/language/compile/loaded-site';
import { describeRunaway, Runaways } from '@trueup/language/compile/runaways';
import type { SourceFile } from '@trueup/language/site/site-files';
import { systemClock } from '@trueup/shared/clock';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { productVersion } from '@trueup/shared/version';
import pLimit from 'p-limit';
import { room } from './batches.ts';
import { stopSignals } from './messages.ts';
import { WorkerDied, type WorkerLimits, WorkerProcess } from './worker-process.ts';

export interface WorkerCompilerOptions extends Partial<WorkerLimits> {
  saltKey: string | Uint8Array;
  log?: Pick<Log, 'warn'>;
  /** A new worker is of another release than the server, and refuses all work. */
  onOtherRelease?(): void;
}

type Results = { [Method in keyof Compiler]: Awaited<ReturnType<Compiler[Method]>> };

/** Keeps a worker alive. It records all that the worker was told, so that a new one can be told the same. */
class Supervisor {
  readonly sites = new Map<string, [namespace: string, files: SourceFile[], level: number | undefined]>();
  /** As JSON, which takes a third of the memory, and is read only if the worker dies. */
  readonly hosts = new Map<string, string>();
  /** The same for each layer's entries. */
  readonly layers = new Map<string, Map<string, string>>();
  readonly runaways = new Runaways(systemClock);
  /** The first call starts it. */
  private worker: WorkerProcess | undefined;
  private readonly oneAtATime = pLimit(1);
  private closed = false;

  constructor(private readonly options: WorkerCompilerOptions) {}

  /** `then` runs before the next call starts, so that what it records is in order with the calls. */
  call<Method extends keyof Compiler>(
    method: Method,
    args: Parameters<Compiler[Method]>,
    then?: (result: Results[Method]) => void,
  ): Promise<Results[Method]> {
    return this.oneAtATime(async () => {
      const result = (await this.persist(method, args)) as Results[Method];
      then?.(result);
      return result;
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.worker?.stop();
  }

  /** Each death but the first bars one more policy from running, so this ends. */
  private async persist(method: keyof Compiler, args: unknown[]): Promise<unknown> {
    for (let isTraced = false; ; ) {
      if (this.closed) throw new TrueupError('compiler-stopped', 'The compiler was closed.');
      try {
        const worker = this.worker && !this.worker.death ? this.worker : await this.start();
        return await worker.call({ method, args, isTraced });
      } catch (error) {
        if (codeOf(error) === 'unavailable') this.options.onOtherRelease?.();
        if (!(error instanceof WorkerDied)) throw error;
        this.logDeath(error);
        if (error.work) this.runaways.add({ ...error.work, message: describeRunaway(error.work.name, error.fate) });
        else if (error.exit && !isTraced) isTraced = true;
        else throw error;
      }
    }
  }

  private logDeath({ message, work, exit }: WorkerDied): void {
    // The server is stopping, and the signal may have reached a worker that was too young to ignore it.
    if (this.closed || (exit?.signal && stopSignals.includes(exit.signal))) return;
    this.options.log?.warn({ work, stderr: exit?.stderr }, message);
  }

  private async start(): Promise<WorkerProcess> {
    const { saltKey, renderMs = limits.policyRenderMs, heapBytes = limits.compileHeapBytes } = this.options;
    const timeFor = ({ site, name }: Work): number => this.runaways.timeFor(site, name, renderMs);
    const setup = { version: productVersion, saltKey, room, runaways: this.runaways.current() };
    const worker = new WorkerProcess(setup, { renderMs, heapBytes }, timeFor);
    this.worker = worker;
    const hosts = [...this.hosts.values()].map((text) => JSON.parse(text) as FleetHost);
    await worker.call({ method: 'updateFleet', args: [hosts, []] });
    for (const [layer, texts] of this.layers) {
      const entries = [...texts].map(([name, text]) => [name, JSON.parse(text)]);
      await worker.call({ method: 'updateLayer', args: [layer, entries, []] });
    }
    for (const [key, site] of this.sites) await worker.call({ method: 'load', args: [key, ...site] });
    return worker;
  }
}

export function startWorkerCompiler(options: WorkerCompilerOptions): Compiler {
  const supervisor = new Supervisor(options);
  const { sites, hosts, layers, runaways } = supervisor;

  function forget(key: string): void {
    sites.delete(key);
    runaways.forget(key);
  }

  async function load(key: string, namespace: string, files: SourceFile[], level?: number): Promise<LoadResult> {
    try {
      return await supervisor.call('load', [key, namespace, files, level], (result) => {
        if ('errors' in result) return;
        forget(key);
        sites.set(key, [namespace, files, level]);
      });
    } catch (error) {
      if (!(error instanceof WorkerDied) || !/^(took|ran out|was killed|crashed)/.test(error.fate)) throw error;
      return { warnings: [], errors: [{ file: '.', line: 1, column: 1, message: `Reading the site ${error.fate}.` }] };
    }
  }

  function recordLayer(layer: string, changed: LayerEntry[], unset: string[]): void {
    const texts = layers.get(layer) ?? new Map<string, string>();
    for (const [name, entry] of changed) {
      const [text, live] = [JSON.stringify(entry), hosts.get(name)];
      // The text of an equal live host only adds its namespaces, so it serves for both.
      texts.set(name, live?.startsWith(text.slice(0, -1)) ? live : text);
    }
    for (const name of unset) texts.delete(name);
    if (texts.size > 0) layers.set(layer, texts);
    else layers.delete(layer);
  }

  return {
    load,
    readPackedFolder: (...args) => supervisor.call('readPackedFolder', args),
    unload: (key) => supervisor.call('unload', [key], () => forget(key)),
    updateFleet: (changed, removed) =>
      supervisor.call('updateFleet', [changed, removed], () => {
        for (const host of changed) hosts.set(host.name, JSON.stringify(host));
        for (const name of removed) hosts.delete(name);
      }),
    updateLayer: (...args) => supervisor.call('updateLayer', args, () => recordLayer(...args)),
    compile: (requests) => supervisor.call('compile', [requests]),
    compileTask: (requests) => supervisor.call('compileTask', [requests]),
    select: (key, target) => supervisor.call('select', [key, target]),
    written: (key, policy) => supervisor.call('written', [key, policy]),
    outputs: (...args) => supervisor.call('outputs', args),
    explain: (request) => supervisor.call('explain', [request]),
    causes: (request) => supervisor.call('causes', [request]),
    counts: () => supervisor.call('counts', []),
    close: () => supervisor.close(),
  };
}
