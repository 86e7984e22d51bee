import { systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { sqliteBackend } from '../store/backends/sqlite.ts';
import { Store } from '../store/store.ts';
import { Lease } from './lease.ts';

test('a server that was taken for dead returns with a count that its peers have not seen', async () => {
  const peers = { send() {}, listen() {} };
  const store = await Store.open({ ...sqliteBackend(new Sqlite(':memory:')), peers }, systemClock);
  onTestFinished(() => store.close());
  const url = () => 'https://a.test';
  const lease = await Lease.take({ id: 'a', store, clock: systemClock, log: silentLog, heartbeatMs: 1000, url });
  const lost = new AbortController();
  const kept = lease.keep({ onLost: () => lost.abort(), onRecovered: async () => {} }, lost.signal);
  await expect.poll(async () => (await store.servers.leases())[0].renewals).toBeGreaterThan(0);

  const [last] = await store.write(async (tx) => {
    const leases = await tx.servers.leases();
    await tx.servers.removeLeases(['a']);
    return leases;
  });
  await kept;

  expect((await store.servers.leases())[0].renewals).toBeGreaterThan(last.renewals);
});

test('time in which a write waited for the store counts against no host', async () => {
  let time = 1000;
  const clock = { ...systemClock, now: () => time, elapsed: () => time };
  const store = await Store.open(sqliteBackend(new Sqlite(':memory:')), clock);
  onTestFinished(() => store.close());
  const lease = await Lease.take({ id: 'a', store, clock, log: silentLog, heartbeatMs: 15_000, url: () => '' });
  const before = await lease.watchingSince();

  time = 2000;
  expect(lease.stillWatchingSince(before)).toBe(1000);
  time = 31_000;
  expect(lease.stillWatchingSince(before)).toBe(31_000);
});

test('nor does time in which the commit of a renewal stalled', async () => {
  let time = 1000;
  const after = (_ms: number, callback: () => void) => systemClock.after(0, callback);
  const clock = { ...systemClock, after, now: () => time, elapsed: () => time };
  const backend = sqliteBackend(new Sqlite(':memory:'));
  let onCommit = (): void => {};
  const write: typeof backend.write = (work) => backend.write(work).finally(() => onCommit());
  const store = await Store.open({ ...backend, write, peers: { send() {}, listen() {} } }, clock);
  onTestFinished(() => store.close());
  const lease = await Lease.take({ id: 'a', store, clock, log: silentLog, heartbeatMs: 15_000, url: () => '' });
  const renewed = new AbortController();
  onCommit = () => {
    time = 31_000;
    renewed.abort();
  };

  await lease.keep({ onLost() {}, onRecovered: async () => {} }, renewed.signal);

  expect(await lease.watchingSince()).toBe(31_000);
});
