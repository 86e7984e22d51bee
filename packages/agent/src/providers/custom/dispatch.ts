import { sleep } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import pLimit from 'p-limit';
import { inChunks } from '../../host/paced.ts';
import { awaitOrphans } from '../../host/process/orphans.ts';
import type { ProviderContext } from '../provider.ts';
import { callProgram, headerFor, type Program } from './call-program.ts';
import type { Answer, CallHeader, ObserveLine } from './protocol.ts';
import type { Traffic } from './traffic.ts';

/** A provider that says "retry after 0" must not be started in a tight loop. */
const shortestWaitMs = 50;

/** Takes resources to a provider in the way that it declared: batch size, concurrency, lock and "retry after". */
export class Dispatch {
  readonly #answers = new Map<ObserveLine, Answer>();

  constructor(
    readonly program: Program,
    readonly traffic: Traffic,
    readonly call: CallHeader['call'],
    readonly context: ProviderContext,
  ) {}

  /** An answer is "retry after" only where the wait is too long to sit out here. */
  async run(lines: ObserveLine[]): Promise<Answer[]> {
    const { lockField } = this.program.definition;
    if (this.traffic.mayHaveOrphans) {
      await awaitOrphans(this.context, headerFor(this.program, this.call, this.context.stateDir).state_dir);
      this.traffic.mayHaveOrphans = false;
    }
    const lanes = groupBy(lines, ({ spec }) => lockField && `lock ${canonicalJson(spec[lockField] ?? null)}`);
    await Promise.all([...lanes].map(([lock, lane]) => this.#runLane(lock, lane)));
    const untried = { error: `The provider ${this.program.definition.type} was not asked, because it keeps hanging.` };
    return lines.map((line) => this.#answers.get(line) ?? untried);
  }

  async #runLane(lock: string | undefined, lines: ObserveLine[]): Promise<void> {
    const { batchSize, concurrency } = this.program.definition;
    let hangsInARow = 0;
    const limit = pLimit(lock ? 1 : concurrency);
    const settled = limit.map(inChunks(lines, batchSize), async (batch) => {
      if (hangsInARow >= limits.providerHangsInARow) return;
      const settle = (): Promise<{ timedOut: boolean }> => this.#settle(batch);
      const { timedOut } = await (lock ? this.traffic.takeTurn(lock, 1, settle) : settle());
      hangsInARow = timedOut ? hangsInARow + 1 : 0;
    });
    // After a call has thrown, the batches that still wait must not change the machine behind the caller's back.
    await settled.finally(limit.clearQueue);
  }

  /** Asks again for what was put off, until the timeout would pass with no resource finished. */
  async #settle(batch: ObserveLine[]): Promise<{ timedOut: boolean }> {
    const { clock, signal } = this.context;
    const { concurrency, timeoutMs } = this.program.definition;
    let stalledMs = 0;
    for (let open = batch; ; ) {
      const asked = open;
      const { timedOut, tookMs } = await this.traffic.takeTurn('process', concurrency, () => this.#callOnce(asked));
      open = asked.filter((line) => this.#delayOf(line) < timeoutMs);
      const waitMs = open.reduce((longest, line) => Math.max(longest, this.#delayOf(line)), shortestWaitMs);
      stalledMs = (open.length < asked.length ? 0 : stalledMs + tookMs) + waitMs;
      if (open.length === 0 || stalledMs > timeoutMs || signal.aborted) return { timedOut };
      await sleep(clock, waitMs, signal);
    }
  }

  /** Infinite where there is nothing to ask again. */
  #delayOf(line: ObserveLine): number {
    const answer = this.#answers.get(line);
    return answer && 'retry_after_ms' in answer ? answer.retry_after_ms : Number.POSITIVE_INFINITY;
  }

  async #callOnce(lines: ObserveLine[]): Promise<{ timedOut: boolean; tookMs: number }> {
    const { traffic, context } = this;
    const { clock, signal } = context;
    const pauseLeft = (): number => traffic.pausedUntil - clock.elapsed();
    for (let leftMs = pauseLeft(); leftMs > 0; leftMs = pauseLeft()) {
      if (leftMs >= this.program.definition.timeoutMs || signal.aborted) {
        for (const line of lines) this.#answers.set(line, { retry_after_ms: leftMs });
        return { timedOut: false, tookMs: 0 };
      }
      await sleep(clock, leftMs, signal);
    }
    const started = clock.elapsed();
    const { answers, pauseMs, timedOut } = await callProgram(this.program, this.call, lines, context);
    for (const [index, line] of lines.entries()) this.#answers.set(line, answers[index] as Answer);
    if (pauseMs !== undefined) traffic.pausedUntil = Math.max(traffic.pausedUntil, clock.elapsed() + pauseMs);
    return { timedOut, tookMs: clock.elapsed() - started };
  }
}
