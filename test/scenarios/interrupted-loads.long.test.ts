import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { createWriteStream, existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { moveStore } from '@trueup/server/backup/move-store';
import { restore } from '@trueup/server/backup/restore';
import { DataFolder } from '@trueup/server/common/data-folder';
import { expect, onTestFinished, test, vi } from 'vitest';
import { backUp } from '../support/host-life.ts';
import { queryOnce } from '../support/postgres.ts';
import { enrolScripted } from '../support/scripted-agent.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

async function serverWithHost() {
  const server = await startServerInProcess({ database: undefined });
  await enrolScripted(server, 'web');
  await server.api.call('PUT /namespaces/default/secrets/padding', { value: randomBytes(20_000).toString('hex') });
  return server;
}

const hostsOf = async (server) => (await server.status()).map(({ name }) => name);

/** What a kill just before that step of the data folder leaves behind. */
async function cutShortAt(step: 'markFinished' | 'retireStore', dataDir: string, load: () => Promise<unknown>) {
  const markFile = path.join(dataDir, 'unfinished');
  let mark: Buffer;
  const spy = vi.spyOn(DataFolder.prototype, step).mockImplementation(() => {
    mark = readFileSync(markFile);
    throw new Error('Cut short.');
  });
  await expect(load()).rejects.toThrow('Cut short.');
  spy.mockRestore();
  writeFileSync(markFile, mark);
}

describeOnBothDatabases('a restore that is killed', () => {
  test('keeps a server from starting, until it is run again', async () => {
    const old = await serverWithHost();
    const saved = await backUp(old);
    const [pipe, dataDir] = [path.join(temporaryFolder(), 'pipe'), temporaryFolder()];
    const database = await databaseOfTest(dataDir);
    execFileSync('mkfifo', [pipe]);
    const killed = trueupIn().start(
      'restore',
      pipe,
      '--data-dir',
      dataDir,
      ...(database ? ['--database', database] : []),
    );
    const sender = createWriteStream(pipe).on('error', () => {});
    onTestFinished(() => void sender.destroy());
    sender.write(readFileSync(saved).subarray(0, -1000));
    const hasBegun = async () =>
      database
        ? (await queryOnce(database, 'select from migrations').catch(() => [])).length > 0
        : existsSync(path.join(dataDir, 'restoring.db'));
    await expect.poll(hasBegun).toBe(true);
    killed.child.kill('SIGKILL');
    await killed.ended;

    await expect(startServerInProcess({ dataDir })).rejects.toThrow(/"trueup restore" did not finish.*Run it again/);
    if (database) {
      const elsewhere = startServerInProcess({ dataDir: folderWithKeyOf(old), database });
      await expect(elsewhere).rejects.toThrow(/into this database did not finish/);
    }
    await restore({ file: saved, dataDir, database });

    expect(await hostsOf(await startServerInProcess({ dataDir }))).toEqual(['web']);
  });
});

describeWithPostgres('a load that is killed after its commit', (postgres) => {
  test('is finished by the same restore, and by no other', async () => {
    const old = await serverWithHost();
    const target = { file: await backUp(old), dataDir: temporaryFolder(), database: await postgres().createDatabase() };
    await cutShortAt('markFinished', target.dataDir, () => restore(target));

    await expect(startServerInProcess(target)).rejects.toThrow(/did not finish/);
    await expect(restore({ ...target, file: await backUp(old) })).rejects.toThrow(/already holds a store/);
    expect(await restore(target)).toMatchObject({ hosts: 1 });

    expect(await hostsOf(await startServerInProcess(target))).toEqual(['web']);
  });

  test('is finished by the same move, and until then neither database is served', async () => {
    const { dataDir, stop } = await serverWithHost();
    await stop();
    const database = await postgres().createDatabase();
    await cutShortAt('retireStore', dataDir, () => moveStore(dataDir, database));

    for (const either of [database, undefined]) {
      await expect(startServerInProcess({ dataDir, database: either })).rejects.toThrow(/move-store" did not finish/);
    }
    await moveStore(dataDir, database);

    expect(await hostsOf(await startServerInProcess({ dataDir, database }))).toEqual(['web']);
  });
});
