import type { operatingRoutes } from '@trueup/shared/api/operating';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { writeBackup } from '../backup/backup-file.ts';
import type { Vault } from '../common/vault.ts';
import { timestamp } from '../model/timestamp.ts';
import { prune, type RetentionDeps } from '../retention/prune.ts';
import { storeFormat } from '../store/migrations/migrations.ts';
import type { Store, StoreOf } from '../store/store.ts';
import { createWebhook, deleteWebhook } from '../webhooks/webhooks.ts';
import type { Handlers } from './call.ts';
import { isRevoked } from './request-signal.ts';

type OperatingStore = StoreOf<'webhooks' | 'namespaces' | 'eventLog'> & Pick<Store, 'dump'>;
type OperatingDeps = RetentionDeps & { store: OperatingStore; vault: Vault };

export function operatingHandlers(deps: OperatingDeps): Handlers<keyof typeof operatingRoutes> {
  const { store, clock, vault } = deps;
  let backupsUnderWay = 0;
  return {
    'POST /backups': async ({ reply, precondition, signal }) => {
      precondition(undefined);
      if (backupsUnderWay >= limits.backupsAtOnce)
        throw new TrueupError('rate-limited', 'Other backups are under way. Try again later.');
      backupsUnderWay++;
      const header = { format: storeFormat, createdAt: timestamp(clock.now()), masterKey: vault.exportKey() };
      const backup = writeBackup(header, store.dump()).once('close', () => backupsUnderWay--);
      // A snapshot that stays open keeps the database from reusing space.
      reply.raw.setTimeout(limits.backupSilenceMs, () => reply.raw.destroy());
      signal.addEventListener('abort', () => isRevoked(signal) && reply.raw.destroy());
      return reply.type('application/gzip').send(backup);
    },

    'POST /prune': async ({ precondition }) => {
      precondition(undefined);
      return { pruned: await prune(deps) };
    },

    'POST /webhooks': ({ body, precondition }) => {
      precondition(undefined);
      return createWebhook(store, vault, body);
    },

    'GET /webhooks': async () => ({ webhooks: await store.webhooks.list() }),

    'DELETE /webhooks/:name': async ({ params: { name }, precondition }) => {
      precondition(name);
      await deleteWebhook(store, name);
      return { message: `Webhook ${name} is deleted.` };
    },
  };
}
