import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { hostTables } from '@trueup/server/store/hosts/host-tables';
import { generateHostKey } from '@trueup/shared/protocol/host-key';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, goOffline, hostNames, restoreInPlaceOf } from '../support/host-life.ts';
import { queryStore } from '../support/query-store.ts';
import { policy as rolled, startRolloutFleet } from '../support/rollout-fleet.ts';
import { enrolScripted, joinScripted, reportOn } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, policy, reverting } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const rename = (server, from: string, name: string, more = {}) =>
  server.api.call(`POST /hosts/${from}/rename`, { name, ...more });
const tryRename = (server, from: string, name: string, more = {}) =>
  server.api.send(`POST /hosts/${from}/rename`, { name, ...more });
const exec = (name: string, command: string, more = {}) => ({ type: 'exec', name, command, ...more });

describeOnBothDatabases('a rename', () => {
  test('keeps all that the host had, reverts nothing and runs nothing again', async () => {
    const server = await startServerInProcess();
    await server.api.call('POST /namespaces', { name: 'exact', grants: [{ name: 'web-1' }] });
    await server.api.call('POST /namespaces', { name: 'glob', grants: [{ name: 'web-*' }] });
    const agent = await startAgentInProcess(temporaryFolder(), 'web-1', await server.joinToken({ labels: { a: 'b' } }));
    onTestFinished(agent.stop);
    const read = (name: string) => existsSync(agent.pathOf(name)) && readFileSync(agent.pathOf(name), 'utf8');
    await expect.poll(server.states).toEqual({ 'web-1': 'converged' });
    const site = (later: object[]) => ({
      policies: {
        base: policy([
          file('/name', '{{ host.name }}'),
          exec('plain', 'echo plain >> plain'),
          exec('named', 'echo {{ host.name }} >> named'),
          exec('init-{{ host.name }}', 'echo init >> init'),
          exec('secret', 'echo {{ host.name }} >> secret', { sensitive: true }),
        ]),
        web: reverting([file('/web', 'web')], { target: 'web-*' }),
        shop: policy([file('/shop', 'shop')], { target: 'shop-*' }),
        waits: policy([file('/waits', '')], { requires: ['false'] }),
        ...(later.length > 0 && { later: reverting(later) }),
      },
    });
    await server.apply(site([file('/later', '')]));
    await server.in('glob').apply({ policies: { team: reverting([file('/team', 'team')]) } });
    await server.api.call('PUT /namespaces/default/hosts/web-1/store/key', { value: 7 });
    await server.api.call('POST /hosts/web-1/pause', { for: '1h', resource: 'file:/team' });
    const operations = await server.operations();

    const preview = await rename(server, 'web-1', 'shop-1', { preview: true });
    expect(preview.policies.map(({ policy, change }) => `${policy} ${change}`)).toEqual([
      'base changed',
      'shop gained',
      'web lost',
    ]);
    expect(Object.fromEntries(preview.resources.map(({ resource, change }) => [resource, change]))).toEqual({
      'file:/name': 'changed',
      'exec:named': 'remembered',
      'exec:init-shop-1': 'remembered',
      'exec:init-web-1': 'unmanaged',
      'exec:secret': 'held',
      'file:/shop': 'added',
      'file:/web': 'unmanaged',
    });
    expect(await hostNames(server)).toEqual(['web-1']);
    expect((await tryRename(server, 'web-1', 'db-1', { confirm: preview.digest })).status).toBe(412);
    await rename(server, 'web-1', 'shop-1', { confirm: preview.digest });

    await expect.poll(() => [read('name'), read('shop')]).toEqual(['shop-1', 'shop']);
    await expect
      .poll(() => JSON.parse(readFileSync(path.join(agent.stateDir, 'identity.json'), 'utf8')).name)
      .toBe('shop-1');
    // A revert that the site does ask for still happens, and by then any other would have too.
    await server.tryApply(site([]), '');
    await expect.poll(() => read('later')).toBe(false);
    expect(['web', 'team', 'plain', 'named', 'init', 'secret'].map(read)).toEqual([
      'web',
      'team',
      'plain\n',
      'web-1\n',
      'init\n',
      'web-1\n',
    ]);

    const shown = await server.show('shop-1');
    expect([shown.labels, shown.holds.map(({ resource }) => resource)]).toEqual([
      { a: 'b' },
      ['file:/team', 'exec:secret'],
    ]);
    expect((await server.api.call('GET /namespaces/default/hosts/shop-1/store/key')).value).toBe(7);
    expect((await server.operations('host=shop-1')).slice(0, operations.length)).toEqual(
      operations.map((each) => ({ ...each, host: 'shop-1' })),
    );
    expect((await server.events('host=shop-1')).map(({ type }) => type)).toEqual(
      expect.arrayContaining(['host.enrolled', 'host.renamed']),
    );
    expect(await server.blocked()).toMatchObject([{ host: 'shop-1' }]);
    const { namespaces } = await server.api.call('GET /namespaces');
    expect(namespaces.map(({ grants }) => grants.map(({ name }) => name))).toEqual([
      [],
      ['shop-1'],
      ['web-*', 'shop-1'],
    ]);
    for (const [table, { is }] of Object.entries(hostTables)) {
      if (is !== 'record')
        expect(await queryStore(server, `select host from ${table} where host = 'web-1'`), table).toEqual([]);
    }

    await server.api.call('POST /hosts/shop-1/resume', { resource: 'exec:secret' });
    await expect.poll(() => read('secret')).toBe('web-1\nshop-1\n');
  });

  test('frees the old name, and an agent that still has it in its credential goes on, through any restore', async () => {
    const server = await startServerInProcess();
    const [old, other] = [await joinScripted(server, 'a'), await enrolScripted(server, 'other')];
    await expect.poll(() => old.catalog).toBeDefined();
    await server.apply({ outputs: { names: "{{ fleet('all') | map(attribute='name') | list }}" } });
    const before = await backUp(server);
    expect((await tryRename(server, 'a', 'other')).body.code).toBe('name-taken');
    expect((await tryRename(server, 'a', 'no/name')).status).toBe(400);
    await rename(server, 'a', 'b');
    expect((await old.link.next('refusal')).code).toBe('renamed');
    await rename(server, 'b', 'c');
    expect(JSON.stringify(await server.api.call('GET /namespaces/default/outputs'))).toContain('["c"]');

    const heir = await joinScripted(server, 'a');
    await old.connect();
    expect([old, heir].map(({ link }) => link.greeting.name)).toEqual(['c', 'a']);
    await expect.poll(server.states).toMatchObject({ a: 'converged', c: 'converged' });

    // This one takes a credential with its new name, which the earlier backup has never heard of.
    await rename(server, 'other', 'newer');
    const link = await other.connect();
    const key = generateHostKey();
    link.send({ type: 'rekey', publicKey: key.publicKey });
    const { credential } = await link.next('credential');

    const restored = await restoreInPlaceOf(server, await backUp(server));
    await old.connect();
    expect(old.link.greeting.name).toBe('c');
    const earlier = await restoreInPlaceOf(restored, before);
    await old.connect();
    expect([old.link.greeting.name, (await other.connect({ credential }, key)).greeting.name]).toEqual(['a', 'other']);
    expect(await hostNames(earlier)).toEqual(['a', 'other']);
    expect((await tryRename(earlier, 'a', 'd')).body.code).toBe('host-ahead');
  });

  test("keeps the host's place in a rollout", async () => {
    const fleet = await startRolloutFleet(['a', 'b', 'c']);
    await fleet.apply({ app: rolled('all', 'one') });
    await fleet.apply(
      { app: rolled('all', 'two') },
      { canary: 1, canary_hosts: 'a', soak: '0s', promote: 'manual' },
      '',
    );
    await expect.poll(async () => (await fleet.rollout()).reason).toContain('promote');
    for (const [from, to] of [
      ['a', 'x'],
      ['b', 'y'],
    ]) {
      await rename(fleet.server, from, to);
      await fleet.host(from).connect();
    }
    expect(fleet.have('app')).toBe('two one one');
    const stepOf = async (name: string) => (await fleet.server.show(name)).rollouts[0].host.step;
    expect([await stepOf('x'), await stepOf('y')]).toEqual([1, 0]);
    await fleet.steer('promote');
    await expect.poll(async () => (await fleet.rollout()).state).toBe('completed');
    expect([fleet.have('app'), fleet.host('a').taken.at(-1).policies[0].revision]).toEqual(['two two two', 2]);
  });
});

