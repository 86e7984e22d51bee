import { eventTypes } from '../common/event-topics.ts';
import type { Core } from '../core.ts';
import type { NewEvent } from '../store/write.ts';

/** These come for every host at every change. */
const routine = ['host.status', 'resources.changed', 'policy.blocked', 'policy.unblocked'];

/** Counts and logs an event. Only the server that stored it does, so sums over servers are right. */
export function reportEvent({ log, metrics }: Core, { type, host, namespace, message, data }: NewEvent): void {
  metrics.events.inc({ type });
  const level = eventTypes.failure.includes(type) ? 'warn' : routine.includes(type) ? 'debug' : 'info';
  log[level]({ event: type, host, namespace, data }, message);
}
