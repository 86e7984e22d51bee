import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, onTestFinished, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';

const roles = ['viewer', 'operator', 'admin'];

/** They need no API token. Each gives nothing away, or checks a credential of its own. */
const outsideTheDocument = [
  'GET /',
  'GET /*',
  'GET /agent/v1/blobs/:digest',
  'GET /agent/v1/bootstrap/:name',
  'GET /agent/v1/bootstrap/authority/:fingerprint',
  'GET /agent/v1/bootstrap/install.sh',
  'GET /agent/v1/trust',
  'GET /api/v1/openapi.json',
  'GET /assets/*',
  'GET /healthz',
  'GET /metrics',
  'GET /readyz',
  'POST /agent/v1/decommissioned',
  'POST /agent/v1/enrol',
];

/** Writes that name no namespace and yet take a limited token. Their handlers must mind its limit, and are tested for it. */
const writesThatMindTheLimit = [
  'DELETE /tokens/{id}',
  'POST /hosts/{host}/drain',
  'POST /hosts/{host}/end-turn',
  'POST /hosts/{host}/pause',
  'POST /hosts/{host}/resume',
  'POST /hosts/{host}/retry',
  'POST /hosts/{host}/undrain',
  'POST /runs/{id}/cancel',
  'POST /tokens',
];

async function operationsOf(server) {
  const { paths } = (await exchange(server.config, '/api/v1/openapi.json')).body;
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      name: `${method.toUpperCase()} ${path.replace('/api/v1', '')}`,
      isWrite: method !== 'get',
      role: operation['x-role'],
      fleetWide: operation['x-fleet-wide'],
      query: operation.parameters.filter((each) => each.in === 'query').map(({ name }) => name),
    })),
  );
}

const fill = (name: string, values: object) => name.replace(/{(\w+)}/g, (_all, key) => values[key] ?? '1');

test('the app has no route outside the OpenAPI document but a listed few', async () => {
  const served: string[] = [];
  const watch = ({ fastify }) => fastify.addHook('onRoute', ({ method, url }) => void served.push(`${method} ${url}`));
  subscribe('fastify.initialization', watch);
  onTestFinished(() => void unsubscribe('fastify.initialization', watch));
  const server = await startServerInProcess();

  const documented = (await operationsOf(server)).map(({ name }) =>
    name.replace(' ', ' /api/v1').replace(/{(\w+)}/g, ':$1'),
  );
  const unique = new Set(served.map((route) => route.replace(/^HEAD/, 'GET')));
  expect([...unique].filter((route) => !documented.includes(route)).sort()).toEqual(outsideTheDocument);
});

test("every route refuses no token, a lower role and another namespace's token, and records each refused write", async () => {
  const server = await startServerInProcess();
  await createTeam(server, 'red');
  const blue = await createTeam(server, 'blue');
  const tokens = await Promise.all(roles.map((role) => withToken(server, { role })));
  const operations = await operationsOf(server);
  const before = (await server.api.call('GET /audit')).entries.length;

  for (const { name, isWrite, role, fleetWide, query } of operations) {
    // A request that is let in fails on this parameter, so none changes anything.
    const line = `${fill(name, { namespace: 'red' })}?unknown=1`;
    const [method, path] = line.split(' ');
    expect((await exchange(server.config, `/api/v1${path}`, { method })).status, name).toBe(401);
    for (const [rank, { api }] of tokens.entries()) {
      expect((await api.send(line)).status, `${name} as ${roles[rank]}`).toBe(rank < roles.indexOf(role) ? 403 : 400);
    }
    if (isWrite) expect(role, name).not.toBe('viewer');
    const isForeign = fleetWide || name.includes('{namespace}');
    expect((await blue.api.send(line)).status, name).toBe(isForeign ? 403 : 400);
    if (isWrite && !isForeign) expect(writesThatMindTheLimit).toContain(name);
    if (!isWrite && query.includes('namespace'))
      expect((await blue.api.send(`${line}&namespace=red`)).status, name).toBe(403);
  }

  const { entries } = await server.api.call('GET /audit');
  const recorded = entries.slice(0, -before).filter(({ action }) => !action.startsWith('GET'));
  expect(recorded).toHaveLength(operations.filter(({ isWrite }) => isWrite).length * (roles.length + 2));
  expect(new Set(recorded.map(({ outcome }) => outcome))).toEqual(new Set(['refused']));
});

