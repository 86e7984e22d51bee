import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { queryStore } from '../support/query-store.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';

const dayMs = 86_400_000;

async function startRetaining(retention = {}) {
  const server = await startServerInProcess({ retention });
  const query = (text: string) => queryStore(server, text);
  const column = async (name: string, table: string) =>
    (await query(`select distinct ${name} from ${table} order by 1`)).map((row) => row[name]);
  const age = (table: string, time: string, days: number) =>
    query(`update ${table} set ${time} = ${time} - ${days * dayMs}`);
  const prune = async () => (await server.api.call('POST /prune')).pruned;
  return {
    ...{ server, column, age, prune },
    async pruneNextMonth() {
      await age('claims', 'claimed_at', 30);
      await age('plan_headers', 'created_at', 30);
      return prune();
    },
  };
}

function siteNumber(number: number, slow = {}) {
  const resources = [{ type: 'file', name: '/tool', source: 'tool' }, file('/key', "{{ secret('key') }}")];
  const policies = {
    app: { target: 'all', resources },
    slow: { target: 'all', resources: [file('/slow', `${number}`)], ...slow },
  };
  return folder({ 'site.json': JSON.stringify({ policies }), 'files/tool': `\0tool ${number}` });
}

describeOnBothDatabases('retention', () => {
  test('removes logs and join tokens by age, and never issued ids or revocations', async () => {
    const { server, column, age, prune } = await startRetaining();
    const [host] = await joinManyScripted(server, ['kept', 'removed']);
    await server.apply(siteOf(file('/a', '')));
    const operation = { namespace: 'default', policy: 'app', resource: 'file:/a', version: 1, at: 0, action: 'create' };
    const report = (prefix: string, length: number) =>
      host.report({
        operations: Array.from({ length }, (_, id) => ({
          ...operation,
          id: `${prefix}${id}`,
          cause: 'catalog',
          outcome: 'succeeded',
        })),
      });
    for (const prefix of ['a', 'b']) await report(prefix, 600);
    await server.api.call('DELETE /hosts/removed');
    const issued = await column('id', 'issued');
    expect(Object.values(await prune()).filter(Boolean)).toEqual([]);

    await age('events', 'at', 31);
    await age('audit', 'at', 401);
    await age('operations', 'stored_at', 91);
    await age('join_tokens', 'expires_at', 8);
    await age('revocations', 'revoked_at', 9999);
    await report('new', 1);
    await server.joinToken();

    const pruned = await prune();
    expect(pruned).toMatchObject({ operations: 1200, joinTokens: 2 });
    expect(pruned.audit).toBeGreaterThan(0);
    expect((await server.operations()).map(({ id }) => id)).toEqual(['new0']);
    expect((await server.events()).map(({ type }) => type)).toEqual(['resources.changed']);
    expect(await column('id', 'issued')).toEqual(issued);
    expect(await column('host', 'revocations')).toEqual(['removed']);
  });

  test('keeps the revisions, files and secrets that a blocked policy or a rollback needs, and no others', async () => {
    const { server, column, pruneNextMonth } = await startRetaining({ history: 1 });
    const [host] = await joinManyScripted(server, ['web']);
    for (const number of [1, 2, 3, 4, 5]) {
      await server.api.call('PUT /namespaces/default/secrets/key', { value: `value-${number}` });
      await server.apply(siteNumber(number, number > 2 ? { requires: ['host.name == "other"'] } : {}));
    }
    await server.api.call('PUT /namespaces/default/secrets/key', { value: 'not yet applied' });

    expect(await pruneNextMonth()).toMatchObject({ history: 4, revisions: 2, plans: 5, secretVersions: 2 });

    expect(await column('number', 'revisions')).toEqual([2, 4, 5]);
    expect(await column('version', 'secrets')).toEqual([2, 4, 5, 6]);
    const files = await column('digest', 'blob_chunks');
    expect([1, 2, 3, 4, 5].filter((number) => files.includes(sha256(`\0tool ${number}`)))).toEqual([2, 4, 5]);
    expect(await column('digest', 'rendered')).toEqual(host.catalog.policies.map(({ digest }) => digest).sort());
    await server.rollback();
    expect(host.revisions()).toEqual({ 'default/app': 4, 'default/slow': 2 });
    host.link.send({ type: 'fetch', digests: await column('digest', 'rendered') });
    expect((await host.link.next('policies')).bodies.join()).toContain('value-4');
  });

  test('spares what a plan in flight relies on, though it was stored long before', async () => {
    const { server, column, age, prune } = await startRetaining();
    const [host] = await joinManyScripted(server, ['web']);
    await server.api.call('PUT /namespaces/default/secrets/key', { value: 'planned' });
    const expired = await server.plan(siteNumber(1));
    await age('claims', 'claimed_at', 30);
    await age('plan_headers', 'created_at', 30);
    host.link.on('preview', undefined);

    const planning = server.plan(siteNumber(1));
    const { request } = await host.link.next('preview');
    await server.api.call('PUT /namespaces/default/secrets/key', { value: 'rotated' });
    expect(await prune()).toMatchObject({ plans: 1, files: 0, secretVersions: 0 });
    host.link.send({ type: 'previewed', request, preview: { changes: [], drift: [], failures: [] } });

    const apply = (id: string) => server.api.send(`POST /namespaces/default/revisions?wait&plan=${id}`);
    expect((await apply(expired.id)).status).toBe(404);
    expect((await apply((await planning).id)).status).toBe(200);
    expect(await column('digest', 'blob_chunks')).toContain(sha256('\0tool 1'));
  });
});

test('the flags of "trueup server" say what "trueup prune" removes', async () => {
  const fleet = await startFleet({
    serverFlags: ['--keep-history', '1', '--keep-plans', '1ms', '--keep-events', '1ms'],
  });
  for (const text of ['one', 'two', 'three']) await fleet.apply(siteOf(file('/a', text)));

  await fleet.trueup.text('prune');

  expect((await fleet.history()).map(({ revision }) => revision)).toEqual([3]);
  expect(await fleet.events()).toHaveLength(1);
  expect(await queryStore(fleet.server, 'select id from plan_headers union select plan from plan_hosts')).toEqual([]);
  expect((await queryStore(fleet.server, 'select id from audit')).length).toBeGreaterThan(3);
});
