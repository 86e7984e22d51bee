import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from './errors.ts';
import { limits } from './limits.ts';
import type { Log } from './log.ts';

export interface LogFault {
  cause: string;
  advice: string;
  /** In milliseconds since 1970. */
  since: number;
}

/** What a program knows of its own log. */
export interface LogState {
  readonly fault: LogFault | undefined;
  readonly droppedLines: number;
}

/** A pipe takes only 64 KB at a time, so a reader that is taking them is offered more at once. */
const retryMs = { reading: 1, slowReader: 50, fault: 500 };

const explanations: Record<string, [cause: string, advice: string]> = {
  ENOSPC: ['its disk is full', 'Free some space there.'],
  EDQUOT: ['its quota is used up', 'Free some space there, or raise the quota.'],
  EFBIG: ['it has reached the largest size that a file may have', 'Truncate it, or raise the limit (ulimit -f).'],
  EPIPE: ['the program that read it has gone', 'Restart both.'],
  EAGAIN: ['the program that should read it does not', 'Check that program, such as journald.'],
};

/**
 * A destination for pino that never waits and never throws. Lines that can't be written are kept, up to a limit, and
 * tried again. Pino's own destination retries in a loop that nothing interrupts, or keeps lines without end.
 */
export class LogOutput implements LogState {
  droppedLines = 0;
  /** Told when a fault begins or ends. */
  onFault: (fault: LogFault | undefined) => void = () => {};
  #onGap: (lines: number) => void = () => {};
  #toldCause: string | undefined;
  #backlog: Buffer[] = [];
  #backlogBytes = 0;
  #reportedLines = 0;
  #failure: { code: string; since: number } | undefined;
  #retry: NodeJS.Timeout | undefined;

  /** Node makes a pipe or a socket non-blocking when `process.stdout` is first used. */
  constructor(private readonly descriptor: number = process.stdout.fd) {}

  get fault(): LogFault | undefined {
    if (!this.#failure) return undefined;
    const { code, since } = this.#failure;
    const isOnlySlow = Date.now() - since < limits.logUnreadMs && this.droppedLines === this.#reportedLines;
    if (code === 'EAGAIN' && isOnlySlow) return undefined;
    const [cause, advice] = explanations[code] ?? [`writing fails with ${code}`, 'Check where stdout leads.'];
    return { cause: `The log can't be written: ${cause}.`, advice, since };
  }

  write(line: string): void {
    // A burst can fill the backlog before the next try is due.
    if (this.#backlogBytes >= limits.logBacklogBytes) this.#flush();
    if (this.#backlogBytes >= limits.logBacklogBytes) {
      this.droppedLines++;
      return;
    }
    const bytes = Buffer.from(line);
    this.#backlog.push(bytes);
    this.#backlogBytes += bytes.length;
    if (!this.#retry) this.#flush();
  }

  /** Has the log say how many lines it lacks, once it can be written again. */
  reportGapsTo(log: Log): void {
    this.#onGap = (lines) => log.warn({ lines }, 'Lines were dropped while the log could not be written.');
  }

  /** Gives a slow reader a moment to take the last lines, before the program ends. */
  async drain(): Promise<void> {
    for (let left = limits.logDrainMs; left > 0 && this.#backlogBytes > 0 && !this.fault; left -= retryMs.slowReader) {
      await sleep(retryMs.slowReader);
    }
  }

  #flush(): void {
    const waitingBytes = this.#backlogBytes;
    let whole = 0;
    try {
      for (let bytes = this.#backlog[0]; bytes; bytes = this.#backlog[whole]) {
        const written = writeSync(this.descriptor, bytes);
        this.#failure = undefined;
        this.#backlogBytes -= written;
        if (written === bytes.length) whole++;
        else this.#backlog[whole] = bytes.subarray(written);
      }
    } catch (error) {
      this.#failure = { code: codeOf(error) ?? 'an unknown error', since: this.#failure?.since ?? Date.now() };
      const isReading = this.#backlogBytes < waitingBytes;
      this.#retry ??= setTimeout(
        () => {
          this.#retry = undefined;
          this.#flush();
        },
        retryMs[isReading ? 'reading' : this.fault ? 'fault' : 'slowReader'],
      ).unref();
    }
    if (whole > 0) this.#backlog = this.#backlog.slice(whole);
    const { fault } = this;
    if (fault?.cause !== this.#toldCause) queueMicrotask(() => this.onFault(fault));
    this.#toldCause = fault?.cause;
    const gap = this.droppedLines - this.#reportedLines;
    if (gap === 0 || this.#failure) return;
    this.#reportedLines = this.droppedLines;
    this.#onGap(gap);
  }
}
