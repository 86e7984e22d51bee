const signals = ['SIGINT', 'SIGTERM'] as const;

/** Aborts on Ctrl-C or SIGTERM, with the signal's name as its reason. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  // It goes on listening: under npm, one Ctrl-C arrives twice, and the second must not cut the shutdown short.
  for (const name of signals) process.on(name, () => stop.abort(name));
  return stop.signal;
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}

/** Lets work tidy up after Ctrl-C or SIGTERM, and then ends the process by that signal. */
export async function deferringSignals<Result>(work: (stop: AbortSignal) => Promise<Result>): Promise<Result> {
  const stop = new AbortController();
  const onSignal = (name: NodeJS.Signals): void => stop.abort(name);
  for (const name of signals) process.on(name, onSignal);
  try {
    return await work(stop.signal);
  } finally {
    for (const name of signals) process.off(name, onSignal);
    if (stop.signal.aborted) process.kill(process.pid, stop.signal.reason);
  }
}
