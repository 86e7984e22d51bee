import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { restore } from '@trueup/server/backup/restore';
import { storeFormat } from '@trueup/server/store/migrations/migrations';
import Sqlite from 'better-sqlite3';
import { describe, expect, test } from 'vitest';
import { queryStore } from '../support/query-store.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest, describeOnBothDatabases } from '../support/with-postgres.ts';

const formats = Array.from({ length: storeFormat }, (_, index) => index + 1);
const fixture = (format: number, name: string) =>
  path.join(import.meta.dirname, `../fixtures/stores/format-${format}`, name);
const expectedOf = (format: number) => JSON.parse(readFileSync(fixture(format, 'expected.json'), 'utf8'));

function folderOf(format: number): string {
  const dataDir = temporaryFolder();
  const database = new Sqlite(path.join(dataDir, 'trueup.db'));
  database.exec(`begin; ${gunzipSync(readFileSync(fixture(format, 'store.sql.gz')))} commit`).close();
  writeFileSync(path.join(dataDir, 'master.key'), expectedOf(format).masterKey);
  return dataDir;
}

/** Only the stored site, file and secret together can give a new host these. */
async function expectToCompile(server) {
  const host = await joinScripted(server, 'web-2');
  await server.api.call('POST /resync');
  await expect.poll(() => host.catalog).toBeDefined();
  host.link.send({ type: 'fetch', digests: host.catalog.policies.map(({ digest }) => digest) });
  expect((await host.link.next('policies')).bodies.join()).toContain('of-the-fixture');
}

describe('a SQLite store', () => {
  test.each(formats)('of format %i opens whole', async (format) => {
    const server = await startServerInProcess({ dataDir: folderOf(format) });

    const schema = 'select name, sql from sqlite_schema order by name';
    const fresh = await queryStore(await startServerInProcess(), schema);
    expect(await queryStore(server, schema), 'Add a migration, or run "npm run store-fixture".').toEqual(fresh);
    for (const [question, answer] of Object.entries(expectedOf(format).answers)) {
      expect(await server.api.call(`GET ${question}`)).toMatchObject(answer);
    }
    await expectToCompile(server);
  });

  test('of a newer format is refused byte for byte, also with a log that a crash left', async () => {
    const live = folderOf(storeFormat);
    const database = new Sqlite(path.join(live, 'trueup.db'));
    database.exec(`pragma journal_mode = wal; insert into migrations values (${storeFormat + 1})`);
    const crashed = temporaryFolder();
    cpSync(live, crashed, { recursive: true });
    database.close();

    for (const [dataDir, files] of [
      [live, ['trueup.db', 'master.key']],
      [crashed, ['trueup.db', 'trueup.db-wal', 'master.key']],
    ] as const) {
      const bytes = () => files.map((name) => readFileSync(path.join(dataDir, name)).toString('base64'));
      const before = bytes();
      await expect(startServerInProcess({ dataDir })).rejects.toThrow(/Run a newer release/);
      expect(bytes()).toEqual(before);
    }
  });

  test('that is some other file is refused', async () => {
    const dataDir = temporaryFolder();
    writeFileSync(path.join(dataDir, 'trueup.db'), 'text '.repeat(1000));
    await expect(startServerInProcess({ dataDir })).rejects.toThrow(/is damaged, or is not a store/);
  });
});

describeOnBothDatabases('formats', () => {
  test.each(formats)('a backup of format %i restores', async (format) => {
    const dataDir = temporaryFolder();
    await restore({ file: fixture(format, 'backup.gz'), dataDir, database: await databaseOfTest(dataDir) });
    const server = await startServerInProcess({ dataDir });

    expect(await server.api.call('GET /operations')).toMatchObject(expectedOf(format).answers['/operations']);
    await expectToCompile(server);
  });

  test('a newer store or backup is refused, and nothing is written', async () => {
    const server = await startServerInProcess();
    await server.stop();
    await queryStore(server, `insert into migrations values (${storeFormat + 1})`);
    const settings = await queryStore(server, 'select * from settings order by name');
    await expect(server.start()).rejects.toThrow(/Run a newer release/);
    expect(await queryStore(server, 'select * from settings order by name')).toEqual(settings);

    const [file, dataDir] = [path.join(temporaryFolder(), 'newer.gz'), temporaryFolder()];
    const text = gunzipSync(readFileSync(fixture(storeFormat, 'backup.gz'))).toString();
    writeFileSync(file, gzipSync(text.replace(/"format":\d+/, `"format":${storeFormat + 1}`)));
    await expect(restore({ file, dataDir })).rejects.toThrow(/Run a newer release/);
    expect(readdirSync(dataDir)).toEqual([]);
  });
});
