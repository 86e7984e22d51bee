import { type Clock, sleep } from '@trueup/shared/clock';

const shortestRestMs = 400;
const longestRestMs = 10_000;
const restFactor = 4;

/**
 * Runs `work` when asked, one run at a time, and once more if it was asked meanwhile. It rests longer after a slow
 * run, so a storm of events costs the server little however large the fleet is. `work` must not reject.
 */
export function throttled(clock: Clock, work: () => Promise<void>, signal: AbortSignal): () => void {
  let wanted = false;
  let running = false;
  async function run(): Promise<void> {
    running = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      const started = clock.elapsed();
      await work();
      const restMs = (clock.elapsed() - started) * restFactor;
      await sleep(clock, Math.min(longestRestMs, Math.max(shortestRestMs, restMs)), signal);
    }
    running = false;
  }
  return () => {
    wanted = true;
    if (!running) void run();
  };
}
