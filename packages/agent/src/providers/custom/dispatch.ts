import { sleep } from '@trueup/shared/clock';
import { groupBy } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import pLimit, { type LimitFunction } from 'p-limit';
import { inChunks } from '../../host/paced.ts';
import { awaitOrphans } from '../../host/process/orphans.ts';
import type { ProviderContext } from '../provider.ts';
import { callProgram, headerFor, type Program } from './call-program.ts';
import type { AnswerLine, CallHeader, ObserveLine } from './protocol.ts';

/** What all calls to one provider share, whichever policy or revision they are for. */
export class Throttle {
  readonly #queues = new Map<string, LimitFunction>();
  /** In the clock's elapsed time: the provider asked not to be called before this. */
  pausedUntil = Number.NEGATIVE_INFINITY;
  /** Until this agent's first call: one that a killed agent started may still be running. */
  mayHaveOrphans = true;

  /** At most `limit` pieces of work with one key run at a time, in the order in which they came. */
  takeTurn<Result>(key: string, limit: number, work: () => Promise<Result>): Promise<Result> {
    const queue = this.#queues.get(key) ?? pLimit(limit);
    this.#queues.set(key, queue);
    // A new revision of the provider may have changed it.
    queue.concurrency = limit;
    return queue(() =>
      work().finally(() => {
        if (queue.activeCount === 1 && queue.pendingCount === 0) this.#queues.delete(key);
      }),
    );
  }
}

/** A provider that says "retry after 0" must not be started in a tight loop. */
const shortestWaitMs = 50;

/** Takes resources to a provider in the way that it declared: batch size, concurrency, lock and "retry after". */
export class Dispatch {
  readonly #answers = new Map<ObserveLine, AnswerLine>();

  constructor(
    readonly program: Program,
    readonly throttle: Throttle,
    readonly call: CallHeader['call'],
    readonly context: ProviderContext,
  ) {}

  /** An answer is "retry after" only where the wait is too long to sit out here. */
  async run(lines: ObserveLine[]): Promise<AnswerLine[]> {
    const { lockField } = this.program.definition;
    if (this.throttle.mayHaveOrphans) {
      await awaitOrphans(this.context, headerFor(this.program, this.call, this.context.stateDir).state_dir);
      this.throttle.mayHaveOrphans = false;
    }
    const byLock = groupBy(lines, ({ spec }) => lockField && `lock ${canonicalJson(spec[lockField] ?? null)}`);
    await Promise.all([...byLock].map(([lock, group]) => this.#runGroup(lock, group)));
    const untried = { error: `The provider ${this.program.definition.type} was not asked, because it keeps hanging.` };
    return lines.map((line) => this.#answers.get(line) ?? untried);
  }

  async #runGroup(lock: string | undefined, lines: ObserveLine[]): Promise<void> {
    const { batchSize, concurrency } = this.program.definition;
    let hangsInARow = 0;
    await pLimit(lock ? 1 : concurrency).map(inChunks(lines, batchSize), async (batch) => {
      if (hangsInARow >= limits.providerHangsInARow) return;
      const call = (): Promise<{ timedOut: boolean }> => this.#callWithRetries(batch);
      const { timedOut } = await (lock ? this.throttle.takeTurn(lock, 1, call) : call());
      hangsInARow = timedOut ? hangsInARow + 1 : 0;
    });
  }

  /** Asks again for what was put off, until the timeout would pass with no resource finished. */
  async #callWithRetries(batch: ObserveLine[]): Promise<{ timedOut: boolean }> {
    const { clock, signal } = this.context;
    const { concurrency, timeoutMs } = this.program.definition;
    let stalledMs = 0;
    for (let open = batch; ; ) {
      const asked = open;
      const { timedOut, tookMs } = await this.throttle.takeTurn('process', concurrency, () => this.#callOnce(asked));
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
    const { throttle, context } = this;
    const { clock, signal } = context;
    const pauseLeft = (): number => throttle.pausedUntil - clock.elapsed();
    for (let leftMs = pauseLeft(); leftMs > 0; leftMs = pauseLeft()) {
      if (leftMs >= this.program.definition.timeoutMs || signal.aborted) {
        for (const line of lines) this.#answers.set(line, { retry_after_ms: leftMs });
        return { timedOut: false, tookMs: 0 };
      }
      await sleep(clock, leftMs, signal);
    }
    const started = clock.elapsed();
    const { answers, pauseMs, timedOut } = await callProgram(this.program, this.call, lines, context);
    for (const [index, line] of lines.entries()) this.#answers.set(line, answers[index] as AnswerLine);
    if (pauseMs !== undefined) throttle.pausedUntil = Math.max(throttle.pausedUntil, clock.elapsed() + pauseMs);
    return { timedOut, tookMs: clock.elapsed() - started };
  }
}
