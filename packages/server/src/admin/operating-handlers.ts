import type { operatingRoutes } from '@trueup/shared/api/operating';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { writeBackup } from '../backup/backup-file.ts';
import type { Core } from '../core.ts';
import { timestamp } from '../model/host-view.ts';
import { prune } from '../retention/prune.ts';
import { storeFormat } from '../store/migrations.ts';
import { createWebhook, deleteWebhook } from '../webhooks/webhooks.ts';
import type { Handlers } from './call.ts';
import { isRevoked } from './request-signal.ts';

const backupsUnderWay = new WeakMap<Core, number>();

function countBackup(core: Core, change: number): void {
  const count = (backupsUnderWay.get(core) ?? 0) + change;
  if (count > limits.backupsAtOnce)
    throw new TrueupError('rate-limited', 'Other backups are under way. Try again later.');
  backupsUnderWay.set(core, count);
}

export const operatingHandlers: Handlers<keyof typeof operatingRoutes> = {
  'POST /backups': async ({ core, reply, precondition, signal }) => {
    precondition(undefined);
    countBackup(core, 1);
    const header = { format: storeFormat, createdAt: timestamp(core.clock.now()), masterKey: core.vault.exportKey() };
    const backup = writeBackup(header, core.store.dump()).once('close', () => countBackup(core, -1));
    // A snapshot that stays open keeps the database from reusing space.
    reply.raw.setTimeout(limits.backupSilenceMs, () => reply.raw.destroy());
    signal.addEventListener('abort', () => isRevoked(signal) && reply.raw.destroy());
    return reply.type('application/gzip').send(backup);
  },

  'POST /prune': async ({ core, precondition }) => {
    precondition(undefined);
    return { pruned: await prune(core) };
  },

  'POST /webhooks': ({ core, body, precondition }) => {
    precondition(undefined);
    return createWebhook(core.store, core.vault, body);
  },

  'GET /webhooks': async ({ core }) => ({ webhooks: await core.store.webhooks.list() }),

  'DELETE /webhooks/:name': async ({ core, params: { name }, precondition }) => {
    precondition(name);
    await deleteWebhook(core.store, name);
    return { message: `Webhook ${name} is deleted.` };
  },
};
