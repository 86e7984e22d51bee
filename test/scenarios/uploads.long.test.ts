import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { measureUpload } from '../../bench/streams.ts';
import { queryStore } from '../support/query-store.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { folder } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { withLimits } from '../support/with-limits.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

describeWithPostgres('on PostgreSQL', async () => {
  await import('./uploads.test.ts');
  await import('./event-streams.test.ts');
});

test('a download that is never read is closed, and its turn goes to another host', async () => {
  withLimits({ downloadPieces: 1 });
  const server = await startServerInProcess();
  const [stalled, other] = await joinManyScripted(server, ['web-1', 'web-2']);
  // More than the kernel's buffers take.
  const bytes = Buffer.alloc(16 * 2 ** 20, 'x');
  const yaml = 'policies: { app: { target: all, resources: [{ type: file, name: /big, source: big }] } }';
  await server.apply(folder({ 'site.yaml': yaml, 'files/big': bytes }));
  const download = async ({ link }) => {
    const headers = { authorization: `Bearer ${link.greeting.downloadToken}` };
    const { url, ca } = server.config;
    return (await once(get(`${url}/agent/v1/blobs/${sha256(bytes)}`, { ca, headers }), 'response'))[0];
  };

  withLimits({ stalledClientMs: 500 });
  const unread = await download(stalled);
  withLimits({ stalledClientMs: 60_000 });

  expect((await buffer(await download(other))).equals(bytes)).toBe(true);
  await expect(buffer(unread)).rejects.toMatchObject({ code: 'ECONNRESET' });
});

describeOnBothDatabases('large files', () => {
  test('a file of 300 MB never is in memory', { timeout: 900_000 }, async () => {
    const dir = temporaryFolder();
    const peaks = await measureUpload(dir, 300, await databaseOfTest(dir));
    for (const [step, peakMb] of Object.entries(peaks)) expect(peakMb, step).toBeLessThan(300);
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
