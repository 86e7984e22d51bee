import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { hostTables } from '@trueup/server/store/hosts/host-tables';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, goOffline, hostNames, restoreInPlaceOf } from '../support/host-life.ts';
import { queryStore } from '../support/query-store.ts';
import { policy, startRolloutFleet } from '../support/rollout-fleet.ts';
import { enrolScripted, joinScripted, tryEnrol } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

test('every table with a host says what a removal and a rename do to it', async () => {
  const columns = await queryStore(
    await startServerInProcess(),
    `select tables.name as name, columns.name as "column" from sqlite_schema as tables, pragma_table_info(tables.name) as columns
     where tables.type = 'table' and columns.name like '%host%'`,
  );
  expect(columns.map(({ name, column }) => `${name}.${column}`).sort(), 'See store/hosts/host-tables.ts.').toEqual(
    Object.keys(hostTables)
      .map((name) => `${name}.host`)
      .sort(),
  );
});

/** An ephemeral host comes and goes, which shows that the server has looked for expired hosts. */
async function afterAnExpiry(server) {
  await enrolScripted(server, 'marker', {}, await server.joinToken({ ephemeral: '1s' }));
  await expect.poll(() => hostNames(server)).not.toContain('marker');
}

describeOnBothDatabases('an ephemeral host', () => {
  test('is removed once it has been away, with an event and an audit entry, and no other host is', async () => {
    const server = await startServerInProcess();
    const token = await server.joinToken({ ephemeral: '1h' });
    const hosts = [await joinScripted(server, 'lasting'), await joinScripted(server, 'patient', { token })];
    for (const host of hosts) await goOffline(server, host);
    const brief = await enrolScripted(server, 'brief', {}, await server.joinToken({ ephemeral: '1s' }));

    await expect.poll(() => hostNames(server)).toEqual(['lasting', 'patient']);
    expect((await server.status()).map(({ ephemeral }) => ephemeral)).toEqual([undefined, '1h']);
    expect(await server.events('type=host.removed')).toMatchObject([{ host: 'brief', data: { cause: 'expired' } }]);
    const { entries } = await server.api.call('GET /audit?host=brief');
    expect(entries).toMatchObject([{ actor: '(server)', action: 'DELETE /hosts/brief', outcome: 'succeeded' }]);
    expect((await brief.connect()).greeting.code).toBe('revoked');
    expect((await server.api.send('POST /join-tokens', { ephemeral: '0s' })).status).toBe(400);
  });

  test('is not removed for an outage of the server, nor for the time before a restore', async () => {
    const server = await startServerInProcess();
    await goOffline(
      server,
      await joinScripted(server, 'auto', { token: await server.joinToken({ ephemeral: '30m' }) }),
    );
    const minutesAgo = (minutes: number) => Date.now() - minutes * 60_000;
    /** It left a day ago, and the server then stayed up for so long. */
    const rewriteHistory = async (dataOf, upMinutes: number) => {
      const [{ record }] = await queryStore(dataOf, "select record from host_connections where host = 'auto'");
      const left = JSON.stringify({ ...JSON.parse(record), since: minutesAgo(1440) });
      await queryStore(dataOf, `update host_connections set record = '${left}' where host = 'auto'`);
      const uptime = JSON.stringify([[minutesAgo(2000), minutesAgo(1440 - upMinutes)]]);
      await queryStore(dataOf, "delete from settings where name = 'uptime'");
      await queryStore(dataOf, `insert into settings values ('uptime', '${uptime}')`);
    };
    await server.stop();
    await rewriteHistory(server, 25);
    await server.start();
    await afterAnExpiry(server);
    expect(await hostNames(server)).toEqual(['auto']);

    const restored = await restoreInPlaceOf(server, await backUp(server));
    await afterAnExpiry(restored);
    const [{ value }] = await queryStore(restored, "select value from settings where name = 'uptime'");
    expect(JSON.parse(value)[0][0]).toBeGreaterThan(minutesAgo(10));
    expect(await hostNames(restored)).toEqual(['auto']);

    await restored.stop();
    await rewriteHistory(restored, 31);
    await restored.start();
    await expect.poll(() => hostNames(restored)).toEqual([]);
  });

  test('gives its name to a new ephemeral machine only while it is offline, and nothing else', async () => {
    const server = await startServerInProcess();
    const [token, plain] = [await server.joinToken({ ephemeral: '1h' }), await server.joinToken()];
    await goOffline(server, await joinScripted(server, 'lasting'));
    const first = await enrolScripted(
      server,
      'auto',
      {},
      await server.joinToken({ ephemeral: '1h', labels: { a: 'b' } }),
    );
    const link = await first.connect();
    const ran = { namespace: 'default', policy: 'p', resource: 'exec:x', version: 1, action: 'run', cause: 'catalog' };
    await link.checkpoint({ operations: [{ ...ran, id: 'a', outcome: 'succeeded', at: 0, once: 'a'.repeat(64) }] });
    await server.api.call('PUT /namespaces/default/hosts/auto/store/key', { value: 1 });

    expect((await tryEnrol(server, token, 'lasting')).body.code).toBe('name-taken');
    expect((await tryEnrol(server, token, 'auto')).body.detail).toContain('only once it is offline');
    await goOffline(server, { name: 'auto', disconnect: () => link.socket.terminate() });
    expect((await tryEnrol(server, plain, 'auto')).body.code).toBe('name-taken');

    const second = await joinScripted(server, 'auto', { token });
    expect(second.link.greeting).toMatchObject({ type: 'welcome', ranOnce: [] });
    expect(await server.show('auto')).toEqual(expect.objectContaining({ labels: {}, operations: [] }));
    expect((await server.api.call('GET /namespaces/default/hosts/auto/store')).entries).toEqual([]);
    expect((await first.connect()).greeting.code).toBe('revoked');
    expect(await server.events('type=host.removed')).toMatchObject([{ host: 'auto', data: { cause: 'replaced' } }]);
  });

  test('keeps its name while it may be on its way back from an outage of the server', async () => {
    const server = await startServerInProcess();
    const token = await server.joinToken({ ephemeral: '1h' });
    const host = await joinScripted(server, 'auto', { token });
    await server.stop();
    await server.start();
    // An agent asks again after a 503.
    expect(await tryEnrol(server, token, 'auto')).toMatchObject({ status: 503, headers: { 'retry-after': '20' } });
    await host.connect();
    await goOffline(server, host);
    expect((await tryEnrol(server, token, 'auto')).status).toBe(200);
  });
});

