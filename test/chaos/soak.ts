// `npm run soak`: constant change for SOAK (30m), with retention set short. The last third must be no larger than the second.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { parseDuration } from '@trueup/shared/duration';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { numbered } from '../support/scripted-agent.ts';
import { file, siteOf } from '../support/sites.ts';

const lengthMs = parseDuration(process.env.SOAK ?? '30m');
const documentedBytesPerCatalog = 106;
const retention = [
  ...['events', 'operations', 'audit', 'plans'].flatMap((kind) => [`--keep-${kind}`, '1s']),
  '--keep-history',
  '5',
];

// A site's files and policies are kept for a day, which no soak outlasts. So the change goes round a few sites.
const siteFor = (round: number) =>
  siteOf(
    ...numbered('file', 20).map((name) =>
      file(`/etc/app/${name}`, `{{ host.name }} ${round % 7}\n`, { notify: 'exec:restart' }),
    ),
    { type: 'exec', name: 'restart', command: 'true', on_notify: true },
  );

function usageOf(name: string, pid: number) {
  const kilobytes = Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return {
    [`${name} MB`]: Math.round(kilobytes / 1024),
    [`${name} descriptors`]: readdirSync(`/proc/${pid}/fd`).length,
  };
}

function storeUsage(dataDir: string) {
  const store = new Sqlite(`${dataDir}/trueup.db`, { readonly: true });
  const [bytes, catalogs] = store
    .prepare('select (select sum(pgsize - unused) from dbstat), (select count(*) from issued)')
    .raw()
    .get();
  store.close();
  return { bytes, catalogs };
}

const bytesIn = (folder: string) =>
  readdirSync(folder).reduce(
    (sum, name) => sum + (statSync(`${folder}/${name}`, { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

test(
  'memory, descriptors and the journal stay flat, and the store grows only by its issued catalogs',
  async () => {
    const fleet = await startFleet({ hosts: numbered('web', 3), serverFlags: retention });
    const [host] = fleet.hosts();
    const thirds = [];
    let round = 0;
    for (let third = 0; third < 3; third++) {
      const peak = {};
      for (const end = Date.now() + lengthMs / 3; Date.now() < end; round++) {
        await fleet.apply(siteFor(round));
        host.write(`/etc/app/${numbered('file', 20)[round % 20]}`, 'by hand');
        if (round % 20 === 0) await fleet.api.call('POST /prune');
        await delay(1000);
        const journal = { 'journal kB': Math.round(bytesIn(`${host.stateDir}/journal`) / 1024) };
        const sample = { ...usageOf('server', fleet.server.pid()), ...usageOf('agent', host.pid()), ...journal };
        for (const [name, value] of Object.entries(sample)) peak[name] = Math.max(peak[name] ?? 0, value);
      }
      await delay(2000);
      await fleet.api.call('POST /prune');
      thirds.push({ round, peak, store: storeUsage(fleet.server.dataDir) });
    }
    console.table(thirds.map(({ round, peak, store }) => ({ applies: round, ...peak, ...store })));

    const [, second, last] = thirds;
    for (const [name, value] of Object.entries(last.peak))
      expect(value, name).toBeLessThanOrEqual(second.peak[name] * 1.1 + 5);
    const pageBytes = 4096;
    const allowed = (last.store.catalogs - second.store.catalogs) * documentedBytesPerCatalog + pageBytes;
    expect(last.store.bytes - second.store.bytes).toBeLessThanOrEqual(allowed);
  },
  lengthMs + 300_000,
);
