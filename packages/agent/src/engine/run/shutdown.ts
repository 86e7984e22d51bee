// Taking the machine down, for a policy or for a task. The order is what makes it safe:
//
// 1. Wait until no change is under way, and from then on start none.
// 2. Announce the reboot with its deadline, and wait until a server has stored that and agreed.
// 3. Journal it with the boot id.
// 4. Ask the system to reboot.
//
// The process ends there. The next one finds the record: under a new boot id the reboot is done, and under the same one
// it starts nothing until the deadline, when the reboot has failed.
import { type Cancel, type Clock, sleep } from '@trueup/shared/clock';
import { formatDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { RebootReport } from '@trueup/shared/protocol/report';
import type { Power } from '../../host/power.ts';
import type { Journal } from '../../journal/journal.ts';
import type { Reboot } from '../../journal/records.ts';

export interface ShutdownOptions {
  journal: Pick<Journal, 'table' | 'flush' | 'tryFlush'>;
  clock: Clock;
  boot: string | undefined;
  power: Power | undefined;
  /** False where there is no server to tell. */
  announces: boolean;
  /** The report has changed, or work may start again. */
  onChange(): void;
  /** What it journals becomes durable together with the end of the reboot's record. */
  onEnd(reboot: Reboot, failure: RebootFailure | undefined): void;
}

export interface RebootFailure {
  message: string;
  timedOut: boolean;
}

export interface Attempt {
  reboot: Omit<Reboot, 'boot' | 'deadline'>;
  /** Whether nothing is under way that a reboot would cut short. */
  isQuiet(): boolean;
  /** Asked again after every wait, up to the last moment. */
  isWanted(): boolean;
  /** Journals whatever must become durable with the reboot's record. The result takes that back. */
  onRecord?(): Cancel;
}

const quietPollMs = 250;

export const timeoutAfter = (ms: number): RebootFailure => ({
  message: `The host did not reboot within ${formatDuration(ms)}.`,
  timedOut: true,
});

export class Shutdown {
  /** From the announcement on. */
  #reboot: Reboot | undefined;
  #isTaken = false;
  #onAnswer: ((agreed: boolean) => void) | undefined;
  #cancelDeadline: Cancel | undefined;
  #last: { run: string | undefined; failure: RebootFailure | undefined } | undefined;
  readonly #stopping = new AbortController();

  constructor(private readonly options: ShutdownOptions) {}

  /** While there is one, nothing may start. */
  get current(): Reboot | undefined {
    return this.#reboot;
  }

  get boot(): string | undefined {
    return this.options.boot;
  }

  get canReboot(): boolean {
    return this.options.power !== undefined && this.options.boot !== undefined;
  }

  /** Takes up the reboot that an earlier process began. */
  load(): void {
    const { journal, clock, boot } = this.options;
    const reboot = journal.table('reboots').get('current');
    if (!reboot) return;
    this.#reboot = reboot;
    if (boot !== undefined && boot !== reboot.boot) this.#end(reboot, undefined);
    else if (reboot.deadline <= clock.now()) this.#timeOut(reboot);
    else this.#awaitDeadline(reboot);
  }

  stop(): void {
    this.#stopping.abort();
    this.#cancelDeadline?.();
    this.#onAnswer?.(false);
  }

  report(): RebootReport | undefined {
    if (!this.#reboot) return undefined;
    const { id, resources, run, deadline } = this.#reboot;
    const offset = this.options.journal.table('numbers').get('clockOffset') ?? 0;
    return { id, resources, run, deadline: Math.round(deadline + offset) };
  }

  /** A server has stored a report with this announcement. */
  answered(id: string, agreed: boolean): void {
    if (this.#reboot?.id === id) this.#onAnswer?.(agreed);
  }

  /** Waits for the run's reboot to fail. Undefined if this process knows of none, or the signal aborts. */
  async failureOf(run: string, signal: AbortSignal): Promise<RebootFailure | undefined> {
    while (this.#reboot?.run === run && !signal.aborted) await sleep(this.options.clock, quietPollMs, signal);
    return this.#last?.run === run ? this.#last.failure : undefined;
  }

  /** False if the reboot was withdrawn, and nothing is left of it. Otherwise its outcome goes to `onEnd`. */
  async attempt(attempt: Attempt): Promise<boolean> {
    const { clock, boot, power } = this.options;
    if (!power || boot === undefined) return false;
    const { signal } = this.#stopping;
    const isWanted = (): boolean => !signal.aborted && attempt.isWanted();
    const isFree = (): boolean => !this.#isTaken && !this.#reboot && attempt.isQuiet();
    while (isWanted() && !(isFree() && !(await power.isBusy()) && isFree())) await sleep(clock, quietPollMs, signal);
    if (!isWanted() || !isFree()) return false;

    const reboot = { ...attempt.reboot, boot, deadline: clock.now() + attempt.reboot.timeoutMs };
    this.#reboot = reboot;
    this.#isTaken = true;
    try {
      const mayGo = async (): Promise<boolean> => !(await power.isBusy()) && isWanted();
      if ((await this.#announce()) && isWanted() && (await this.#goDown(reboot, attempt, power, mayGo))) return true;
    } finally {
      this.#isTaken = false;
    }
    this.#reboot = undefined;
    this.options.onChange();
    return false;
  }

  async #announce(): Promise<boolean> {
    if (!this.options.announces) return true;
    const answer = new Promise<boolean>((resolve) => (this.#onAnswer = resolve));
    const cancel = this.options.clock.after(limits.rebootAnswerMs, () => this.#onAnswer?.(false));
    this.options.onChange();
    return answer.finally(cancel);
  }

  async #goDown(reboot: Reboot, attempt: Attempt, power: Power, mayGo: () => Promise<boolean>): Promise<boolean> {
    const { journal } = this.options;
    journal.table('reboots').set('current', reboot);
    const takeBack = attempt.onRecord?.();
    let refusal: string | undefined;
    try {
      await journal.flush();
      // A hold, a catalog or a shutdown may have come during the flush.
      if (!(await mayGo())) {
        journal.table('reboots').delete('current');
        takeBack?.();
        await journal.tryFlush();
        return false;
      }
      refusal = await power.reboot();
    } catch (error) {
      refusal = messageOf(error);
    }
    if (this.#stopping.signal.aborted) return true;
    if (refusal === undefined) this.#awaitDeadline(reboot);
    else this.#end(reboot, { message: `The host could not be rebooted. ${refusal}`, timedOut: false });
    return true;
  }

  /** The date may have been set back since the deadline was worked out. */
  #awaitDeadline(reboot: Reboot): void {
    const { clock } = this.options;
    const leftMs = Math.min(reboot.deadline - clock.now(), reboot.timeoutMs);
    this.#cancelDeadline = clock.after(leftMs, () => this.#timeOut(reboot));
  }

  #timeOut(reboot: Reboot): void {
    this.#end(reboot, timeoutAfter(reboot.timeoutMs));
  }

  #end(reboot: Reboot, failure: RebootFailure | undefined): void {
    const { journal, onEnd, onChange } = this.options;
    journal.table('reboots').delete('current');
    this.#reboot = undefined;
    this.#last = { run: reboot.run, failure };
    onEnd(reboot, failure);
    onChange();
    void journal.tryFlush();
  }
}