async function startEphemeralFleet(...names: string[]) {
  const server = await startServerInProcess();
  const options = { token: await server.joinToken({ ephemeral: '1h' }) };
  const fleet = await startRolloutFleet(Object.fromEntries(names.map((name) => [name, options])), server);
  await fleet.apply({ app: policy('all', 'one') });
  const replace = async (name: string) => {
    await fleet.takeOffline(name);
    await fleet.join(name, options);
  };
  return { ...fleet, replace };
}

test('a rollback gives a new machine nothing of the aborted rollout that its name had', async () => {
  const fleet = await startEphemeralFleet('a', 'b');
  await fleet.apply({ app: policy('all', 'two') }, { canary: 1, canary_hosts: 'a', soak: '0s', promote: 'manual' }, '');
  await expect.poll(async () => (await fleet.rollout()).reason).toContain('promote');
  await fleet.steer('abort');
  await fleet.apply({ app: policy('all', 'three') });
  await fleet.replace('a');

  await fleet.server.api.call('POST /namespaces/default/rollback', {});
  await expect.poll(() => fleet.have('app')).toBe('one one');
  await expect.poll(fleet.server.states).toEqual({ a: 'converged', b: 'converged' });
});

test('an ephemeral host that failed in a rollout still counts when it has been replaced', async () => {
  const fleet = await startEphemeralFleet('a', 'b', 'c');
  const [b, c] = [fleet.host('b'), fleet.host('c')];
  for (const host of [b, c]) host.statusOf = ({ revision }) => (revision === 1 ? 'converged' : 'converging');
  const rollout = { canary: 1, canary_hosts: 'a', batch: 2, soak: '0s', max_failed: 1, on_failure: 'pause' };
  await fleet.apply({ app: policy('all', 'two') }, rollout, '');
  await expect.poll(() => fleet.have('app')).toBe('two two two');
  const fail = (host) => Object.assign(host, { statusOf: () => 'failed' }).report();
  await fail(b);
  await expect.poll(async () => (await fleet.server.show('b')).rollouts[0].host.status).toBe('failed');
  await fleet.replace('b');

  await fail(c);
  await expect.poll(async () => (await fleet.rollout()).state).not.toBe('running');
  expect((await fleet.rollout()).reason).toContain('c failed');
});

