import { localTime } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { Observable, useObserved } from '../observable.ts';
import { roughly } from '../wording.ts';

const tickMs = 5000;
const tick = new Observable(0);
setInterval(() => tick.set(tick.value + 1), tickMs);

/** How long ago, kept current. The exact time is its tooltip. */
export function Ago({ at }: { at: string }): VNode {
  useObserved(tick);
  return (
    <time dateTime={at} title={localTime(at)}>
      {roughly(at, Date.now())}
    </time>
  );
}

/** For logs, which are compared with other logs. It is in the reader's time zone, and its tooltip in UTC. */
export function ExactTime({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={at}>
      {localTime(at)}
    </time>
  );
}
