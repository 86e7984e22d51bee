import { createCompiler } from '@trueup/language/compile/create-compiler';
import { createJoinToken } from '@trueup/server/access/enrolment';
import { markRestored } from '@trueup/server/backup/restore';
import { openControlPlane } from '@trueup/server/control-plane';
import { createNamespace } from '@trueup/server/namespaces/namespace-admin';
import { sqliteBackend } from '@trueup/server/store/backends/sqlite';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import { decodeJoinToken } from '@trueup/shared/protocol/join-token';
import Sqlite from 'better-sqlite3';
import { tuning, vault } from './server.ts';
import { firstWallTime } from './timeline.ts';

const clock = { ...systemClock, now: () => firstWallTime };

export type Role = 'db' | 'web';

export interface FirstStore {
  image: Buffer;
  joinSecrets: Record<Role, string>;
}

/** A migrated store with a CA, a second namespace and join tokens, made once for all seeds. */
export async function makeFirstStore(): Promise<FirstStore> {
  const sqlite = new Sqlite(':memory:');
  sqlite.pragma('page_size = 1024');
  let image = Buffer.of();
  const backend = sqliteBackend(sqlite);
  const plane = await openControlPlane({
    ...{ vault, tuning, log: silentLog, url: () => 'http://server.test' },
    backend: {
      ...backend,
      close() {
        image = sqlite.serialize();
        return backend.close();
      },
    },
    compiler: createCompiler({ saltKey: 'salt' }),
    clock,
  });
  await createNamespace(plane, 'team', [{ name: '*' }]);
  const secretFor = async (role: Role) =>
    decodeJoinToken((await createJoinToken(plane, { labels: { role }, ttl: '240h' })).token).secret;
  const joinSecrets = { db: await secretFor('db'), web: await secretFor('web') };
  await plane.close();
  return { image, joinSecrets };
}

/** What `trueup restore` makes of a backup, once its rows are loaded. */
export async function restored(backup: Buffer): Promise<Buffer> {
  const sqlite = new Sqlite(backup);
  const store = await Store.open(sqliteBackend(sqlite), clock);
  await store.write(markRestored);
  const image = sqlite.serialize();
  await store.close();
  return image;
}
