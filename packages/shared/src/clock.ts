export type Cancel = () => void;

/** Time and randomness. Passed in at the edge, so that a seeded simulation can run the real code. */
export interface Clock {
  /** Wall time in milliseconds. It can jump, so it never decides order. */
  now(): number;
  /** Milliseconds since an arbitrary start. It never goes back. */
  elapsed(): number;
  /** Calls back once. A delay of 0 lets waiting I/O run first. */
  after(ms: number, callback: () => void): Cancel;
  /** A number in [0, 1), for jitter. */
  random(): number;
  /** A unique id. Not for credentials. */
  id(): string;
}

const longestTimerMs = 2 ** 31 - 1;

function after(ms: number, callback: () => void): Cancel {
  if (ms <= 0) {
    const immediate = setImmediate(callback);
    return () => clearImmediate(immediate);
  }
  let cancelRest: Cancel | undefined;
  const timer = setTimeout(
    ms > longestTimerMs ? () => (cancelRest = after(ms - longestTimerMs, callback)) : callback,
    Math.min(ms, longestTimerMs),
  );
  return () => {
    clearTimeout(timer);
    cancelRest?.();
  };
}

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  after,
  random: () => Math.random(),
  id: () => crypto.randomUUID().replaceAll('-', ''),
};

/** Resolves after the delay, or early when the signal aborts. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** The delay before retry number `attempt` (from 0): doubling up to a cap, jittered over its upper half. */
export function backoff(clock: Clock, attempt: number, firstMs: number, longestMs: number): number {
  return Math.min(longestMs, firstMs * 2 ** attempt) * (0.5 + clock.random() / 2);
}
