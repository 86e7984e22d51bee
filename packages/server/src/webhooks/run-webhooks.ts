// A webhook is a cursor into the event log, and an address. The leading server runs one worker for each, which posts
// the events of the webhook's topics in order, each signed (message.ts) and at least once (deliver.ts). After a failure
// the worker backs off and tries the same event again, until the event is too old or the receiver has refused it too
// often. Admins make and delete webhooks in webhooks.ts.

import { backoff, sleep } from '@trueup/shared/clock';
import { deliver, type WebhookDeps } from './deliver.ts';

const pollMs = 500;
const firstRetryMs = 1000;
const longestRetryMs = 300_000;

async function catchUp(deps: WebhookDeps, name: string, signal: AbortSignal): Promise<void> {
  const { store, clock } = deps;
  while (!signal.aborted && store.leads()) {
    const stored = await store.webhooks.find(name);
    const webhook = stored && (await deliver(deps, stored));
    if (!webhook) return;
    const { failures } = webhook.entry;
    if (failures > 0) await sleep(clock, backoff(clock, failures - 1, firstRetryMs, longestRetryMs), signal);
  }
}

/** Each webhook has a worker of its own, so a slow receiver delays no other. Resolves once the server shuts down. */
export async function runWebhooks(deps: WebhookDeps): Promise<void> {
  const { store, clock, log, signal } = deps;
  const workers = new Map<string, { stop: AbortController; ended: Promise<unknown> }>();
  const report = (err: unknown): void => {
    if (!signal.aborted) log.error({ err }, 'Webhooks could not be sent, and will be tried again.');
  };
  const start = (name: string): void => {
    const stop = new AbortController();
    const ended = catchUp(deps, name, stop.signal).catch(report);
    workers.set(name, { stop, ended: ended.finally(() => workers.delete(name)) });
  };
  const startAndStopWorkers = async (): Promise<void> => {
    const names = (await store.webhooks.list()).map(({ name }) => name);
    for (const [name, { stop }] of workers) if (!names.includes(name)) stop.abort();
    for (const name of names) if (!workers.has(name)) start(name);
  };
  while (!signal.aborted) {
    if (store.leads()) await startAndStopWorkers().catch(report);
    await sleep(clock, pollMs, signal);
  }
  for (const { stop } of workers.values()) stop.abort();
  await Promise.all([...workers.values()].map(({ ended }) => ended));
}
