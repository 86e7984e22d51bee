// A fleet that a release has run for a while, caught with every kind of stored state and of unfinished work.
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { type Fleet, type Host, startFleet } from '../support/fleet.ts';
import type { Release } from '../support/releases.ts';
import { file, folder, type Site } from '../support/sites.ts';
import { recordProvider } from './record-provider.fixture.ts';

/** Commands leave a line in `logs/NAME` each time they run. */
export const logged = (name: string, log = name, rest = {}) => ({
  type: 'exec',
  name,
  command: `echo ran >> logs/${log}`,
  ...rest,
});

/** It goes on while `gates/NAME` exists, so it also ends when a test's folder is removed. */
export const gated = (name: string) => ({
  type: 'exec',
  name,
  command: `echo ran >> logs/${name}; while [ -e gates/${name} ]; do sleep 0.1; done`,
});

const on = (target: string, resources: object[], rest = {}) => ({ target, resources, ...rest });

/** Both namespaces have these two commands. Each notifies only one of them. */
const notifiable = (namespace: string) =>
  ['reload', 'rotate'].map((name) => logged(name, `${name}-${namespace}`, { on_notify: true }));

/** From revision 2 on, `leaving` is gone and the files that notify are changed. */
export function defaultSite(release: Release, revision: number, { borrowed = true } = {}): Site {
  const replacing = [
    file('/etc/borrowed', 'managed', { mode: '0644' }),
    file('/etc/added', 'managed'),
    { type: 'line', name: 'port', path: '/etc/edited', match: '^port ', line: 'port 2222' },
    { type: 'record', name: 'www', value: 'managed' },
  ];
  const policies = {
    base: on(
      'all',
      [
        { type: 'directory', name: '/srv', mode: '0750' },
        { type: 'file', name: '/srv/large', source: 'large' },
        { type: 'file', name: '/etc/motd', template: 'motd.j2' },
        file('/etc/password', "{{ secret('password') }}", { mode: '0600' }),
        logged('setup'),
        logged('seal', 'seal', { command: "echo ran >> logs/seal # {{ secret('password') }}" }),
        logged('identify', 'identify', { command: 'echo ran >> logs/identify; echo id-$$', remember: 'id' }),
        file('/etc/id', '{{ store.id }}'),
      ],
      { confirm_within: '10m' },
    ),
    held: on('all', [file('/etc/held-by-server', 'declared'), file('/etc/held-on-host', 'declared')]),
    app: on('web-*', [file('/etc/app', `revision ${revision}`, { notify: 'exec:reload' }), ...notifiable('default')]),
    waiting: on('web-*', [
      file('/etc/worker', `revision ${revision}`, { notify: 'exec:restart' }),
      file('/etc/queue', '{{ store.queue }}'),
      logged('restart', 'restart', { on_notify: true, after: 'file:/etc/queue' }),
    ]),
    migration: on('web-*', [gated('migrate')]),
    blocked: on('all', [file('/etc/unblocked', 'now')], { requires: 'facts.custom.ready | default(false)' }),
    ...(borrowed && { borrowed: on('all', replacing, { on_remove: 'revert' }) }),
    ...(revision === 1 && { leaving: on('db-*', [file('/etc/leaving', 'managed')], { on_remove: 'revert' }) }),
  };
  const site = {
    data: { greeting: 'Hello' },
    groups: { web: { hosts: 'web-*', data: { greeting: 'Welcome' } } },
    providers: { record: { program: 'record.cjs', schema: { properties: { value: {}, state: {} } } } },
    outputs: { hosts: "{{ fleet('web') | map(attribute='name') | list }}" },
    policies,
  };
  return folder({
    'site.json': JSON.stringify(site, null, 1),
    'templates/motd.j2': '{{ data.greeting }} to {{ host.name }}.\n',
    'files/large': 'Too large to travel inside a catalog.\n'.repeat(50_000),
    'files/record.cjs': recordProvider(release),
  });
}

export const shopSite = (revision: number, ...more: object[]) => ({
  policies: {
    // `setup` has the id and the text of a command in the default namespace.
    base: on('web-*', [logged('setup'), file('/etc/shop-key', "{{ secret('key') }}"), ...more]),
    app: on('web-*', [file('/etc/shop', `revision ${revision}`, { notify: 'exec:rotate' }), ...notifiable('shop')]),
  },
});

export const plannedShopSite = shopSite(2, file('/etc/planned', 'planned'));

export const rollingSite = (revision: number) => ({
  ...(revision > 1 && { rollout: { canary: 1, batch: 1 } }),
  policies: {
    kernel: on('web-*', [...(revision > 1 ? [gated('upgrade')] : []), file('/etc/kernel', `revision ${revision}`)]),
  },
});

/** Applies a site without insisting on success, as some hosts fail on purpose, and waits until they can get no further. */
export async function applyAndSettle(fleet: Fleet, namespace: string, site: Site) {
  const applied = await fleet.in(namespace).apply(site, '');
  await untilSettled(fleet, namespace, applied.rollout);
  return applied;
}

export async function untilSettled(fleet: Fleet, namespace: string, rollout: number): Promise<void> {
  await expect
    .poll(() => fleet.api.call(`GET /namespaces/${namespace}/progress?rollout=${rollout}&unconverged`))
    .toMatchObject({ settled: true });
}

/** What the server says of one resource. */
export const statusOf = (fleet: Fleet, host: Host, id: string) => async () =>
  (await fleet.show(host.name)).resources.find((resource) => resource.id === id)?.status;

