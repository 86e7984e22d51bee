import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { expect, onTestFinished, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, goOffline, hostNames, restoreInPlaceOf } from '../support/host-life.ts';
import { enrolScripted, joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const preview = async (server, choice) => (await server.api.call('POST /removals/preview', choice)).hosts;
const namesOf = (hosts) => hosts.map(({ name }) => name);
const remove = (server, shown, more = {}) =>
  server.api.call('POST /removals', { hosts: shown.map(({ name, enrolment }) => ({ name, enrolment })), ...more });
const orders = async (server, query = '') =>
  Object.fromEntries(
    (await server.api.call(`GET /decommissions?${query}`)).decommissions.map(({ host, status }) => [host, status]),
  );

describeOnBothDatabases('removing many hosts', () => {
  test('takes only machines that the preview showed, and audits each', async () => {
    const server = await startServerInProcess();
    for (const name of ['a', 'b', 'c']) await enrolScripted(server, name, { rack: '7' });
    await enrolScripted(server, 'other', { rack: '8' });
    const shown = await preview(server, { label: ['rack=7'] });
    expect(namesOf(shown)).toEqual(['a', 'b', 'c']);
    await server.api.call('DELETE /hosts/c');
    for (const name of ['c', 'late']) await enrolScripted(server, name, { rack: '7' });

    expect(await remove(server, shown)).toMatchObject({ removed: ['a', 'b'], skipped: [{ name: 'c' }], unable: [] });
    expect(await hostNames(server)).toEqual(['c', 'late', 'other']);
    expect((await server.api.call('GET /audit?host=b')).entries).toMatchObject([{ action: 'DELETE /hosts/b' }]);
    expect(await orders(server)).toEqual({});
    for (const [choice, status] of [
      [{}, 400],
      [{ label: [] }, 400],
      [{ hosts: ['c', 'typo'] }, 404],
    ])
      expect((await server.api.send('POST /removals/preview', choice)).status).toBe(status);
  });

  test('by their absence leaves those that are connected, left lately, or have come back', async () => {
    const server = await startServerInProcess();
    const [gone, back] = [await joinScripted(server, 'gone'), await joinScripted(server, 'back')];
    await joinScripted(server, 'here');
    for (const host of [gone, back]) await goOffline(server, host);
    expect(await preview(server, { offlineFor: '1h' })).toEqual([]);
    await expect.poll(async () => namesOf(await preview(server, { offlineFor: '50ms' }))).toEqual(['back', 'gone']);
    const shown = await preview(server, { offlineFor: '50ms' });
    await back.connect();

    // The absence is counted again, since a host may have come back after the preview and left once more.
    expect(await remove(server, shown, { offlineFor: '1h' })).toMatchObject({ removed: [] });
    const removal = await remove(server, shown, { offlineFor: '50ms' });
    expect(removal).toMatchObject({ removed: ['gone'], skipped: [{ name: 'back', reason: 'It has come back.' }] });
  });
});

describeOnBothDatabases('a decommission', () => {
  test("stops the agent and wipes its own state, at once or on its return, and plain removal doesn't", async () => {
    const [server, folder] = [await startServerInProcess(), temporaryFolder()];
    const token = await server.joinToken();
    const start = async (name: string) => {
      const agent = await startAgentInProcess(folder, name, token);
      onTestFinished(agent.stop);
      return agent;
    };
    const [here, away, plain] = [await start('here'), await start('away'), await start('plain')];
    await expect.poll(server.states).toEqual({ here: 'converged', away: 'converged', plain: 'converged' });
    await server.apply(siteOf(file('/kept', 'managed', { on_remove: 'revert' })));
    await away.stop();
    await joinScripted(server, 'old');
    mkdirSync(path.join(here.stateDir, 'providers'));
    writeFileSync(path.join(here.stateDir, 'unrelated'), '');

    await remove(server, await preview(server, { hosts: ['plain'] }));
    const shown = await preview(server, { hosts: ['here', 'away', 'old'] });
    expect(await remove(server, shown, { decommission: true })).toMatchObject({ unable: ['old'] });
    await here.decommissioned;
    expect(readdirSync(here.stateDir).sort()).toEqual(['decommissioned.json', 'lock', 'unrelated']);
    expect(readFileSync(here.pathOf('kept'), 'utf8')).toBe('managed');
    expect(await orders(server)).toEqual({ here: 'confirmed', away: 'waiting', old: 'unable' });
    await expect(start('here')).rejects.toThrow(/here was decommissioned/);

    // The order is for the machine, and not for whoever has its name by then.
    const heir = await joinScripted(server, 'away', { hello: { features: ['decommission'] } });
    expect(heir.link.greeting.type).toBe('welcome');
    await (await start('away')).decommissioned;
    expect(await orders(server, 'confirmed=false')).toEqual({ old: 'unable' });
    expect((await server.events('type=host.decommissioned')).map(({ host }) => host)).toEqual(['here', 'away']);
    expect(existsSync(path.join(plain.stateDir, 'identity.json'))).toBe(true);
  });

  test('goes only to an agent that can follow it, is confirmed only with its receipt, and no restore causes one', async () => {
    const server = await startServerInProcess();
    const able = { features: ['decommission'] };
    const [host, removed] = [await enrolScripted(server, 'web'), await enrolScripted(server, 'removed')];
    await server.api.call('DELETE /hosts/removed');
    const saved = await backUp(server);
    const later = await enrolScripted(server, 'later');
    await remove(server, await preview(server, { hosts: ['web'] }), { decommission: true });

    expect((await host.connect()).greeting.code).toBe('revoked');
    expect((await host.connect(able, later.key)).greeting.code).toBe('unauthenticated');
    const { code, receipt } = (await host.connect(able)).greeting;
    expect(code).toBe('decommissioned');
    const confirm = (text: string) =>
      exchange(server.config, agentPaths.decommissioned, { method: 'POST', body: { receipt: text } });
    expect((await confirm(`${receipt}x`)).status).toBe(401);
    expect(await orders(server)).toEqual({ web: 'waiting' });
    for (const _twice of [1, 2]) expect((await confirm(receipt)).status).toBe(200);
    expect(await server.events('type=host.decommissioned')).toHaveLength(1);

    await restoreInPlaceOf(server, saved);
    const greetings = await Promise.all(
      [host, later, removed].map(async (each) => (await each.connect(able)).greeting),
    );
    expect(greetings.map(({ type, code }) => code ?? type)).toEqual(['welcome', 'welcome', 'revoked']);
  });
});
