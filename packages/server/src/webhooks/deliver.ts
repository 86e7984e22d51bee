import type { FleetEvent } from '@trueup/shared/api/activity';
import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { networkCause } from '@trueup/shared/outbound/failures';
import { proxyThatMayAnswer } from '@trueup/shared/outbound/proxy-failures';
import { eventTypes } from '../common/event-topics.ts';
import type { Metrics } from '../common/metrics.ts';
import type { Vault } from '../common/vault.ts';
import { timestamp } from '../model/timestamp.ts';
import type { StoreOf } from '../store/store.ts';
import type { Webhook } from '../store/webhooks.ts';
import { type Message, signedMessage, type Target } from './message.ts';

export interface WebhookDeps {
  store: StoreOf<'webhooks' | 'eventLog'> & { leads(): boolean };
  vault: Vault;
  clock: Clock;
  log: Log;
  metrics: Metrics;
  signal: AbortSignal;
  /** Resolves with the status of the reply. */
  post(message: Message, signal: AbortSignal): Promise<number>;
}

interface Failure {
  error: string;
  /** The receiver works, and objects to this event. */
  isRefusal: boolean;
}

/** A pass ends by storing the webhook's cursor. It is short, so that little is sent again after a crash or after a delete. */
const passMs = 1000;
/** With nothing to send, the cursor is stored only when it is this many events behind. */
const mostPassedOver = 1000;

async function send(
  { vault, clock, signal, post }: WebhookDeps,
  webhook: Webhook,
  event: FleetEvent,
): Promise<Failure | undefined> {
  const target = JSON.parse(vault.open(webhook.sealedTarget)) as Target;
  try {
    const status = await post(signedMessage(target, event, clock.now()), signal);
    if (status >= 200 && status < 300) return undefined;
    const proxy = proxyThatMayAnswer(new URL(target.url));
    return {
      error: `It${proxy ? ` or ${proxy}` : ''} answered ${status}.`,
      isRefusal: [400, 413, 422].includes(status),
    };
  } catch (error) {
    return { error: `It could not be reached: ${networkCause(error)}.`, isRefusal: false };
  }
}

/** The events at the head of the queue that are not worth another try. */
export function givenUp(waiting: FleetEvent[], failure: Failure, failures: number, now: number): FleetEvent[] {
  const firstFresh = waiting.findIndex(({ at }) => now - Date.parse(at) < limits.webhookRetryMs);
  const stale = firstFresh < 0 ? waiting.length : firstFresh;
  return waiting.slice(0, Math.max(stale, Number(failure.isRefusal && failures >= limits.webhookRefusals)));
}

async function sendInOrder(deps: WebhookDeps, webhook: Webhook, events: FleetEvent[]): Promise<void> {
  const { clock, log, metrics, signal } = deps;
  const { entry } = webhook;
  const endAt = clock.elapsed() + passMs;
  for (const [index, event] of events.entries()) {
    const failure = await send(deps, webhook, event);
    if (failure && signal.aborted) return;
    metrics.webhookDeliveries.inc({ outcome: failure ? 'failed' : 'delivered' });
    if (failure) {
      Object.assign(entry, { failures: entry.failures + 1, error: failure.error });
      const dropped = givenUp(events.slice(index), failure, entry.failures, clock.now());
      webhook.after = dropped.at(-1)?.id ?? webhook.after;
      entry.dropped += dropped.length;
      metrics.webhookDeliveries.inc({ outcome: 'dropped' }, dropped.length);
      return log.warn({ webhook: entry.name, dropped: dropped.length }, `A webhook failed. ${failure.error}`);
    }
    webhook.after = event.id;
    Object.assign(entry, { failures: 0, error: undefined, deliveredAt: timestamp(clock.now()) });
    if (clock.elapsed() >= endAt) return;
  }
}

/** Sends one webhook some of its events, each at least once. Undefined if it had none. */
export async function deliver(deps: WebhookDeps, stored: Webhook): Promise<Webhook | undefined> {
  const { store } = deps;
  const webhook = structuredClone(stored);
  const { topics, namespace } = webhook.entry;
  const filter = { namespace, types: topics.flatMap((topic) => eventTypes[topic]) };
  const { events, newest } = await store.eventLog.after(filter, undefined, webhook.after, limits.webhookEventsPerRead);
  if (events.length > 0) await sendInOrder(deps, webhook, events);
  else if (newest - webhook.after < mostPassedOver) return undefined;
  else webhook.after = newest;
  // It may have been deleted and made anew meanwhile, or another server may have taken over.
  await store.write((tx) => tx.webhooks.replace(stored, webhook));
  return webhook;
}
