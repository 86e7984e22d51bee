import { Agent, get } from 'node:https';
import { finished } from 'node:stream/promises';
import type { AdminConfig } from '../../test/support/admin-api.ts';

const everyMs = 200;

/** Asks for the first page of hosts, at its default size, on a schedule: a stall can't hide by delaying the next ask. */
export class PageReader {
  /** Milliseconds for each page, by what was going on. */
  readonly latencies = new Map<string, number[]>();
  readonly #agent: Agent;

  constructor(private readonly config: AdminConfig) {
    this.#agent = new Agent({ ca: config.ca, keepAlive: true });
  }

  async during<Result>(what: string, work: () => Promise<Result>): Promise<Result> {
    const reads = [this.#read()];
    const timer = setInterval(() => reads.push(this.#read()), everyMs);
    const result = await work().finally(() => clearInterval(timer));
    const latencies = await Promise.all(reads);
    const failure = latencies.find((each) => each instanceof Error);
    if (failure) throw failure;
    this.latencies.set(what, [...(this.latencies.get(what) ?? []), ...(latencies as number[])]);
    return result;
  }

  close(): void {
    this.#agent.destroy();
  }

  #read(): Promise<number | Error> {
    const { url, token } = this.config;
    const started = performance.now();
    return new Promise((resolve) => {
      get(`${url}/api/v1/hosts`, { agent: this.#agent, headers: { authorization: `Bearer ${token}` } }, (response) => {
        if (response.statusCode !== 200) resolve(new Error(`A page of hosts answered ${response.statusCode}.`));
        finished(response.resume()).then(() => resolve(performance.now() - started), resolve);
      }).on('error', resolve);
    });
  }
}
