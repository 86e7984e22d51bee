// How long a host has been away. Only time in which a server could have taken its connection counts, so the store keeps
// the spans of time in which one was up and had its store.

import { limits } from '@trueup/shared/limits';
import type { HostHead } from './host.ts';

export type Span = [from: number, until: number];

const shortestReturnMs = 8000;
const longestReturnMs = 120_000;

/** How long agents may need to find a server again. The longer it was out, the more rarely they try. */
const returnMs = (outageMs: number): number => Math.min(longestReturnMs, shortestReturnMs + outageMs / 10);

/** Adds the span that is going on. Whatever seems to lie after its start is from before the clock was set back. */
export function withSpan(uptime: Span[], [from, until]: Span): Span[] {
  const earlier = uptime.flatMap(([start, end]): Span[] => (start < from ? [[start, Math.min(end, from)]] : []));
  return [...earlier, [from, until] satisfies Span].slice(-limits.uptimeSpans);
}

export function absenceOf(
  host: Pick<HostHead, 'server' | 'since' | 'enrolledAt' | 'rebooting'>,
  uptime: Span[],
): number {
  if (host.server !== null) return 0;
  // A reboot that it announced is no absence until its deadline.
  const left = Math.max(host.since ?? host.enrolledAt, host.rebooting?.deadline ?? 0);
  let total = 0;
  let lastUp = Number.NEGATIVE_INFINITY;
  for (const [from, until] of uptime) {
    const start = host.enrolledAt < from ? from + returnMs(from - lastUp) : from;
    total += Math.max(0, until - Math.max(start, left));
    lastUp = until;
  }
  return total;
}

/** Whether the host has been offline since the latest outage, and agents are still finding their way back from it. */
export function mayBeReturning({ since, enrolledAt }: Pick<HostHead, 'since' | 'enrolledAt'>, uptime: Span[]): boolean {
  const [from, until] = uptime.at(-1) ?? [0, 0];
  const lastUp = uptime.at(-2)?.[1] ?? Number.NEGATIVE_INFINITY;
  return (since ?? enrolledAt) <= from && until < from + returnMs(from - lastUp);
}
