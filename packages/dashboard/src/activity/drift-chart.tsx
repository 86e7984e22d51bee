import type { ReplyOf } from '@trueup/shared/api/routes';
import { localTime } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { count, number } from '../wording.ts';

type Buckets = ReplyOf<'GET /drift/history'>['buckets'];

const timeLabels = 4;

/** The top of the chart's axis: the smallest round number that is at least `highest`, and whose half is whole. */
function scaleFor(highest: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * magnitude).find((top) => top >= highest) ?? highest;
}

export function DriftChart({ buckets }: { buckets: Buckets }): VNode {
  const peak = buckets.reduce((best, each) => (each.repairs > best.repairs ? each : best), { from: '', repairs: 0 });
  const top = scaleFor(peak.repairs);
  const total = buckets.reduce((sum, { repairs }) => sum + repairs, 0);
  const minuteOf = (from: string): string => localTime(from).slice(0, 16);
  const spansDays = Date.now() - Date.parse(buckets[0]?.from ?? '') > 2 * 86_400_000;
  const labelled = buckets.filter((_, index) => index % Math.ceil(buckets.length / timeLabels) === 0);
  const peakText = total > 0 ? `, most of all ${number(peak.repairs)} from ${minuteOf(peak.from)}` : '';
  return (
    <div class="chart" role="img" aria-label={`${count(total, 'repair')}${peakText}`}>
      <div class="scale">
        {[top, top / 2, 0].map((level) => (
          <span>{number(level)}</span>
        ))}
      </div>
      <div class="bars">
        {buckets.map(({ from, repairs }) => (
          <div class="bucket" title={`${count(repairs, 'repair')} from ${minuteOf(from)}`}>
            {repairs > 0 && <div class="column" style={{ height: `${(repairs / top) * 100}%` }} />}
          </div>
        ))}
      </div>
      <div class="times">
        {labelled.map(({ from }) => (
          <span>{spansDays ? minuteOf(from).slice(5, 10) : minuteOf(from).slice(11)}</span>
        ))}
      </div>
    </div>
  );
}