test.each([
  ['c', 'completed'],
  ['a', 'failed'],
])('when ephemeral host %s goes silent, a rollout whose canary is a has %s', async (silent, state) => {
  const fleet = await startEphemeralFleet('a', 'b', 'c');
  const host = fleet.host(silent);
  host.link.on('catalog', () => host.link.socket.terminate());
  const rollout = { canary: 1, canary_hosts: 'a', batch: 2, soak: '0s', step_timeout: '5s', on_failure: 'pause' };
  await fleet.apply({ app: policy('all', 'two') }, rollout, '');
  await expect.poll(async () => (await fleet.rollout()).state).not.toBe('running');
  const { state: ended, reason } = await fleet.rollout();
  expect(ended === 'paused' && reason.includes('a failed') ? 'failed' : ended).toBe(state);
});

describeOnBothDatabases('a host that joins paused', () => {
  test('changes nothing, shows what it would change, and stays paused through a restore until it is resumed', async () => {
    const lost = await startServerInProcess();
    const site = (text: string) => siteOf(file('/motd', text), { type: 'exec', name: 'mark', command: 'touch ran' });
    await lost.apply(site('managed'));
    const saved = await backUp(lost);
    const agent = await startAgentInProcess(temporaryFolder(), 'old', await lost.joinToken({ paused: true }));
    onTestFinished(agent.stop);
    writeFileSync(agent.pathOf('motd'), 'by hand');

    const drifted = async () => (await lost.api.call('GET /drift')).drift.map(({ resource }) => resource).sort();
    await expect.poll(drifted).toEqual(['exec:mark', 'file:/motd']);
    const shown = await lost.show('old');
    expect(shown).toMatchObject({ state: 'paused', holds: [{ delivered: true, until: '9999-01-01T00:00:00.000Z' }] });
    await expect.poll(async () => JSON.stringify((await lost.show('old')).resources)).toContain('-by hand');
    expect(JSON.stringify((await lost.plan(site('other'))).hosts)).toContain('+other');

    const server = await restoreInPlaceOf(lost, saved);
    await expect.poll(server.states).toEqual({ old: 'ahead' });
    await server.api.call('POST /hosts/old/resync');
    await expect.poll(server.states).toEqual({ old: 'paused' });
    await expect.poll(drifted).toEqual(['exec:mark', 'file:/motd']);
    expect([readFileSync(agent.pathOf('motd'), 'utf8'), existsSync(agent.pathOf('ran'))]).toEqual(['by hand', false]);

    await server.api.call('POST /hosts/old/resume');
    await expect.poll(server.states).toEqual({ old: 'converged' });
    expect([readFileSync(agent.pathOf('motd'), 'utf8'), existsSync(agent.pathOf('ran'))]).toEqual(['managed', true]);
  });
});

test('a machine with the journal of an earlier enrolment is not let in paused, and is otherwise ahead', async () => {
  const [server, folder] = [await startServerInProcess(), temporaryFolder()];
  const join = async (token: string) => {
    const agent = await startAgentInProcess(folder, 'old', token);
    onTestFinished(agent.stop);
    return agent;
  };
  const leave = async (agent) => {
    await agent.stop();
    await server.api.call('DELETE /hosts/old');
    rmSync(path.join(agent.stateDir, 'identity.json'));
  };
  await server.apply(siteOf(file('/motd', 'managed')));
  const first = await join(await server.joinToken());
  await expect.poll(server.states).toEqual({ old: 'converged' });
  await leave(first);
  // Its catalog's version is as high as the new one's, so it would ignore that and seem converged.
  const second = await join(await server.joinToken());
  await expect.poll(server.states).toEqual({ old: 'ahead' });
  await leave(second);

  writeFileSync(first.pathOf('motd'), 'by hand');
  const token = await server.joinToken({ paused: true, uses: 1 });
  await expect(join(token)).rejects.toThrow('Move that folder away');
  rmSync(path.join(first.stateDir, 'journal'), { recursive: true });
  await join(token);
  await expect.poll(async () => (await server.api.call('GET /drift')).drift).toHaveLength(1);
  expect(readFileSync(first.pathOf('motd'), 'utf8')).toBe('by hand');
});
