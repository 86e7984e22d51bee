import { leftDrained, type ResultGroup, RunResults } from '@trueup/shared/api/run-results';
import type { RunHost, RunStatus, RunSummary } from '@trueup/shared/api/runs';
import { limits } from '@trueup/shared/limits';
import type { Client } from '../api/client.ts';

export interface RunSnapshot {
  run: RunSummary;
  groups: ResultGroup[];
  drained: string[];
  outputHidden: boolean;
  /** Results are stored that the next read will bring. */
  isBehind: boolean;
  /** The outputs are too large for a page. Further results are read only where they are asked for, or are failures. */
  isFull: boolean;
}

/** Hosts of each status that are read whole each time, because no stream brings them. */
const sampled = 500;
/** A large run is drawn once this many replies have come, and so fills while it loads. */
const repliesPerRead = 10;

const charsOf = ({ stdout, stderr, steps = [] }: RunHost): number =>
  steps.reduce((sum, { diff = '' }) => sum + diff.length, stdout.length + stderr.length);

/** Reads each of a run's results once. So keeping a page current costs what is new, and not the size of the fleet. */
export class RunReader {
  readonly #id: string;
  readonly #results = new RunResults();
  #position = 0;
  #chars = 0;

  constructor(id: string) {
    this.#id = id;
  }

  get #isFull(): boolean {
    return this.#chars >= limits.dashboardRunChars;
  }

  /** `wanted` is the status that the user looks at. */
  async read(client: Pick<Client, 'call'>, wanted?: RunStatus): Promise<RunSnapshot> {
    const params = { id: this.#id };
    const sample = (...status: RunStatus[]) =>
      client.call('GET /runs/:id', { params, query: { status, limit: sampled } });
    // These come first, so that a host that ends meanwhile is among the results, and not missing from both.
    const { hosts: running, outputHidden = false, nextCursor: _next, ...summary } = await sample('running');
    const waiting = summary.counts.waiting ? (await sample('waiting')).hosts : [];

    let run: RunSummary = summary;
    let isBehind = true;
    for (let replies = 0; isBehind && !this.#isFull && replies < repliesPerRead; replies++) {
      const reply = await client.call('GET /runs/:id/results', { params, query: { after: this.#position } });
      this.#results.add(reply.hosts);
      for (const host of reply.hosts) this.#chars += charsOf(host);
      this.#position = reply.position;
      run = reply.run;
      isBehind = !reply.done && reply.hosts.length > 0;
    }
    if (this.#isFull && wanted !== 'running' && wanted !== 'waiting') {
      this.#results.add((await (wanted ? sample(wanted) : sample('failed', 'timed-out', 'unknown'))).hosts);
    }
    // Undraining a host is no new result.
    if (this.#results.drained().length > 0) this.#results.add((await sample(...leftDrained)).hosts);

    const unfinished = new RunResults([...waiting, ...running].filter(({ name }) => !this.#results.has(name)));
    return {
      ...{ run, outputHidden, isBehind: isBehind && !this.#isFull, isFull: this.#isFull },
      groups: [...unfinished.groups(), ...this.#results.groups()],
      drained: [...unfinished.drained(), ...this.#results.drained()],
    };
  }
}
