import { chmodSync, cpSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { file, folder, siteOf } from '../support/sites.ts';

const webTier = (workers) =>
  folder({
    'inventory.yaml': `
data: { app: { port: 8080, workers: ${workers} } }
groups: { web: { labels: { role: web } } }
hosts: { web-3: { data: { app: { port: 8083 } } } }`,
    'web.yaml': `
policies:
  web:
    target: web
    resources:
      - { type: directory, name: /etc/nginx/sites-enabled, mode: 755, purge: true }
      - type: file
        name: /etc/nginx/nginx.conf
        template: nginx.conf.j2
        mode: 0644
        validate: grep -Eq '^worker_processes [0-9]+;' %s
        notify: exec:reload
      - { type: file, name: /etc/nginx/sites-available/app, template: app.j2, notify: exec:reload }
      - { type: symlink, name: /etc/nginx/sites-enabled/app, target: ../sites-available/app, notify: exec:reload }
      - { type: file, name: /var/www/index.html, source: index.html }
      - { type: line, name: own name, path: /etc/hosts, line: "127.0.1.1 {{ host.name }}", create: true }
      - { type: exec, name: reload, command: echo reloaded >> reloads, on_notify: true }
      - { type: check, name: configured, command: test -e etc/nginx/sites-enabled/app }`,
    'templates/nginx.conf.j2': 'worker_processes {{ data.app.workers }};\nhttp { include sites-enabled/*; }\n',
    'templates/app.j2': 'server { listen {{ data.app.port }}; server_name {{ host.name }}; }\n',
    'files/index.html': '<h1>{{ as it is }}</h1>\n',
  });

test('three agents converge on a web tier, a second apply changes nothing, and a bad config is kept out', async () => {
  const web = { role: 'web' };
  const fleet = await startFleet({ hosts: { 'web-1': web, 'web-2': web, 'web-3': web } });

  const first = await fleet.apply(webTier(4));

  const planned = [...Array(6).fill('create'), 'run', 'unknown'];
  expect(first.plan.hosts.map(({ changes }) => changes.map(({ action }) => action))).toEqual([
    planned,
    planned,
    planned,
  ]);
  expect(await fleet.states()).toEqual({ 'web-1': 'converged', 'web-2': 'converged', 'web-3': 'converged' });
  expect(fleet.hosts().map((host) => host.read('/etc/nginx/sites-enabled/app'))).toEqual([
    'server { listen 8080; server_name web-1; }\n',
    'server { listen 8080; server_name web-2; }\n',
    'server { listen 8083; server_name web-3; }\n',
  ]);
  expect(fleet.host('web-1').read('/var/www/index.html')).toBe('<h1>{{ as it is }}</h1>\n');
  const [status, operations] = [await fleet.status(), await fleet.operations()];

  const second = await fleet.apply(webTier(4));

  expect(second).toMatchObject({ revision: 1, unchanged: true });
  expect(second.plan.hosts.flatMap(({ changes, drift }) => [...changes, ...drift])).toEqual([]);
  expect([await fleet.status(), await fleet.operations()]).toEqual([status, operations]);

  const bad = await fleet.tryApply(webTier('many'));

  expect(bad.body).toMatchObject({ status: 409, code: 'not-converged' });
  for (const host of fleet.hosts()) {
    expect(host.read('/etc/nginx/nginx.conf')).toContain('worker_processes 4;');
    expect(host.linesOf('/reloads')).toHaveLength(1);
  }
});

test('drift is repaired by events: online, offline, and after a restart while offline. Each is reported once', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  await fleet.apply(siteOf(file('/etc/motd', 'declared\n', { mode: '0640' })));
  const motd = () => [host.read('/etc/motd'), statSync(host.pathOf('/etc/motd'), { throwIfNoEntry: false })?.mode];
  const heals = () => expect.poll(motd).toEqual(['declared\n', 0o100640]);
  const repairs = async () => (await fleet.operations('cause=drift')).map(({ action, diff }) => `${action} ${diff}`);

  host.write('/etc/motd', 'by hand\n');
  await heals();
  chmodSync(host.pathOf('/etc/motd'), 0o666);
  await heals();
  host.remove('/etc/motd');
  await heals();
  await expect
    .poll(repairs)
    .toEqual([expect.stringMatching(/^update/), expect.stringContaining('0666'), expect.stringMatching(/^create/)]);

  expect((await fleet.server.stop())?.code).toBe(0);
  chmodSync(host.pathOf('/etc/motd'), 0o600);
  await heals();
  await host.stop();
  host.write('/etc/motd', 'while it was down\n');
  host.start();
  await heals();
  await fleet.server.start();

  await expect
    .poll(async () => (await repairs()).slice(3))
    .toEqual([expect.stringContaining('0600'), expect.stringContaining('-while it was down')]);
  await host.kill();
  host.start();
  await expect.poll(async () => (await fleet.show('web-1')).epoch).toBeGreaterThan(2);
  await fleet.untilConnected();
  expect((await fleet.api.call('GET /drift')).repaired).toHaveLength(5);
});

