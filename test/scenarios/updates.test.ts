import { expect, test } from 'vitest';
import { joinManyScripted, joinScripted, reportUpdates } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';

const openssl = { name: 'openssl', installed: '3.0.1', candidate: '3.0.2', security: true };
const reports = {
  exposed: { count: 7, security: 1, packages: [openssl], listsDate: 0, rebootRequired: false },
  patched: { count: 0, security: 0, packages: [], rebootRequired: true, rebootReason: '/run/reboot-required exists.' },
  unsure: { count: 2, updatesReason: 'No package source marks its security updates.', rebootRequired: false },
};

test('hosts are found by their updates, and those that could not say are named', async () => {
  const server = await startServerInProcess();
  await joinManyScripted(server, ['silent']);
  const hosts = {};
  for (const [name, updates] of Object.entries(reports)) {
    hosts[name] = await joinScripted(server, name);
    await reportUpdates(hosts[name], updates);
  }
  async function find(query: string) {
    const { hosts: found, unreported } = await server.api.call(`GET /hosts?${query}`);
    return [found.map(({ name }) => name).join(), unreported.join()];
  }

  expect(await find('updates=true')).toEqual(['exposed,unsure', 'silent']);
  expect(await find('updates=false')).toEqual(['patched', 'silent']);
  expect(await find('security-updates=true')).toEqual(['exposed', 'silent,unsure']);
  expect(await find('security-updates=false')).toEqual(['patched', 'silent,unsure']);
  expect(await find('reboot-required=true&search=ed')).toEqual(['patched', '']);
  expect(await find('security-updates=true&reboot-required=true')).toEqual(['', 'silent']);
  expect(await find('updates=true&limit=1')).toEqual(['exposed', '']);
  const summary = { count: 7, security: 1, listsDate: '1970-01-01T00:00:00.000Z', rebootRequired: false };
  expect((await server.status())[0].updates).toEqual(summary);
  expect((await server.show('exposed')).updates).toEqual({ ...summary, packages: [openssl] });

  // What it said before a reboot no longer holds.
  await hosts.patched.disconnect();
  expect(await find('reboot-required=true')).toEqual(['patched', 'silent']);
  hosts.patched.updates = undefined;
  await hosts.patched.connect();
  expect(await find('reboot-required=true')).toEqual(['', 'patched,silent']);
  expect((await server.show('patched')).updates).toBeUndefined();
});

test('no template sees updates, so new ones give a reader of the fleet no new catalog', async () => {
  const server = await startServerInProcess();
  const host = await joinScripted(server, 'web');
  await server.apply(siteOf(file('/fleet', "{{ fleet('*') | tojson }}")));
  const [before] = await server.status();

  await reportUpdates(host, reports.exposed);
  await server.apply(siteOf(file('/fleet', "{{ fleet('*') | tojson }}")));

  expect(await server.status()).toMatchObject([{ catalogVersion: before.catalogVersion, updates: { count: 7 } }]);
});

test("a policy can't have an upgrade", async () => {
  const server = await startServerInProcess();

  const { status, body } = await server.tryApply(siteOf({ type: 'package_upgrade', name: 'all' }));

  expect(status).toBeGreaterThanOrEqual(400);
  expect(JSON.stringify(body)).toContain('package_upgrade:all is for tasks only');
});
