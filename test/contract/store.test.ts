import path from 'node:path';
import { blobInMemory, storeBlobs } from '@trueup/server/changes/site-blobs';
import { openBackend } from '@trueup/server/store/backends/open-backend';
import { advanceCounter, readCounter, setCounter } from '@trueup/server/store/counters';
import { insertNew, upsert } from '@trueup/server/store/rows';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

async function openStore(folder = temporaryFolder()) {
  const backend = await openBackend(path.join(folder, 'db'), await databaseOfTest(folder), systemClock);
  const store = await Store.open(backend, systemClock);
  let closed: Promise<void> | undefined;
  const close = () => (closed ??= store.close());
  onTestFinished(close);
  return { store, db: backend.db, close, folder };
}

const count = (store: Store) => store.write((tx) => advanceCounter(tx, 'ticket'));

describeOnBothDatabases('the store', () => {
  test('writes never overlap, and outlast the connection', async () => {
    const { store, close, folder } = await openStore();
    const tickets = await Promise.all(Array.from({ length: 30 }, () => count(store)));
    await close();

    expect(new Set(tickets).size).toBe(30);
    expect(await readCounter((await openStore(folder)).db, 'ticket')).toBe(30);
  });

  test("a rollout's hosts keep their stored form, and only a transaction can write them", async () => {
    const { store, db } = await openStore();
    const changes = [{ policy: 'web', kind: 'update', state: 'taken' }];
    const host = { name: 'a', rank: 0, step: 1, status: 'moving', changes, priorFailures: ['digest'] };
    await store.write((tx) => tx.rollouts.saveParticipants(7, [host]));

    const { detail } = await db.selectFrom('rollout_hosts').select('detail').executeTakeFirstOrThrow();
    expect(JSON.parse(detail)).toEqual({ changes, excused: ['digest'] });
    expect(await store.rollouts.participants(7)).toEqual([host]);
    expect(store.rollouts).not.toHaveProperty('saveParticipants');
  });

  test("a rollout's hosts are read as release 0.1.0 stored them", async () => {
    const { store, db } = await openStore();
    const detail = JSON.stringify({ policies: ['web'], excused: ['digest'] });
    await db
      .insertInto('rollout_hosts')
      .values({ rollout: 7, host: 'a', rank: 0, step: 1, status: 'moving', detail })
      .execute();

    const changes = [{ policy: 'web', kind: 'update', state: 'taken', canary: true }];
    expect(await store.rollouts.participants(7)).toMatchObject([{ changes, priorFailures: ['digest'] }]);
  });

  test('a write that fails leaves no row, no event and no hint', async () => {
    const { store, db } = await openStore();
    const hints = [];
    store.onHint(({ type }) => type === 'connections' && hints.push(type));

    const written = store.write(async (tx) => {
      await advanceCounter(tx, 'ticket');
      tx.events.push({ type: 'test', message: '' });
      tx.hint({ type: 'connections', hosts: [] });
      await tx.db.insertInto('counters').values({ name: 'ticket', value: 2 }).execute();
    });

    await expect(written).rejects.toThrow(/unique/i);
    expect([await db.selectFrom('events').selectAll().execute(), hints]).toEqual([[], []]);
    expect(await count(store)).toBe(1);
  });

  test('numbers, bytes and text come back as they went in, and keys sort by their bytes', async () => {
    const { store, db } = await openStore();
    const names = ['B', 'a', 'a-2', 'a.1', 'a_0', 'é'];
    const bytes = Buffer.from(Array.from({ length: 1024 * 1024 + 3 }, (_, index) => index % 256));
    await store.write(async (tx) => {
      await setCounter(tx, 'fleet', Number.MAX_SAFE_INTEGER);
      await insertNew(
        tx.db,
        'namespaces',
        names.toReversed().map((name) => ({ name, record: 'old' })),
      );
      await upsert(tx.db, 'namespaces', ['name'], [{ name: 'a', record: `'"\\ 🙂 $1 ?` }]);
      await insertNew(tx.db, 'namespaces', [
        { name: 'B', record: 'ignored' },
        { name: '🙂', record: 'a\0b' },
      ]);
    });
    await storeBlobs(store, [blobInMemory('full', bytes), blobInMemory('empty', Buffer.alloc(0))]);

    const rows = await db.selectFrom('namespaces').selectAll().orderBy('name').execute();
    expect(rows.map(({ name }) => name)).toEqual([...names, '🙂']);
    expect(rows.slice(0, 2).map(({ record }) => record)).toEqual(['old', `'"\\ 🙂 $1 ?`]);
    expect(await readCounter(db, 'fleet')).toBe(Number.MAX_SAFE_INTEGER);
    const blobs = await store.blobs.get(['full', 'empty']);
    expect([blobs.get('full').equals(bytes), blobs.get('empty').length]).toEqual([true, 0]);
  });

  test('a dump shows one moment, and holds up no write', async () => {
    const { store } = await openStore();
    await count(store);
    const dump = store.dump();
    expect((await dump.next()).value).toMatchObject({ table: 'migrations' });

    await count(store);

    const counters = [];
    for await (const { table, rows } of dump) if (table === 'counters') counters.push(...rows);
    expect(counters).toEqual([{ name: 'ticket', value: 1 }]);
  });
});

describeWithPostgres('two servers on one store', (postgres) => {
  test('their writes never overlap', async () => {
    const first = await openStore();
    const stores = [first.store, (await openStore(first.folder)).store];

    const tickets = await Promise.all(Array.from({ length: 60 }, (_, index) => count(stores[index % 2])));

    expect(new Set(tickets).size).toBe(60);
  });

  test('one leads and hints of any size arrive, also after a restart; the other leads once the first is gone', async () => {
    const first = await openStore();
    const both = [first, await openStore(first.folder)];
    const hosts = Array.from({ length: 3000 }, (_, index) => `host-${index}`);
    const heard = new Set();
    both[1].store.onHint((hint) => hint.type === 'connections' && hint.hosts.map((host) => heard.add(host)));
    await postgres().stop('crash');
    await expect(count(first.store)).rejects.toMatchObject({ code: 'unavailable' });
    await postgres().start();

    await expect
      .poll(async () => {
        await first.store.write(async (tx) => tx.hint({ type: 'connections', hosts }));
        return heard.size;
      })
      .toBe(3000);
    await expect.poll(() => both.filter(({ store }) => store.leads()).length).toBe(1);
    const [leader, other] = first.store.leads() ? both : both.toReversed();
    await leader.close();
    await expect.poll(() => other.store.leads()).toBe(true);
  });
});