test('no read shows a limited token anything of another namespace, even on a host that they share', async () => {
  const server = await startServerInProcess();
  const [red, blue] = [await createTeam(server, 'red'), await createTeam(server, 'blue')];
  const shared = await joinScripted(server, 'shared', { labels: { red: 'yes', blue: 'yes' } });
  await joinScripted(server, 'private-host', { labels: { red: 'yes' } });
  await expect.poll(async () => Object.values(await server.states())).toEqual(['converged', 'converged']);
  await red.api.call('PUT /namespaces/red/secrets/private-secret', { value: 'x' });
  await red.api.call('PUT /namespaces/red/hosts/shared/store/key', { value: 'private-value' });
  await withToken(red, { name: 'private-token', role: 'viewer' });
  const waiting = { target: 'all', requires: ['false'], resources: [file('/private-later', '')] };
  const { plan: redPlan } = await red.apply(
    {
      policies: {
        'private-policy': { target: 'all', resources: [file('/private-file', '')] },
        'private-wait': waiting,
      },
      tasks: { 'private-task': { steps: [file('/private-step', '')] } },
    },
    'wait&message=private-message',
  );
  const { plan } = await blue.apply({
    policies: { app: { target: 'all', resources: [file('/blue', '')] } },
    outputs: { names: "{{ fleet('all') | map(attribute='name') | list }}" },
  });
  await blue.api.call('PUT /namespaces/blue/hosts/shared/store/key', { value: 1 });
  await red.api.call('POST /hosts/shared/pause', {
    for: '1h',
    resource: 'file:/private-file',
    reason: 'private-reason',
  });
  await expect.poll(() => shared.catalog.holds).toHaveLength(1);
  const about = { namespace: 'red', policy: 'private-policy' };
  const { version, id, policies } = shared.catalog;
  const drifted = { id: 'file:/private-file', appliedVersion: 1, status: 'drifted', diff: 'private-diff' };
  const { revision, digest } = policies.find(({ policy }) => policy === about.policy);
  shared.link.send({ type: 'refusal', code: 'malformed', message: 'private-refusal' });
  await shared.report({
    full: false,
    agent: {
      ...{ catalog: { version, id }, appliedVersion: version },
      holds: [{ resource: 'file:/private-file', reason: 'private-hold', until: Date.now() + 1e6, by: 'root' }],
      problems: [{ code: 'catalog-refused', message: 'private-problem', fatal: false }],
    },
    policies: [{ ...about, revision, digest, appliedVersion: version, status: 'drifted', resources: [drifted] }],
    operations: [
      {
        ...about,
        id: 'a',
        resource: drifted.id,
        version,
        action: 'update',
        cause: 'drift',
        outcome: 'succeeded',
        at: 0,
      },
    ],
  });
  await expect.poll(async () => JSON.stringify(await server.show('shared'))).toContain('private-refusal');

  await red.api.call('POST /namespaces/red/runs', { target: 'all', command: 'private-command' });
  const run = await blue.api.call('POST /namespaces/blue/runs', { target: 'all', command: 'true' });

  const values = { namespace: 'blue', host: 'shared', key: 'key', plan: plan.id, id: run.id };
  for (const { name, isWrite, fleetWide, query } of await operationsOf(server)) {
    if (isWrite || fleetWide) continue;
    const reply = await blue.api.call(
      `${fill(name, values)}${query.includes('follow') ? '?follow=false&after=0' : ''}`,
    );
    expect(JSON.stringify(reply), name).not.toContain('private');
  }
  expect((await blue.api.send(`GET /namespaces/blue/plans/${redPlan.id}`)).status).toBe(404);
  expect((await blue.api.send(`POST /namespaces/blue/revisions?plan=${redPlan.id}`)).status).toBe(404);
  for (const path of ['/hosts/private-host', '/namespaces/blue/hosts/private-host/store']) {
    expect((await blue.api.send(`GET ${path}`)).status).toBe(404);
  }
  for (const filter of ['policy=red/private-policy', 'policy=private-policy', 'state=blocked']) {
    expect((await server.api.call(`GET /hosts?${filter}`)).hosts, filter).not.toEqual([]);
    expect((await blue.api.call(`GET /hosts?${filter}`)).hosts, filter).toEqual([]);
  }
  expect((await blue.api.call('GET /summary')).states).toEqual({ converged: 1 });
});
