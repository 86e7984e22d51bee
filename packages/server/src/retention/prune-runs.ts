import { limits } from '@trueup/shared/limits';
import { hostCount, type RunRecord } from '../model/run.ts';
import type { Sweep } from './sweep.ts';

/**
 * Removes the runs that ended longer ago than `keepMs`, and the oldest of those past the limits on their number, results
 * and output. An open run is never removed, nor the newest for its size.
 */
export async function pruneRuns(sweep: Sweep, keepMs: number): Promise<number> {
  let [runs, results, chars, removed] = [0, 0, 0, 0];
  for await (const page of sweep.pages<RunRecord>((last) => sweep.store.runs.ended(last?.number))) {
    for (const run of page) {
      [runs, results, chars] = [runs + 1, results + hostCount(run), chars + run.chars];
      const isOver = runs > limits.storedRuns || results > limits.storedRunResults || chars > limits.storedRunChars;
      if (!(isOver && runs > 1) && (run.endedAt ?? sweep.now) >= sweep.now - keepMs) continue;
      while (!(await sweep.store.write((tx) => tx.runs.removeSome(run.id)))) await sweep.rest();
      await sweep.rest();
      removed++;
    }
  }
  return removed;
}
