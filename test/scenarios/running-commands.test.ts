import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { createTeam } from '../support/teams.ts';
import { writeFiles } from '../support/trueup-command.ts';

const hang = 'echo >> started; while [ -e hang ]; do sleep 0.05; done';
const migrate = { type: 'exec', name: 'migrate', command: hang };

test('a command that hangs past step_timeout is named everywhere, and the host is restored beside it', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  const rollout = { canary: 1, step_timeout: '3s', on_failure: 'rollback' };
  await fleet.apply({ ...siteOf(file('/app.conf', 'good')), rollout });
  host.write('/hang', '');
  writeFiles(fleet.folder, {
    'site/site.yaml': JSON.stringify({ ...siteOf(file('/app.conf', 'bad'), migrate), rollout }),
  });

  const { code, stdout } = await fleet.trueup.run('apply', 'site', '--yes', '--wait');

  const row = /exec:migrate +app +\d+s +abandoned +echo >> started/;
  expect([code, host.read('/app.conf'), await fleet.states()]).toEqual([1, 'good', { 'web-1': 'converged' }]);
  expect(stdout).toMatch(row);
  expect(stdout).toMatch(/rolled back.*exec:migrate is running/s);
  expect(await fleet.trueup.text('status')).toMatch(row);
  expect(await fleet.trueup.text('hosts', 'show', 'web-1')).toMatch(row);
  expect((await host.command('status')).stdout).toMatch(/exec:migrate of default\/app has been running for \d+s/);

  const { running } = await fleet.show('web-1');
  await host.kill();
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged offline' });
  expect((await fleet.show('web-1')).running).toBeUndefined();
  host.start();
  await expect
    .poll(async () => (await fleet.show('web-1')).running)
    .toEqual([{ ...running[0], since: expect.any(String) }]);
  host.remove('/hang');
  await expect.poll(async () => (await fleet.show('web-1')).running).toBeUndefined();
  const runs = (await fleet.operations()).filter(({ action }) => action === 'run');
  expect([runs.map(({ outcome }) => outcome), host.read('/started')]).toEqual([['unknown'], '\n']);
});

test("a limited token sees only its own namespace's commands, and nobody sees those of an earlier connection", async () => {
  const server = await startServerInProcess();
  const team = await createTeam(server, 'team');
  const host = await joinScripted(server, 'shared', { labels: { team: 'yes' } });
  await server.apply(siteOf(file('/a', '')));
  await team.apply(siteOf(file('/b', '')));
  const running = ['default', 'team'].map((namespace) => ({
    namespace,
    policy: 'app',
    resource: `exec:${namespace}`,
    since: 0,
  }));
  await host.report({ agent: { ...reportOn(host.catalog).agent, running } });

  const named = (commands = []) => commands.map(({ resource }) => resource);
  const progressIn = (namespace) => server.api.call(`GET /namespaces/${namespace}/progress`);
  expect(named((await server.status())[0].running)).toEqual(['exec:default', 'exec:team']);
  expect(named((await team.status())[0].running)).toEqual(['exec:team']);
  expect(named((await team.show('shared')).running)).toEqual(['exec:team']);
  expect((await progressIn('team')).running).toEqual([
    { ...running[1], host: 'shared', since: '1970-01-01T00:00:00.000Z', abandoned: false },
  ]);
  expect((await team.events('type=host.commands')).map(({ message }) => message)).toEqual(['exec:team is running.']);

  await host.disconnect();
  await expect.poll(async () => (await progressIn('team')).running).toBeUndefined();
  // Connected again, and yet to report.
  host.report = async () => {};
  await host.connect();
  expect(await server.status()).toEqual([expect.not.objectContaining({ running: expect.anything() })]);
  expect((await team.events('type=host.commands')).map(({ data }) => named(data.running))).toEqual([['exec:team'], []]);
});
