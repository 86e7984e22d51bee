import type { Cancel, Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';
import type { Runs } from '../engine/enforcer.ts';
import type { Connection } from './connection.ts';
import { malformed, parseBody } from './rendered-policy.ts';
import type { RunFiles } from './run-files.ts';

export interface RunExchangeOptions {
  runs: Runs;
  connection: Connection;
  downloadToken: string;
  files: RunFiles;
  clock: Clock;
}

/** A run that ends sooner sends only its result. */
const progressMs = 1000;
/** Progress with much output is sent less often. */
const progressCharsPerMs = 16;
/** A pull or a result that has had no answer for this long is sent again, when a heartbeat asks for it. */
const answerMs = 10_000;

function stepsIn({ body, digest }: RunOrder): RenderedPolicy {
  if (sha256(body) !== digest) throw malformed("The order's body doesn't have its digest.");
  const policy = parseBody(body, 'The order');
  if (policy.resources.length > limits.taskSteps) throw malformed(`The order has more than ${limits.taskSteps} steps.`);
  return policy;
}

/**
 * The runs of one session: it pulls orders, and sends progress and results. It says nothing until a server has spoken
 * of runs or the host holds one, because a server of 0.1.0 knows none of these messages.
 */
export class RunExchange {
  readonly #ended = new AbortController();
  /** What the server was last told about each run, and when. */
  readonly #sent = new Map<string, { report: RunReport; at: number }>();
  #isStarted = false;
  #isWanted = false;
  /** One pull at a time, so that each names every order that the earlier ones brought. */
  #pulledAt: number | undefined;
  /** Orders were left for when a result has been acknowledged. */
  #isFull = false;
  #cancelProgress: Cancel | undefined;

  constructor(private readonly options: RunExchangeOptions) {}

  start(isHinted: boolean): void {
    const { runs, files, connection, downloadToken: token } = this.options;
    this.#isStarted = true;
    files.attach({ ...connection.endpoint, token }, this.#ended.signal);
    if (isHinted || this.#isWanted || runs.held().length > 0) this.hint();
    this.changed();
  }

  hint(): void {
    this.#isWanted = true;
    if (this.#isStarted && this.#pulledAt === undefined) void this.#pull();
  }

  /** The server still waits for something, so a message may have been lost. */
  reminded(): void {
    const overdue = this.options.clock.elapsed() - answerMs;
    if (this.#pulledAt !== undefined && this.#pulledAt <= overdue) this.#pulledAt = undefined;
    for (const [run, { report, at }] of this.#sent)
      if (report.status !== 'running' && at <= overdue) this.#sent.delete(run);
    this.hint();
    this.changed();
  }

  receive({ orders, cancel }: ServerMessages['runs']): void {
    const { runs } = this.options;
    for (const order of orders) {
      if (runs.held().length < limits.runsPerHost) void this.#take(order);
      else this.#isFull = true;
    }
    for (const run of cancel) runs.cancel(run);
    runs.pulled?.();
    this.#pulledAt = undefined;
    if (this.#isWanted) this.hint();
    this.changed();
  }

  acknowledged(run: string): void {
    this.options.runs.acknowledge(run);
    this.#sent.delete(run);
    if (!this.#isFull) return;
    this.#isFull = false;
    this.hint();
  }

  changed(): void {
    const { runs } = this.options;
    if (!this.#isStarted || this.#ended.signal.aborted || runs.held().length === 0) return;
    this.#send(runs.results());
    this.#planProgress(progressMs);
  }

  stop(): void {
    this.#ended.abort();
    this.#cancelProgress?.();
  }

  async #pull(): Promise<void> {
    const { runs, connection, clock } = this.options;
    this.#pulledAt = clock.elapsed();
    const journal = await runs.journalId();
    this.#isWanted = false;
    connection.send({ type: 'pull-runs', journal, held: runs.held().slice(0, limits.runsPerHost) });
  }

  async #take(order: RunOrder): Promise<void> {
    const { runs, files } = this.options;
    try {
      const policy = stepsIn(order);
      await runs.take(order, policy, (cancelled) => files.fetch(policy, cancelled));
    } catch (error) {
      if (!files.isStopped) runs.refuse(order, `The host could not take the run. ${messageOf(error)}`);
    }
  }

  #planProgress(ms: number): void {
    const { runs, clock } = this.options;
    this.#cancelProgress ??= clock.after(ms, () => {
      this.#cancelProgress = undefined;
      const chars = this.#send(runs.progress());
      if (runs.held().length > runs.results().length)
        this.#planProgress(Math.max(progressMs, chars / progressCharsPerMs));
    });
  }

  /** Sends those that are news, and gives their size. */
  #send(reports: RunReport[]): number {
    const { connection, clock } = this.options;
    let chars = 0;
    for (const report of reports) {
      if (this.#sent.get(report.run)?.report === report) continue;
      this.#sent.set(report.run, { report, at: clock.elapsed() });
      const text = JSON.stringify({ type: 'run-report', report });
      chars += text.length;
      connection.sendText(text);
    }
    return chars;
  }
}
