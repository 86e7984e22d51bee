import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type Fleet, startFleet, startServerProcess } from '../support/fleet.ts';
import { operatorOf } from '../support/operator.ts';
import { postgresProgram, startPostgres } from '../support/postgres.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { describeWith } from '../support/requirements.ts';
import { file, siteOf } from '../support/sites.ts';
import { type Build, thisBuild } from '../support/trueup-command.ts';
import { databaseOfTest, describeOnBothDatabases } from '../support/with-postgres.ts';
import { fieldsOf, missingFrom } from './command-tour.fixture.ts';
import { startReleasedFleet } from './released-fleet.fixture.ts';
import { changesTo, checkEverything, lostFields, readsOf, storedFields } from './snapshots.fixture.ts';

/** Restores the fleet's backup with one build, and starts its server where no agent looks for it. */
async function restoreWith(build: Build, fleet: Fleet, name: string) {
  const dataDir = path.join(fleet.folder, name);
  const database = await databaseOfTest(dataDir);
  const flags = ['--data-dir', dataDir, ...(database ? ['--database', database] : [])];
  await fleet.trueupOf(build).text('restore', 'saved.gz', ...flags);
  const server = await startServerProcess(dataDir, [], build);
  const operator = operatorOf({ ...fleet.config, url: server.config.url });
  await expect.poll(() => operator.api.call('GET /summary')).toMatchObject({ connected: 0 });
  return { server, operator };
}

describeWithEachRelease('a backup', (release) => {
  describeOnBothDatabases('is restored', () => {
    test('to all that the release would restore, and its hosts return unchanged', { timeout: 600_000 }, async () => {
      const { fleet, plan } = await startReleasedFleet(release);
      const reads = await readsOf(fleet, plan.id);
      const saved = await storedFields(fleet, reads);
      const unchanged = await changesTo(fleet);
      await fleet.trueup.text('backup', 'saved.gz');
      await fleet.server.stop();

      // A restore itself changes what the API shows: it pauses rollouts, for one. So the release's own is the measure.
      const [released, today] = await Promise.all([
        restoreWith(release, fleet, 'released'),
        restoreWith(thisBuild, fleet, 'today'),
      ]);
      const expected = await storedFields(released.operator, reads);
      // Each restore also adds events and a token of its own.
      for (const name of expected.keys()) if (!saved.has(name)) expected.delete(name);
      expect(lostFields(expected, await storedFields(today.operator, reads))).toEqual([]);

      await Promise.all([released.server.stop(), today.server.stop()]);
      await startServerProcess(today.server.dataDir, ['--listen', new URL(fleet.config.url).host]);
      await expect.poll(async () => Object.values(await fleet.states())).toEqual(fleet.hosts().map(() => 'ahead'));
      await fleet.api.call('POST /namespaces/rolling/rollout/abort');
      await fleet.api.call('POST /resync');
      await expect.poll(fleet.states).toMatchObject({ 'db-1': 'paused', 'web-1': 'failed', 'web-3': 'failed' });
      // The rollout has left web-2 in a command, and a check would wait for that.
      await checkEverything(fleet, ['db-1', 'db-2', 'web-1', 'web-3'].map(fleet.host));
      expect(await changesTo(fleet)).toEqual(unchanged);

      // The master key came along, so the secret opens.
      await fleet.in('shop').apply(siteOf(file('/etc/opened', "{{ secret('key') }}")), '');
      await expect.poll(() => fleet.host('web-1').read('etc/opened')).toBe('second key');
    });
  });
});

describeWithEachRelease("a backup of today's server", (release) => {
  test('can be taken by the released command, which refuses to restore it', async () => {
    const fleet = await startFleet();
    await fleet.trueupOf(release).text('backup', 'saved.gz');

    const refused = await fleet.trueupOf(release).run('restore', 'saved.gz', '--data-dir', 'restored', '--json');

    expect(JSON.parse(refused.stdout)).toMatchObject({ error: { code: 'store-too-new' } });
    await fleet.trueup.text('restore', 'saved.gz', '--data-dir', 'restored');
  });
});

describeWithEachRelease('a SQLite store', (release) => {
  describeWith([postgresProgram], 'moves to PostgreSQL', () => {
    test('with its history, and move-store prints the fields that it did', async () => {
      const postgres = await startPostgres();
      onTestFinished(postgres.remove);
      const moveWith = async (build: Build) => {
        const fleet = await startFleet({ build: release });
        await fleet.apply(siteOf(file('/motd', 'moved')));
        const history = await fleet.history();
        await fleet.server.stop();
        const database = ['--database', await postgres.createDatabase()];
        const printed = await fleet.trueupOf(build).json('move-store', '--data-dir', fleet.server.dataDir, ...database);
        const server = await startServerProcess(fleet.server.dataDir, database, build);
        expect(await operatorOf(server.config).history()).toMatchObject(history);
        return fieldsOf(printed, '');
      };
      expect(missingFrom(await moveWith(thisBuild), await moveWith(release))).toEqual([]);
    });
  });
});
