import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { measureUpload } from '../../bench/streams.ts';
import { queryStore } from '../support/query-store.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { folder } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

describeWithPostgres('on PostgreSQL', async () => {
  await import('./uploads.test.ts');
  await import('./event-streams.test.ts');
});

describeOnBothDatabases('large files', () => {
  test('a file of 400 MB never is in memory', { timeout: 900_000 }, async () => {
    const dir = temporaryFolder();
    const peaks = await measureUpload(dir, 400, await databaseOfTest(dir));
    for (const [step, peakMb] of Object.entries(peaks)) expect(peakMb, step).toBeLessThan(400);
  });

  test('files that share their content, or that an earlier upload left in part, are stored whole', async () => {
    const server = await startServerInProcess();
    const bytes = randomBytes(9_000_000);
    const site = folder({ 'site.yaml': 'policies: {}', 'files/a': bytes, 'files/b': bytes });
    await server.plan(site);
    await queryStore(server, 'delete from blob_chunks where position in (2, 8)');
    await server.plan(site);
    expect(await queryStore(server, 'select position from blob_chunks')).toHaveLength(9 + 1);
  });
});
