import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { agentProcess, startFleet, startServerProcess } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { databaseOfTest, describeWithPostgres } from '../support/with-postgres.ts';

describeWithPostgres('two servers', () => {
  describeWithEachRelease('agents, join tokens and logins', (release) => {
    test('go on to the second when the first is frozen or gone', async () => {
      const heartbeat = ['--heartbeat', '1s'];
      const fleet = await startFleet({ hosts: ['early'], serverFlags: heartbeat });
      const { server: first, folder } = fleet;
      const trueup = trueupIn({ env: { HOME: folder } });
      const { file } = await trueup.json('login', first.adminFile);
      const database = await databaseOfTest(first.dataDir);
      const second = await startServerProcess(folderWithKeyOf(first), [...heartbeat, '--database', database]);
      const identity = path.join(fleet.host('early').stateDir, 'identity.json');
      await expect.poll(() => readFileSync(identity, 'utf8')).toContain(second.config.url);

      const { token } = await trueup.json('join-token', 'create');
      expect(JSON.parse(readFileSync(file, 'utf8')).otherUrls).toEqual([second.config.url]);
      const older = agentProcess(path.join(folder, 'older'), 'older', token, [], release);
      await older.start().shows('Connected to the server.');
      expect((await trueupIn({ env: { HOME: folder } }, release).run('status')).code).toBe(0);

      first.signal('SIGSTOP');
      await expect.poll(() => fleet.host('early').log()).toContain(`"url":"${second.config.url}"`);
      await first.kill();

      await agentProcess(path.join(folder, 'late'), 'late', token).start().shows('Connected to the server.');
      const { code, stderr } = await trueup.run('hosts', 'label', 'late', 'role=web');
      expect([code, stderr]).toEqual([0, expect.stringContaining(`Using ${second.config.url}.`)]);
      expect(JSON.parse(readFileSync(file, 'utf8')).url).toBe(first.config.url);
    });
  });
});
