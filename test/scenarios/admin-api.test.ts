import { execFileSync } from 'node:child_process';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { gzipSync } from 'node:zlib';
import { startServer } from '@trueup/server/server';
import { routes } from '@trueup/shared/api/routes';
import { silentLog } from '@trueup/shared/log';
import { Ajv } from 'ajv';
import { expect, onTestFinished, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { joinManyScripted, joinScripted, numbered } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf, uploadOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { writeFiles } from '../support/trueup-command.ts';

const revisions = 'POST /namespaces/default/revisions';

test('a bad site is refused whole, with the place and the fix of every error, and the fleet stays as it was', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1']);
  await server.apply(siteOf(file('/a', '')));
  const before = await server.status();
  const resources = ['{ type: file, name: /a, ownr: root }', '{ type: flie, name: /b }', '{ type: file, name: /fine }'];

  const reply = await server.tryApply(
    `policies:\n  app:\n    target: all\n    resources:\n${resources.map((each) => `      - ${each}\n`).join('')}`,
  );

  expect([reply.status, reply.headers['content-type']]).toEqual([
    422,
    expect.stringContaining('application/problem+json'),
  ]);
  expect(reply.body.errors).toMatchObject([
    { file: 'site.yaml', line: 5, message: expect.stringContaining('"owner"') },
    { file: 'site.yaml', line: 6, message: expect.stringContaining('"file"') },
  ]);
  expect([await server.status(), (await server.history()).length]).toEqual([before, 1]);
});

test('a folder is the same site however tar packed it', async () => {
  const server = await startServerInProcess();
  const top = temporaryFolder();
  const site = JSON.stringify(siteOf({ type: 'file', name: '/a', source: 'a' }));
  writeFiles(top, { 'site/site.json': site, 'site/files/a': 'a', 'site/.git/config.yaml': '[', 'site/README.md': '' });
  const tar = (...args) => execFileSync('tar', ['-c', ...args], { cwd: top });
  const apply = async (body) => (await server.api.send(revisions, body, { 'content-type': 'application/x-tar' })).body;

  expect(await apply(tar('-C', 'site', '.'))).toMatchObject({ revision: 1, unchanged: false });
  expect(await apply(tar('site'))).toMatchObject({ unchanged: true });
  expect(await apply(gzipSync(tar('site')))).toMatchObject({ unchanged: true });
  expect(await apply((await uploadOf(folder({ '../site.json': site })))[0])).toMatchObject({
    status: 400,
    detail: expect.stringContaining('outside'),
  });
  expect(await apply(tar('site').subarray(0, 700))).toMatchObject({ status: 400 });
  expect(await apply(Buffer.alloc(2000, 'not a tar file'))).toMatchObject({ status: 400 });
});

test.each([
  ['GET /hosts?stat=failed', undefined, 400, 'Did you mean "state"'],
  ['GET /hosts?state=broken', undefined, 400, 'converged, converging'],
  ['GET /hosts/nobody', undefined, 404, 'no host "nobody"'],
  ['GET /hosts/%00', undefined, 400, 'path'],
  ['GET /hosts/%zz', undefined, 400, 'url'],
  ['GET /operations?cursor=x', undefined, 400, 'not a number'],
  ['GET /namespaces/other/revisions', undefined, 404, 'no namespace "other"'],
  ['GET /nothing', undefined, 404, 'openapi.json'],
  ['POST /join-tokens', { tll: '1h' }, 400, 'Did you mean "ttl"'],
  ['POST /join-tokens', { ttl: 'soon' }, 400, 'a duration such as'],
  ['POST /join-tokens', { ttl: '999999999d' }, 400, 'a duration such as'],
  ['POST /join-tokens', { name: 'web-[9:1]' }, 400, 'low to high'],
  ['POST /join-tokens', '{', 400, 'not JSON'],
  [revisions, 'policies: {}', 415, 'application/yaml'],
  [revisions, undefined, 400, 'Send a site'],
])('%s with %j is a %i problem that says: %s', async (line, body, status, detail) => {
  const { api } = await startServerInProcess();
  expect((await api.send(line, body)).body).toMatchObject({ status, detail: expect.stringContaining(detail) });
});

