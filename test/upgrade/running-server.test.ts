import { openPostgres } from '@trueup/server/store/backends/postgres';
import { Store } from '@trueup/server/store/store';
import { systemClock } from '@trueup/shared/clock';
import { silentLog } from '@trueup/shared/log';
import { expect, test } from 'vitest';
import { startFleet, startServerProcess } from '../support/fleet.ts';
import { operatorOf } from '../support/operator.ts';
import { queryOnce } from '../support/postgres.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { file, siteOf } from '../support/sites.ts';
import { thisBuild } from '../support/trueup-command.ts';
import { databaseOfTest, describeOnBothDatabases, describeWithPostgres } from '../support/with-postgres.ts';

describeWithEachRelease('a released server', (release) => {
  describeOnBothDatabases('after an upgrade', () => {
    test('refuses the store, and says why', async () => {
      const { server, trueup } = await startFleet({ build: release });
      await server.stop();
      const database = await databaseOfTest(server.dataDir);
      await (await startServerProcess(server.dataDir)).stop();

      const flags = [
        '--data-dir',
        server.dataDir,
        '--listen',
        '127.0.0.1:0',
        ...(database ? ['--database', database] : []),
      ];
      const { code, stderr } = await trueup.run('server', ...flags);
      expect(code).toBe(1);
      expect(stderr).toMatch(/The store has format \d+, and this release reads up to \d+\. Run a newer release\./);
    });
  });

  describeWithPostgres('that still runs', () => {
    test('keeps the migration from starting right after its leader has stopped', async () => {
      const { server: leader, metric } = await startFleet({ build: release });
      await expect.poll(() => metric('trueup_leader')).toBe(1);
      const database = await databaseOfTest(leader.dataDir);
      await startServerProcess(folderWithKeyOf(leader), ['--database', database], release);
      const backend = await openPostgres(database, systemClock, silentLog);

      await leader.stop();

      const opening = Store.open(backend, systemClock).then((store) => store.close());
      await expect(opening).rejects.toThrow('a server of an earlier release is using it');
      expect(await queryOnce(database, 'select number from migrations')).toEqual([{ number: 1 }]);
    });

    test('keeps the migration from starting, and changes no host if it was cut off meanwhile', async () => {
      const fleet = await startFleet({ hosts: ['web-1'], build: release });
      await fleet.apply(siteOf(file('/motd', 'before')));
      const database = await databaseOfTest(fleet.server.dataDir);
      const dataDir = folderWithKeyOf(fleet.server);
      const query = (text: string) => queryOnce(database, text);

      const flags = ['--data-dir', dataDir, '--listen', '127.0.0.1:0', '--database', database];
      const refused = await fleet.trueupOf(thisBuild).run('server', ...flags);
      expect(refused.stderr).toContain('a server of an earlier release is using it');
      expect(await query('select number from migrations')).toEqual([{ number: 1 }]);

      // PostgreSQL ends the sessions of a server that is frozen or cut off, and then nothing shows that it exists.
      fleet.server.signal('SIGSTOP');
      await query(`select pg_terminate_backend(pid, 60000) from pg_stat_activity
        where datname = current_database() and pid <> pg_backend_pid()`);
      const today = await startServerProcess(dataDir, ['--database', database]);
      const operator = operatorOf({ ...fleet.config, url: today.config.url });
      const stored = async () => [
        await operator.history(),
        await query('select * from host_assignments'),
        await query('select * from host_labels'),
      ];
      const before = await stored();
      fleet.server.signal('SIGCONT');

      await expect.poll(async () => (await fleet.api.send('GET /namespaces/default/revisions')).status).toBe(200);
      await expect(fleet.apply(siteOf(file('/motd', 'by the released server')))).rejects.toThrow();
      await expect(fleet.api.call('POST /namespaces/default/rollback', {})).rejects.toThrow();
      await expect(fleet.api.call('PATCH /hosts/web-1/labels', { role: 'db' })).rejects.toThrow();
      await expect(fleet.api.call('DELETE /hosts/web-1')).rejects.toThrow();
      expect(fleet.server.log()).toMatch(/relation \S*hosts\S* does not exist/);
      expect(await stored()).toEqual(before);

      const { epoch } = await operator.show('web-1');
      await Promise.all([fleet.server.kill(), today.stop()]);
      await startServerProcess(dataDir, ['--database', database, '--listen', new URL(fleet.config.url).host]);
      // Until the killed server's lease runs out, the host still looks connected to it.
      await expect.poll(() => fleet.show('web-1')).toSatisfy((host) => host.connected && host.epoch > epoch);
      await fleet.apply(siteOf(file('/motd', 'after')));
      await expect.poll(() => fleet.host('web-1').read('motd')).toBe('after');
    });
  });
});
