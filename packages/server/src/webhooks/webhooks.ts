import { randomBytes } from 'node:crypto';
import type { WebhookEntry, WebhookRequest } from '@trueup/shared/api/operating';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Vault } from '../common/vault.ts';
import type { StoreOf } from '../store/store.ts';
import { secretPrefix, type Target } from './message.ts';

function originOf(url: string): string {
  if (URL.canParse(url) && ['http:', 'https:'].includes(new URL(url).protocol)) return new URL(url).origin;
  throw new TrueupError('invalid-request', 'A webhook needs an http or https address, like https://example.test/hook.');
}

export async function createWebhook(
  store: StoreOf<'webhooks' | 'namespaces' | 'eventLog'>,
  vault: Vault,
  { name, url, topics = ['failure', 'drift', 'rollout', 'run'], namespace }: WebhookRequest,
): Promise<WebhookEntry & { secret: string }> {
  const entry: WebhookEntry = { name, origin: originOf(url), topics, namespace, failures: 0, dropped: 0 };
  const secret = `${secretPrefix}${randomBytes(32).toString('base64')}`;
  const sealedTarget = vault.seal(JSON.stringify({ url, secret } satisfies Target));
  await store.write(async (tx) => {
    if (namespace !== undefined) await tx.namespaces.get(namespace);
    const others = await tx.webhooks.list();
    if (others.some((other) => other.name === name)) {
      throw new TrueupError('name-taken', `There is a webhook "${name}" already. Delete it, or choose another name.`);
    }
    if (others.length >= limits.webhooks) {
      throw new TrueupError('too-many-webhooks', `There can be ${limits.webhooks} webhooks at most. Delete one.`);
    }
    await tx.webhooks.add({ entry, sealedTarget, after: await tx.eventLog.lastId() });
  });
  return { ...entry, secret };
}

export async function deleteWebhook(store: StoreOf<'webhooks'>, name: string): Promise<void> {
  if (!(await store.write((tx) => tx.webhooks.remove(name))))
    throw new TrueupError('not-found', `There is no webhook "${name}". See "trueup webhook list".`);
}
