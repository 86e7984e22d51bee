import { isUnfinished, runStatuses } from '@trueup/shared/api/run-results';
import { statusWords } from '@trueup/shared/api/run-wording';
import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import type { VNode } from 'preact';
import { lookOf, Mark } from '../components/status.tsx';
import { number } from '../wording.ts';

export const statusesIn = ({ counts }: RunSummary): RunStatus[] => runStatuses.filter((status) => counts[status]);

export function RunCounts({ run }: { run: RunSummary }): VNode {
  return (
    <div class="names">
      {statusesIn(run).map((status) => (
        <span class="status">
          <Mark of={status} />
          {number(run.counts[status] ?? 0)} {statusWords(status)}
        </span>
      ))}
    </div>
  );
}

/** It only repeats the counts beside it. The hosts that have ended come first, so that it fills from the left. */
export function RunBar({ run }: { run: RunSummary }): VNode {
  const inOrder = statusesIn(run).toSorted((a, b) => Number(isUnfinished(a)) - Number(isUnfinished(b)));
  return (
    <div class="run-bar" aria-hidden="true">
      {inOrder.map((status) => (
        <span data-look={lookOf(status)} class={status} style={{ flexGrow: run.counts[status] }} />
      ))}
    </div>
  );
}
