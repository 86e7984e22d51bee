import { chmodSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { agentProcess } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { thisBuild } from '../support/trueup-command.ts';
import { filesUnder } from './snapshots.fixture.ts';

/** Its reload logs the config that it found. */
const service = (name: string, config: object, ...more: object[]) => [
  { type: 'file', name: `/${name}/config`, notify: `exec:reload-${name}`, ...config },
  { type: 'exec', name: `reload-${name}`, command: `cat ${name}/config >> logs/${name}`, on_notify: true },
  ...more,
];

const first = {
  policies: { app: policy(service('app', { content: 'one\n' })), db: policy(service('db', { content: 'one\n' })) },
};

const second = {
  rollout: { canary: 1, on_failure: 'rollback' },
  policies: {
    app: policy(service('app', { content: 'two\n', mode: '0600' }, file('/app/added', 'two'))),
    db: policy(
      service(
        'db',
        { content: 'bad\n', mode: '0600' },
        file('/db/added', 'bad', { tag: 'files' }),
        file('/db/borrowed', 'bad', { tag: 'files' }),
        { type: 'check', name: 'db', command: '! grep -q bad db/config', after: ['exec:reload-db', 'files'] },
      ),
      { requires: 'facts.custom.ready | default(false)' },
    ),
  },
};

describeWithEachRelease('a policy that fails on its late canary', (release) => {
  test.each([
    { name: 'new', build: thisBuild },
    { name: 'released', build: release },
  ])('is undone by a $name agent, which leaves the rest of the revision alone', async ({ build }) => {
    const server = await startServerInProcess();
    const host = agentProcess(temporaryFolder(), 'db-1', await server.joinToken(), [], build);
    for (const name of ['logs/.keep', 'db/config', 'db/borrowed']) host.write(name, 'original');
    chmodSync(host.pathOf('db/config'), 0o640);
    host.start();
    await expect.poll(server.states).toEqual({ 'db-1': 'converged' });
    await server.apply(first);
    await server.apply(second);
    expect([host.read('app/config'), host.read('db/config')]).toEqual(['two\n', 'one\n']);
    const app = filesUnder(host.pathOf('app'));

    host.setFacts({ ready: true });

    await expect.poll(() => host.linesOf('logs/db')).toEqual(['one', 'bad', 'one']);
    await expect.poll(server.states).toEqual({ 'db-1': 'converged' });
    expect(['db/config', 'db/added', 'db/borrowed'].map(host.read)).toEqual(['one\n', undefined, 'original']);
    expect(statSync(host.pathOf('db/config')).mode & 0o777).toBe(0o640);
    expect(filesUnder(host.pathOf('app'))).toEqual(app);
    expect(host.linesOf('logs/app')).toEqual(['one', 'two']);
    expect(await server.history()).toMatchObject([{ revision: 2, state: 'completed' }, { revision: 1 }]);
  });
});
