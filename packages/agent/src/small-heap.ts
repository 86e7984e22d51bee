// An agent idles on every machine for months, so it trades some speed for memory. docs/benchmarks.md has the figures.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Cancel, Clock } from '@trueup/shared/clock';

/** V8 reads these as it goes, so they need not be on the command line of every way to start an agent. */
const flags = ['--optimize-for-size', '--semi-space-growth-factor=1', '--no-opt', '--expose-gc'];
const lookEveryMs = 20_000;
const toleratedGrowth = 1.25;

const heapBytes = (): number => getHeapStatistics().total_physical_size;

/** V8 collects when a program allocates, so without this an idle agent would keep the garbage of its last big run. */
export function keepHeapSmall(clock: Clock): Cancel {
  for (const flag of flags) setFlagsFromString(flag);
  const collect: () => void = runInNewContext('gc');
  let collectedBytes = 0;
  const look = (): void => {
    if (heapBytes() > collectedBytes * toleratedGrowth) {
      collect();
      collectedBytes = heapBytes();
    }
    cancel = clock.after(lookEveryMs, look);
  };
  let cancel = clock.after(lookEveryMs, look);
  return () => cancel();
}
