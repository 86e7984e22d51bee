// The commands of the example's README. Each host's packages are a dpkg status file in its folder, also for Red Hat.
import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { joinScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { trueupIn, writeFiles } from '../support/trueup-command.ts';
import { joinHost } from './example-host.fixture.ts';
import { contentsOf, copyOfExample } from './example-site.fixture.ts';
import { packagesIn } from './stand-ins.fixture.ts';

const [old, fixed, later] = ['3.0.11-1~deb12u2', '3.0.15-1~deb12u1', '3.0.16-1~deb12u1'];

async function startOperator() {
  const server = await startServerInProcess();
  return { server, trueup: trueupIn({ env: { TRUEUP_CONFIG: `${server.dataDir}/admin.json` } }) };
}

test('old libraries are found and patched in batches, and an offline host catches up', async () => {
  const { server, trueup } = await startOperator();
  const web = { role: 'web', packages: { libssl3: old }, running: ['nginx'] };
  const [newer, without, mail, web1, web2, away] = await Promise.all([
    joinHost(server, 'a-newer', { ...web, packages: { libssl3: later } }),
    joinHost(server, 'b-without', { role: 'other' }),
    joinHost(server, 'mail-1', {
      ...{ role: 'mail', family: 'redhat', running: ['postfix'] },
      packages: { 'openssl-libs': '1:3.0.7-27.el9' },
    }),
    ...['web-1', 'web-2', 'web-3'].map((name) => joinHost(server, name, web)),
  ]);
  await away.stop();
  const behind = async (name = 'libssl3', version = fixed, ...more) =>
    (await trueup.json('hosts', 'list', '--package', name, '--older-than', version, ...more)).hosts.map(
      ({ name }) => name,
    );
  expect(await behind()).toEqual(['web-1', 'web-2', 'web-3']);
  expect(await behind('openssl-libs', '3.2.2-6.el9_5.1', '--fact', 'os.major=9')).toEqual(['mail-1']);

  writeFiles(web1.root, { 'run/nginx.is-broken': '' });
  await trueup.text('namespace', 'create', 'patch', '--hosts', '*');
  const site = copyOfExample('emergency-patch', { 'rollout.soak': '0s', 'rollout.batch': 1 });
  const applied = await trueup.run('apply', site, '--namespace', 'patch', '--yes', '--wait');
  expect(applied.code).toBe(1);
  expect([mail.jobs, packagesIn(web2.root).libssl3]).toEqual([['restart postfix'], old]);
  expect(await trueup.text('hosts', 'list', '--policy', 'patch/patch', '--state', 'failed')).toMatch(
    /^web-1 +failed .*service:nginx/m,
  );

  rmSync(`${web1.root}/run/nginx.is-broken`);
  await trueup.text('hosts', 'retry', 'web-1');
  await expect.poll(server.states).toMatchObject({ 'web-1': 'converged' });
  await trueup.text('rollout', 'resume', '--namespace', 'patch');
  await expect.poll(server.in('patch').rollout).toMatchObject({ state: 'completed' });
  // Those that need nothing come first by name, and must not be the canary.
  const steps = (await server.in('patch').rollout()).hosts.map(({ name, step }) => `${step} ${name}`);
  expect(steps).toEqual(['1 mail-1', '2 web-1', '3 web-2', '0 web-3', '4 a-newer', '5 b-without']);
  expect([web1.jobs, web2.jobs]).toEqual([['restart nginx'], ['restart nginx']]);
  expect([packagesIn(newer.root), newer.jobs, packagesIn(without.root)]).toEqual([
    { libssl3: later },
    [],
    { base: '1' },
  ]);
  await expect.poll(behind).toEqual(['web-3']);
  const list = await trueup.text('hosts', 'list', '--package', 'libssl3', '--below', fixed);
  expect(list).toMatch(new RegExp(`^web-3 +pending +no .* ${old} .*\n\n1 host: `, 'm'));

  await away.start();
  await expect.poll(behind).toEqual([]);
  expect(away.jobs).toEqual(['restart nginx']);
});

test('an empty list that does not mean "all are patched" says so', async () => {
  const { server, trueup } = await startOperator();
  await (await joinScripted(server, 'patched')).report({ packages: { libssl3: fixed } });
  const ask = (name, version = fixed) => trueup.run('hosts', 'list', '--package', name, '--below', version);

  expect(await ask('libssl3')).toEqual({ code: 0, stdout: 'No host matches.\n', stderr: '' });
  expect((await ask('libssl')).stderr).toContain('has "libssl" in any version');
  expect(await ask('libssl3', '')).toMatchObject({ code: 1, stderr: expect.stringContaining('needs a version') });
  await joinScripted(server, 'mute');
  expect((await ask('libssl3')).stderr).toContain('having reported no packages: 1 host (mute)');
});

test('a service that the main site only reloads is restarted for the patch, and reloaded again later', async () => {
  const server = await startServerInProcess();
  const host = await joinHost(server, 'web-1', { role: 'web', packages: { libssl3: old }, running: ['nginx'] });
  const patch = await contentsOf(copyOfExample('emergency-patch', { 'rollout.soak': '0s' }));
  const withConfig = (content) => {
    const config = file('/etc/app.conf', content, { notify: 'service:nginx' });
    const main = siteOf(config, { type: 'service', name: 'nginx', state: 'running', reload: true });
    return folder({ 'main.json': JSON.stringify(main) });
  };
  await server.apply(withConfig('one'));
  host.jobs.length = 0;

  const { plan } = await server.apply(new Map([...withConfig('one'), ...patch]));
  await server.apply(new Map([...withConfig('two'), ...patch]));

  const planned = plan.hosts[0].changes.filter(({ resource }) => resource === 'service:nginx');
  expect(new Set(planned.map(({ diff }) => diff))).toEqual(new Set(['restart']));
  expect(host.jobs).toEqual(['restart nginx', 'reload-or-restart nginx']);
});