test('lists page by cursor, and filter by state, label, policy, fact and package', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, numbered('web', 5), { labels: { role: 'web' } });
  const db = await joinScripted(server, 'db', { labels: { role: 'WEB%' }, facts: { os: { family: 'debian' } } });
  await db.report({ packages: { openssl: '1:3.0.9-1', lib: '2', 'lib:i386': '1' } });
  db.statusOf = () => 'failed';
  await server.tryApply({ policies: { data: { target: 'db', resources: [file('/a', '')] } } });
  const names = async (query) => {
    const pages = [await server.api.call(`GET /hosts?limit=2&${query}`)];
    while (pages.at(-1).nextCursor)
      pages.push(await server.api.call(`GET /hosts?limit=2&${query}&cursor=${pages.at(-1).nextCursor}`));
    return pages.flatMap(({ hosts }) => hosts.map(({ name }) => name));
  };

  expect(await names('label=role=web')).toEqual(numbered('web', 5));
  for (const query of [
    'state=failed',
    'policy=data',
    'search=d',
    'fact=os.family=debian',
    'fact=os',
    'package=openssl&below=3.0.11',
    'package=lib&below=2',
  ]) {
    expect(await names(query), query).toEqual(['db']);
  }
  for (const query of ['connected=false', 'fact=constructor', 'package=openssl&below=3.0.9-1', 'package=toString']) {
    expect(await names(query), query).toEqual([]);
  }
  expect((await server.api.call('GET /hosts?package=lib')).unreported).toEqual(numbered('web', 5));
  expect((await server.api.send('GET /hosts?package=lib&below=')).status).toBe(400);
});

test("a package's version is compared in the order of its host's package manager", async () => {
  const server = await startServerInProcess();
  for (const [name, family, kernel] of [
    ['unpatched', 'redhat', '5.14.0-427.el9'],
    ['patched', 'redhat', '5.14.0-427.13.1.el9_4'],
    ['debian', 'debian', '5.14.0-427.el9'],
  ]) {
    await (await joinScripted(server, name, { facts: { os: { family } } })).report({ packages: { kernel } });
  }
  const hostsWith = async (bound) =>
    (await server.api.call(`GET /hosts?package=kernel&${bound}`)).hosts.map(({ name }) => name);

  expect(await hostsWith('older-than=5.14.0-427.13.1.el9_4')).toEqual(['unpatched']);
  expect(await hostsWith('older-than=5.14.0-427.el9')).toEqual([]);
  // This one has dpkg's order everywhere, as it had when it was released.
  expect(await hostsWith('below=5.14.0-427.el9')).toEqual(['patched']);
});

test('writes honour If-Match', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['web-1']);
  const key = '/namespaces/default/hosts/web-1/store/key';
  await server.api.call(`PUT ${key}`, { value: 0 });
  const [site, yaml] = await uploadOf(siteOf(file('/a', '')));

  for (const [read, write, body, headers] of [
    ['GET /namespaces/default/revisions', revisions, site, yaml],
    ['GET /hosts/web-1', 'PATCH /hosts/web-1/labels', { role: 'web' }],
    [`GET ${key}`, `PUT ${key}`, { value: 1 }],
  ]) {
    const conditional = { ...headers, 'if-match': (await server.api.send(read)).headers.etag };
    expect((await server.api.send(write, body, conditional)).status, write).toBe(200);
    expect((await server.api.send(write, body, conditional)).status, write).toBe(412);
  }
});

test('the event stream is live, and resumes where it was left', async () => {
  const server = await startServerInProcess();
  const follow = (headers = {}) => {
    const { url, ca, token } = server.config;
    const seen = { text: '' };
    const stream = request(
      `${url}/api/v1/events?type=host.enrolled`,
      { ca, headers: { authorization: `Bearer ${token}`, ...headers } },
      (response) =>
        response.on('error', () => {}).on('data', (data) => Object.assign(seen, { text: seen.text + data })),
    );
    stream.on('error', () => {}).end();
    onTestFinished(() => void stream.destroy());
    return Object.assign(seen, {
      events: () => [...seen.text.matchAll(/^data: (.*)\n\n/gm)].map(([, json]) => JSON.parse(json)),
    });
  };
  await joinScripted(server, 'before');
  const live = follow();
  await expect.poll(() => live.text).not.toBe('');

  await joinScripted(server, 'first');
  await joinScripted(server, 'second');

  await expect.poll(live.events).toMatchObject([{ host: 'first' }, { host: 'second' }]);
  await expect
    .poll(follow({ 'last-event-id': String(live.events()[0].id) }).events)
    .toMatchObject([{ host: 'second' }]);
});