test('a rename is refused where an agent that knows no manifests would revert something', async () => {
  const server = await startServerInProcess();
  const host = await joinScripted(server, 'web-1');
  await expect.poll(() => host.catalog).toBeDefined();
  await server.apply({ policies: { web: reverting([file('/web', '')], { target: 'web-*' }) } });
  await goOffline(server, host);
  expect((await tryRename(server, 'web-1', 'db-1')).body).toMatchObject({ code: 'agent-too-old' });
  expect((await rename(server, 'web-1', 'web-2')).policies).toEqual([]);
});

test('a failed command is held by a rename only if its host is offline, and so may have run it since', async () => {
  const server = await startServerInProcess();
  const host = await joinScripted(server, 'web-1');
  await expect.poll(() => host.catalog).toBeDefined();
  await server.apply({ policies: { base: policy([exec('register', 'register {{ host.name }}')]) } });
  const resources = [{ id: 'exec:register', appliedVersion: 0, status: 'failed' }];
  await host.report({ policies: [{ ...reportOn(host.catalog).policies[0], status: 'failed', resources }] });
  const change = async () => (await rename(server, 'web-1', 'db-1', { preview: true })).resources[0].change;
  expect(await change()).toBe('changed');
  await goOffline(server, host);
  expect(await change()).toBe('held');
});