export async function runOnHost(host: Host, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await host.command(...args);
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

async function startWebhookReceiver() {
  const deliveries: { headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    deliveries.push({ headers: request.headers, body: await text(request) });
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { deliveries, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook` };
}

/** What was on each machine before Trueup came. */
export const originals = {
  'etc/borrowed': 'original',
  'etc/edited': 'port 22\nprotocol 2\n',
  'etc/leaving': 'original',
  'records/www': 'original',
};

async function grantAccess({ api }: Fleet) {
  for (const name of ['shop', 'rolling']) await api.call('POST /namespaces', { name, grants: [{ name: 'web-*' }] });
  await api.call('PUT /namespaces/default/secrets/password', { value: 'hunter2' });
  await api.call('PUT /namespaces/shop/secrets/key', { value: 'first key' });
  const shop = await api.call('POST /tokens', { name: 'shop', role: 'operator', namespaces: ['shop'], ttl: '30d' });
  const revoked = await api.call('POST /tokens', { name: 'revoked', role: 'admin' });
  await api.call('DELETE /tokens/revoked');
  const join = await api.call('POST /join-tokens', { labels: { joined: 'late' } });
  return { shop: shop.token, revoked: revoked.token, join: join.token };
}

/** Kills the agent during the migration, which is `unknown` from then on. */
async function interruptMigration(fleet: Fleet, host: Host): Promise<void> {
  await expect.poll(() => host.linesOf('logs/migrate')).toHaveLength(1);
  // No other command is to be interrupted with it.
  await expect
    .poll(async () => (await fleet.show(host.name)).policies.filter(({ status }) => status === 'converging'))
    .toMatchObject([{ policy: 'migration' }]);
  await expect.poll(statusOf(fleet, host, 'file:/etc/id')).toBe('converged');
  await host.kill();
  host.remove('gates/migrate');
  host.start();
  await expect.poll(statusOf(fleet, host, 'exec:migrate')).toBe('unknown');
}

/** A web host has single resources held, from both sides. A db host is held whole, by itself or by the server. */
async function hold(fleet: Fleet, host: Host): Promise<void> {
  const byServer = (resource?: string) =>
    fleet.api.call(`POST /hosts/${host.name}/pause`, { for: '3d', reason: 'audit', resource });
  const onHost = (...flags: string[]) => runOnHost(host, 'pause', '--for', '3d', '--reason', 'incident', ...flags);
  if (host.name === 'db-1') await onHost();
  else if (host.name === 'db-2') await byServer();
  else {
    for (const resource of ['file:/etc/held-by-server', 'exec:reload']) await byServer(resource);
    for (const resource of ['file:/etc/held-on-host', 'exec:rotate']) await onHost('--resource', resource);
  }
  await expect
    .poll(() => fleet.show(host.name))
    .toSatisfy(({ catalogVersion, appliedVersion }) => appliedVersion === catalogVersion);
  for (const name of ['/etc/held-by-server', '/etc/held-on-host']) {
    host.write(name, 'by hand');
    await expect.poll(statusOf(fleet, host, `file:${name}`)).toBe('drifted');
  }
}

export async function startReleasedFleet(release: Release) {
  const fleet = await startFleet({ hosts: ['db-1', 'db-2', 'web-1', 'web-2', 'web-3'], build: release });
  const webs = fleet.hosts().filter(({ name }) => name.startsWith('web-'));
  const dbs = fleet.hosts().filter(({ name }) => name.startsWith('db-'));
  for (const host of fleet.hosts()) {
    for (const [name, content] of Object.entries({ ...originals, 'logs/.keep': '' })) host.write(name, content);
    chmodSync(host.pathOf('etc/borrowed'), 0o640);
  }
  const tokens = await grantAccess(fleet);
  const receiver = await startWebhookReceiver();
  const { secret } = await fleet.api.call('POST /webhooks', { name: 'chat', url: receiver.url, topics: ['rollout'] });
  await fleet.api.call('PUT /namespaces/default/hosts/web-1/store/colour', { value: { name: 'blue' } });

  // The store has no `queue`, so `restart` is owed from the first revision on.
  for (const host of webs) host.write('gates/migrate', '');
  const first = await fleet.apply(defaultSite(release, 1), 'message=first');
  await Promise.all(webs.map((host) => interruptMigration(fleet, host)));
  await untilSettled(fleet, 'default', first.rollout);
  await fleet.in('shop').apply(shopSite(1));
  await fleet.in('rolling').apply(rollingSite(1));

  // Under these holds, the second revisions leave notifications owed, and the revert of /etc/leaving undone.
  await Promise.all(fleet.hosts().map((host) => hold(fleet, host)));
  await applyAndSettle(fleet, 'default', defaultSite(release, 2));
  await applyAndSettle(fleet, 'shop', shopSite(2));

  await fleet.api.call('PUT /namespaces/shop/secrets/key', { value: 'second key' });
  const plan = await fleet.in('shop').plan(plannedShopSite);

  // The canary has passed, web-2 is in the middle of its step, and web-3 waits.
  fleet.host('web-2').write('gates/upgrade', '');
  await fleet.in('rolling').apply(rollingSite(2), '');
  await expect.poll(() => fleet.host('web-2').linesOf('logs/upgrade')).toHaveLength(1);
  await expect
    .poll(async () => (await fleet.in('rolling').rollout()).hosts.map(({ status }) => status))
    .toEqual(['healthy', 'moving', 'waiting']);

  return { fleet, webs, dbs, tokens, plan, webhook: { secret, deliveries: receiver.deliveries } };
}

export type ReleasedFleet = Awaited<ReturnType<typeof startReleasedFleet>>;
