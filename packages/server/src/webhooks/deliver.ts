import type { FleetEvent } from '@trueup/shared/api/activity';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Core } from '../core.ts';
import { timestamp } from '../model/host-view.ts';
import { matching } from '../scope.ts';
import { eventOf, lastEventId } from '../store/events.ts';
import { parseRecord } from '../store/rows.ts';
import type { Tables } from '../store/tables.ts';
import { eventTypes, type Message, signedMessage, type Target } from './message.ts';
import type { Webhook } from './webhooks.ts';

export type Post = (message: Message, signal: AbortSignal) => Promise<number>;

interface Failure {
  error: string;
  /** The receiver works, and objects to this event. */
  isRefusal: boolean;
}

/** A pass ends by storing its place. It is short, so that little is sent again after a crash or after a delete. */
const passMs = 1000;
/** With nothing to send, the place is stored only when it is this many events behind. */
const mostPassedOver = 1000;

async function send(core: Core, post: Post, webhook: Webhook, event: FleetEvent): Promise<Failure | undefined> {
  const target = JSON.parse(core.vault.open(webhook.sealedTarget)) as Target;
  try {
    const status = await post(signedMessage(target, event, core.clock.now()), core.signal);
    if (status >= 200 && status < 300) return undefined;
    return { error: `It answered ${status}.`, isRefusal: [400, 413, 422].includes(status) };
  } catch (error) {
    return { error: `It could not be reached (${codeOf(error) ?? messageOf(error)}).`, isRefusal: false };
  }
}

/** The events at the head of the line that are not worth another try. */
export function givenUp(waiting: FleetEvent[], failure: Failure, failures: number, now: number): FleetEvent[] {
  const firstFresh = waiting.findIndex(({ at }) => now - Date.parse(at) < limits.webhookRetryMs);
  const stale = firstFresh < 0 ? waiting.length : firstFresh;
  return waiting.slice(0, Math.max(stale, Number(failure.isRefusal && failures >= limits.webhookRefusals)));
}

async function sendInOrder(core: Core, post: Post, webhook: Webhook, events: FleetEvent[]): Promise<void> {
  const { clock, log, metrics, signal } = core;
  const { entry } = webhook;
  const endAt = clock.elapsed() + passMs;
  for (const [index, event] of events.entries()) {
    const failure = await send(core, post, webhook, event);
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
export async function deliver(core: Core, post: Post, row: Tables['webhooks']): Promise<Webhook | undefined> {
  const { store } = core;
  const webhook = parseRecord<Webhook>(row);
  const { topics, namespace } = webhook.entry;
  const newest = await lastEventId(store.db);
  const rows = await store.db
    .selectFrom('events')
    .selectAll()
    .where((eb) => eb.between('id', webhook.after + 1, newest))
    .where(
      'type',
      'in',
      topics.flatMap((topic) => eventTypes[topic]),
    )
    .where(matching({ namespace }))
    .orderBy('id')
    .limit(limits.webhookEventsPerRead)
    .execute();
  if (rows.length > 0) await sendInOrder(core, post, webhook, rows.map(eventOf));
  else if (newest - webhook.after < mostPassedOver) return undefined;
  else webhook.after = newest;
  // It may have been deleted and made anew meanwhile, or another server may have taken over.
  await store.write((tx) =>
    tx.db
      .updateTable('webhooks')
      .set({ record: JSON.stringify(webhook) })
      .where((eb) => eb.and(row))
      .execute(),
  );
  return webhook;
}
