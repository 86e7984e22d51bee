import { randomBytes } from 'node:crypto';
import type { WebhookEntry, WebhookRequest } from '@trueup/shared/api/operating';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Core } from '../core.ts';
import { lastEventId } from '../store/events.ts';
import { readNamespace } from '../store/namespaces.ts';
import { insertNew, parseRecord } from '../store/rows.ts';
import type { Database } from '../store/tables.ts';
import { secretPrefix, type Target } from './message.ts';

export interface Webhook {
  entry: WebhookEntry;
  sealedTarget: string;
  /** The id of the last event that it is done with. */
  after: number;
}

function originOf(url: string): string {
  if (URL.canParse(url) && ['http:', 'https:'].includes(new URL(url).protocol)) return new URL(url).origin;
  throw new TrueupError('invalid-request', 'A webhook needs an http or https address, like https://example.test/hook.');
}

export async function createWebhook(
  { store, vault }: Core,
  { name, url, topics = ['failure', 'drift', 'rollout'], namespace }: WebhookRequest,
): Promise<WebhookEntry & { secret: string }> {
  const entry: WebhookEntry = { name, origin: originOf(url), topics, namespace, failures: 0, dropped: 0 };
  const secret = `${secretPrefix}${randomBytes(32).toString('base64')}`;
  const sealedTarget = vault.seal(JSON.stringify({ url, secret } satisfies Target));
  await store.write(async (tx) => {
    if (namespace !== undefined) await readNamespace(tx.db, namespace);
    const others = await listWebhooks(tx.db);
    if (others.some((other) => other.name === name)) {
      throw new TrueupError('name-taken', `There is a webhook "${name}" already. Delete it, or choose another name.`);
    }
    if (others.length >= limits.webhooks) {
      throw new TrueupError('too-many-webhooks', `There can be ${limits.webhooks} webhooks at most. Delete one.`);
    }
    const webhook: Webhook = { entry, sealedTarget, after: await lastEventId(tx.db) };
    await insertNew(tx.db, 'webhooks', [{ name, record: JSON.stringify(webhook) }]);
  });
  return { ...entry, secret };
}

export async function listWebhooks(db: Database): Promise<WebhookEntry[]> {
  const rows = await db.selectFrom('webhooks').select('record').orderBy('name').execute();
  return rows.map((row) => parseRecord<Webhook>(row).entry);
}

export async function deleteWebhook({ store }: Core, name: string): Promise<void> {
  const { numDeletedRows } = await store.write((tx) =>
    tx.db.deleteFrom('webhooks').where('name', '=', name).executeTakeFirstOrThrow(),
  );
  if (numDeletedRows === 0n)
    throw new TrueupError('not-found', `There is no webhook "${name}". See "trueup webhook list".`);
}