test('with enforce: false, drift is shown and left', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const site = (enforce) => ({ policies: { app: { target: 'all', enforce, resources: [file('/a', 'declared\n')] } } });
  await fleet.apply(site(true));
  await fleet.apply(site(false));

  fleet.host('web-1').write('/a', 'by hand\n');

  await expect
    .poll(async () => (await fleet.api.call('GET /drift')).drift)
    .toMatchObject([{ host: 'web-1', resource: 'file:/a', diff: expect.stringContaining('-by hand') }]);
  expect(await fleet.states()).toEqual({ 'web-1': 'drifted' });
  expect((await fleet.tryApply(site(true), 'fail-on-drift')).body.code).toBe('gate-refused');
  expect(fleet.host('web-1').read('/a')).toBe('by hand\n');
});

test('a restart that is owed survives a SIGKILL of the agent', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  const untilReleased = 'touch waiting; for i in $(seq 1200); do [ -e released ] && break; sleep 0.05; done';
  await fleet.apply(
    siteOf(
      file('/etc/app.conf', 'new\n', { notify: 'exec:restart' }),
      { type: 'exec', name: 'slow', command: untilReleased, creates: '/released' },
      { type: 'exec', name: 'restart', command: 'echo restarted >> restarts', on_notify: true },
    ),
    '',
  );
  await expect.poll(() => host.read('/waiting')).toBe('');

  await host.kill();
  expect([host.read('/etc/app.conf'), host.read('/restarts')]).toEqual(['new\n', undefined]);
  host.write('/released', '');
  host.start();

  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
  expect(host.linesOf('/restarts')).toEqual(['restarted']);
});

test('a SIGKILL of the server loses no revision and no operation', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const files = (content) => siteOf(...Array.from({ length: 20 }, (_, index) => file(`/etc/f${index}`, content)));
  await fleet.apply(files('one'));
  const acknowledged = await fleet.operations();
  await fleet.apply(files('two'), '');

  await fleet.server.kill();
  await fleet.server.start();

  expect((await fleet.history()).map(({ revision }) => revision)).toEqual([2, 1]);
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
  const operations = await fleet.operations();
  expect(operations.slice(0, 20)).toEqual(acknowledged);
  expect(
    operations
      .slice(20)
      .map(({ resource }) => resource)
      .sort(),
  ).toEqual(acknowledged.map(({ resource }) => resource).sort());
});

test("a server on an older copy of its data doesn't roll the fleet back, even with higher versions", async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const { server } = fleet;
  const copy = path.join(fleet.folder, 'copy');
  await fleet.apply(siteOf(file('/version', 'old')));
  await server.stop();
  cpSync(server.dataDir, copy, { recursive: true });
  await server.start();
  await fleet.join('web-2');
  await fleet.untilConnected();
  await fleet.apply(siteOf(file('/version', 'new')));
  const held = (await fleet.show('web-1')).catalogVersion;

  await server.stop();
  rmSync(server.dataDir, { recursive: true });
  cpSync(copy, server.dataDir, { recursive: true });
  await fleet.host('web-1').stop();
  await server.start();
  for (const content of ['fork 1', 'fork 2', 'fork 3']) await fleet.apply(siteOf(file('/version', content)));
  expect((await fleet.show('web-1')).catalogVersion).toBeGreaterThan(held);
  fleet.host('web-1').start();
  await expect.poll(fleet.states).toEqual({ 'web-1': 'ahead', 'web-2': 'ahead' });
  await fleet.apply(siteOf(file('/version', 'fork 4')));

  for (const host of fleet.hosts()) {
    host.write('/version', 'by hand');
    await expect.poll(() => host.read('/version')).toBe('new');
  }

  expect(await fleet.api.call('POST /resync')).toEqual({ resynced: ['web-1'], unknown: ['web-2'] });
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged', 'web-2': 'ahead' });
  expect(fleet.hosts().map((host) => host.read('/version'))).toEqual(['fork 4', 'new']);
  await fleet.api.call('POST /hosts/web-2/resync');
  await expect.poll(() => fleet.host('web-2').read('/version')).toBe('fork 4');
});

test('a clone is refused and reported, and an agent that lost its journal carries on without running a command again', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  await fleet.apply(siteOf({ type: 'exec', name: 'once', command: 'echo ran >> runs' }, file('/a', 'declared')));
  await host.stop();
  const clone = agentProcess(path.join(fleet.folder, 'clone'), 'web-1', await fleet.joinToken());
  cpSync(host.stateDir, clone.stateDir, { recursive: true });
  host.start();
  await expect.poll(async () => (await fleet.show('web-1')).epoch).toBe(2);

  clone.start();
  await expect.poll(async () => (await fleet.show('web-1')).problems).toMatchObject([{ code: 'clone' }]);
  expect(await fleet.show('web-1')).toMatchObject({ connected: true, epoch: 2 });
  await clone.kill();

  await host.kill();
  rmSync(path.join(host.stateDir, 'journal'), { recursive: true });
  host.remove('/a');
  host.start();
  await expect.poll(() => host.read('/a')).toBe('declared');
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
  expect(host.linesOf('/runs')).toEqual(['ran']);
});
