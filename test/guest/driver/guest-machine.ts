import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { ContractMachine } from '@trueup/agent/providers/contract/contract';
import type { Outcome } from '@trueup/agent/providers/contract/drive';
import type { JsonObject } from '@trueup/shared/json';
import { build } from 'esbuild';
import { type Guest, type GuestOptions, guestNode, quote, startGuest } from '../../support/guest.ts';
import type { DriverRequest } from './main.ts';

const driverCommand = `${guestNode} /opt/test/driver.cjs`;

/** Specs by name, in the order of the batch. */
type Batch = Record<string, JsonObject>;
type Options = Pick<DriverRequest, 'notified' | 'planned' | 'operation' | 'level' | 'isInverse'>;

const requestFor = (mode: DriverRequest['mode'], type: string, batch: Batch, options: Options): DriverRequest => ({
  type,
  mode,
  resources: Object.entries(batch).map(([name, spec]) => ({ name, spec })),
  ...options,
});

/** The real providers, at work in a guest. */
export class GuestMachine implements ContractMachine {
  guest!: Guest;
  /** The processes that the providers started for the last batch. */
  commands: string[] = [];
  #driver: ChildProcessWithoutNullStreams | undefined;
  #lastId = 0;
  readonly #waiting = new Map<number, (reply: { result?: unknown; error?: string }) => void>();

  async start(options?: GuestOptions): Promise<void> {
    const entryPoints = [fileURLToPath(new URL('./main.ts', import.meta.url))];
    const bundle = await build({ entryPoints, bundle: true, platform: 'node', format: 'cjs', write: false });
    this.guest = await startGuest(options);
    await this.guest.write('/opt/test/driver.cjs', bundle.outputFiles[0].contents);
  }

  async stop(): Promise<void> {
    this.#driver?.kill();
    await this.guest?.stop();
  }

  shell(script: string): Promise<string> {
    return this.guest.run(script);
  }

  async drive(request: DriverRequest): Promise<Outcome[]> {
    const { outcomes, commands } = await this.call<{ outcomes: Outcome[]; commands: string[] }>('drive', request);
    this.commands = commands;
    return outcomes;
  }

  enforce(type: string, batch: Batch, options: Options = {}): Promise<Outcome[]> {
    return this.drive(requestFor('enforce', type, batch, options));
  }

  preview(type: string, batch: Batch, options: Options = {}): Promise<Outcome[]> {
    return this.drive(requestFor('preview', type, batch, options));
  }

  /** Starts a unit that stands for an agent: at each of its starts, it enforces the batch and adds a line to a log. */
  async enforceInUnit(unit: string, type: string, batch: Batch, options: Options = {}): Promise<void> {
    const line = JSON.stringify({ method: 'drive', request: requestFor('enforce', type, batch, options) });
    await this.guest.write(`/run/${unit}.json`, `${line}\n`);
    const script = `${driverCommand} </run/${unit}.json >>/run/${unit}.log; exec sleep infinity`;
    await this.shell(`: >/run/${unit}.log; systemd-run --quiet --unit=${unit} sh -c ${quote(script)}`);
  }

  call<Result>(method: string, request?: unknown): Promise<Result> {
    const id = ++this.#lastId;
    this.#driver ??= this.#startDriver();
    this.#driver.stdin.write(`${JSON.stringify({ id, method, request })}\n`);
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, ({ result, error }) => (error ? reject(new Error(error)) : resolve(result as Result)));
    });
  }

  /** In a unit of its own, as an agent is. */
  #startDriver(): ChildProcessWithoutNullStreams {
    const driver = this.guest.spawn(`exec systemd-run --quiet --collect --pipe ${driverCommand}`);
    let stderr = '';
    driver.stderr.on('data', (chunk) => (stderr += chunk));
    driver.stdin.on('error', () => {});
    createInterface(driver.stdout).on('line', (line) => {
      const reply = JSON.parse(line);
      this.#waiting.get(reply.id)?.(reply);
      this.#waiting.delete(reply.id);
    });
    driver.on('close', () => {
      this.#driver = undefined;
      for (const settle of this.#waiting.values()) settle({ error: `The driver ended.\n${stderr}` });
      this.#waiting.clear();
    });
    return driver;
  }
}