test('the OpenAPI document has every route, and replies fit its schemas', async () => {
  const server = await startServerInProcess();
  const [host] = await joinManyScripted(server, ['web-1']);
  await server.apply({ ...siteOf(file('/a', '1')), data: { a: 1 }, outputs: { a: '{{ data.a }}' } });
  const { plan } = await server.apply({
    ...siteOf(file('/a', '2')),
    data: { a: 1 },
    outputs: { a: '{{ data.a }}' },
    rollout: { canary: 1 },
  });
  await server.api.call('PUT /namespaces/default/hosts/web-1/store/key', { value: [1] });
  const repair = {
    id: 'a',
    namespace: 'default',
    policy: 'app',
    resource: 'file:/a',
    version: 1,
    action: 'update',
    cause: 'drift',
    outcome: 'succeeded',
    at: 0,
  };
  await host.report({ operations: [repair] });
  const { paths } = (await exchange(server.config, '/api/v1/openapi.json')).body;
  expect(Object.values(paths).flatMap(Object.keys)).toHaveLength(Object.keys(routes).length);

  const { id } = await server.api.call('POST /namespaces/default/runs', { target: 'all', command: 'true' });
  const values = { namespace: 'default', host: 'web-1', key: 'key', revision: '2', plan: plan.id, id };
  const ajv = new Ajv({ strict: false });
  for (const [template, { get }] of Object.entries(paths)) {
    const schema = get?.responses[200].content['application/json']?.schema;
    if (!schema) continue;
    const reply = await server.api.call(
      `GET ${template.replace('/api/v1', '').replace(/{(\w+)}/g, (_all, name) => values[name])}`,
    );
    expect(ajv.validate(schema, reply) || ajv.errorsText(), template).toBe(true);
  }
  expect((await server.api.send('GET /namespaces/default/revisions/9/diff')).body.detail).toContain('no revision 9');
  expect((await server.api.call('GET /namespaces/default/revisions/2/diff')).files).toMatchObject([
    { diff: expect.stringMatching(/\+ +"content": "2"/) },
  ]);
  expect((await server.api.call('GET /drift/history')).buckets.at(-1).repairs).toBe(1);
});

test('a server that cannot start says why in one sentence', async () => {
  const running = await startServerInProcess({ database: undefined });
  const start = (options) =>
    startServer({ dataDir: temporaryFolder(), listen: '127.0.0.1:0', log: silentLog, ...options });
  for (const name of ['admin.json', 'master.key']) expect(statSync(`${running.dataDir}/${name}`).mode & 0o077).toBe(0);

  await expect(start({ listen: new URL(running.config.url).host })).rejects.toThrow(/the port is in use/);
  await expect(start({ listen: 'nowhere' })).rejects.toThrow(/is not HOST:PORT/);
  await expect(start({ dataDir: `${running.dataDir}/admin.json/below` })).rejects.toThrow(/can't be written/);
  await expect(start({ dataDir: running.dataDir })).rejects.toThrow(/Another server is using/);

  await running.stop();
  const key = readFileSync(`${running.dataDir}/master.key`);
  writeFileSync(`${running.dataDir}/master.key`, 'b3RoZXI=');
  await expect(start({ dataDir: running.dataDir })).rejects.toThrow(/master.key/);
  writeFileSync(`${running.dataDir}/master.key`, key);
  await running.start();
  expect(await running.status()).toEqual([]);
});

test('a question about a package names every host that has not reported its packages, however small the page', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['a', 'b', 'c']);
  for (const name of ['openssl', '']) {
    expect(await server.api.call(`GET /hosts?package=${name}&limit=1`)).toEqual({
      hosts: [],
      unreported: ['a', 'b', 'c'],
    });
  }
});
