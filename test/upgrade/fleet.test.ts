import { createHmac } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { currentLevel, firstLevel } from '@trueup/shared/level';
import { expect, test } from 'vitest';
import { agentProcess, type Fleet, type Host } from '../support/fleet.ts';
import { describeWithEachRelease, type Release } from '../support/releases.ts';
import { thisBuild } from '../support/trueup-command.ts';
import { describeOnBothDatabases } from '../support/with-postgres.ts';
import {
  applyAndSettle,
  defaultSite,
  originals,
  plannedShopSite,
  type ReleasedFleet,
  rollingSite,
  runOnHost,
  startReleasedFleet,
  statusOf,
  untilSettled,
} from './released-fleet.fixture.ts';
import {
  catalogVersions,
  changesTo,
  checkEverything,
  lostFields,
  readsOf,
  reconnecting,
  storedFields,
} from './snapshots.fixture.ts';

/** The others keep the released agent. */
const upgraded = ['db-1', 'web-1', 'web-3'];

const runs = (host: Host, log: string) => host.linesOf(`logs/${log}`).length;

function upgradeAgents(fleet: Fleet, names: string[]): Promise<void> {
  return reconnecting(fleet, names, async () => {
    for (const host of names.map(fleet.host)) {
      await host.stop();
      host.install(thisBuild);
      host.start();
    }
  });
}

/** The released agent shows a held notification on the other namespace's command of that id too. Today's doesn't. */
const isMisdirected = (host: string, namespace: unknown, id: unknown) =>
  upgraded.includes(host) && ['default exec:rotate', 'shop exec:reload'].includes(`${namespace} ${id}`);

/** Takes out the fields that tell of those. The list of drift is compared by itself, since its entries move up. */
function dropMisdirected(stored: Map<string, unknown>): void {
  for (const [name, value] of [...stored]) {
    const [, entry, host] = /^(GET \/hosts\/(\S+) \w+\.\d+)\.(?:status|message|diff)$/.exec(name) ?? [];
    const id = stored.get(`${entry}.id`) ?? String(value).split(': ')[0];
    if (name.startsWith('GET /drift') || isMisdirected(host, stored.get(`${entry}.namespace`), id)) stored.delete(name);
  }
}

/** Makes the stored fields say that the upgraded hosts have one more catalog. */
function raiseCatalogVersions(stored: Map<string, unknown>): void {
  for (const [name, value] of stored) {
    const [, entry] =
      /^(GET (?:\/hosts\S* (?:hosts\.\d+\.)?|\S+\/progress unconverged\.\d+\.))(?:catalog|applied)Version$/.exec(
        name,
      ) ?? [];
    if (upgraded.includes(stored.get(`${entry}name`))) stored.set(name, value + 1);
  }
}

async function upgradeChangesNothing({ fleet, plan }: ReleasedFleet): Promise<void> {
  // The rollout keeps web-2 in a command, and a check would wait for that.
  const idle = fleet.hosts().filter(({ name }) => name !== 'web-2');
  const everyone = fleet.hosts().map(({ name }) => name);
  await checkEverything(fleet, idle);
  const reads = await readsOf(fleet, plan.id);
  const stored = await storedFields(fleet, reads);
  const unchanged = { ...(await changesTo(fleet)), catalogs: await catalogVersions(fleet) };
  const expectNoChange = async (after: string) => {
    await expect.poll(() => catalogVersions(fleet), { message: after }).toEqual(unchanged.catalogs);
    await checkEverything(fleet, idle);
    expect({ ...(await changesTo(fleet)), catalogs: await catalogVersions(fleet) }, after).toEqual(unchanged);
  };
  const expectNoLoss = (message: string) =>
    expect
      .poll(async () => lostFields(stored, await storedFields(fleet, reads)), { message, interval: 500 })
      .toEqual([]);

  await reconnecting(fleet, everyone, async () => {
    await fleet.server.stop();
    fleet.server.install(thisBuild);
    await fleet.server.start();
  });
  await expectNoChange("after the server's upgrade");
  await expectNoLoss("after the server's upgrade");

  const drifted = async () =>
    (await fleet.api.call('GET /drift?limit=10000')).drift.map(({ host, namespace, policy, resource, diff }) => ({
      host,
      namespace,
      policy,
      resource,
      diff,
    }));
  const drift = (await drifted()).filter(({ host, namespace, resource }) => !isMisdirected(host, namespace, resource));
  dropMisdirected(stored);
  // An agent with new resource types is compiled for again. Every host has a blocked policy, so its first compile gives
  // it one more catalog, with the manifest that tells of that.
  for (const name of upgraded) unchanged.catalogs[name]++;
  raiseCatalogVersions(stored);
  // The second start reads the journal as the first has rewritten it.
  for (const after of ["after the agents' upgrade", 'after their next start']) {
    await upgradeAgents(fleet, upgraded);
    await expectNoChange(after);
    await expectNoLoss(after);
    expect(await drifted(), after).toEqual(drift);
  }

  // A revision that renders otherwise now would show only when its hosts are next compiled. A label brings that about.
  const resourceVersions = async () =>
    (await Promise.all(everyone.map(fleet.show))).map(({ resources }) =>
      resources.map(({ id, version }) => [id, version]),
    );
  const versions = await resourceVersions();
  for (const name of everyone) await fleet.api.call(`PATCH /hosts/${name}/labels`, { unread: 'by any policy' });
  for (const name of everyone) if (!upgraded.includes(name)) unchanged.catalogs[name]++;
  await expectNoChange('after every host was compiled again');
  expect(await resourceVersions()).toEqual(versions);
}

async function rolloutEnds({ fleet, webs, webhook }: ReleasedFleet): Promise<void> {
  fleet.host('web-2').remove('gates/upgrade');
  await expect.poll(fleet.in('rolling').rollout).toMatchObject({ state: 'completed', step: 3 });
  for (const host of webs) expect([host.read('etc/kernel'), runs(host, 'upgrade')]).toEqual(['revision 2', 1]);

  const [completed] = (await fleet.events('namespace=rolling&type=rollout.completed')).slice(-1);
  const delivery = () => webhook.deliveries.find(({ body }) => JSON.parse(body).id === completed.id);
  await expect.poll(delivery).toBeDefined();
  const { headers, body } = delivery();
  const signature = createHmac('sha256', Buffer.from(webhook.secret.replace('whsec_', ''), 'base64'))
    .update(`${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`)
    .digest('base64');
  expect(headers['webhook-signature']).toBe(`v1,${signature}`);
}

async function storedPlanApplies({ fleet, webs, tokens, plan }: ReleasedFleet): Promise<void> {
  const shop = fleet.api.as(tokens.shop);
  expect((await shop.send('GET /namespaces/default/revisions')).status).toBe(403);
  expect((await fleet.api.as(tokens.revoked).send('GET /whoami')).status).toBe(401);

  const { rollout } = await shop.call(`POST /namespaces/shop/revisions?plan=${plan.id}`);
  await untilSettled(fleet, 'shop', rollout);
  for (const host of webs) expect(['etc/planned', 'etc/shop-key'].map(host.read)).toEqual(['planned', 'second key']);
}

/** The levels of the policies in an agent's state folder. */
function levelsHeldBy({ stateDir }: Host): number[] {
  const journal = path.join(stateDir, 'journal');
  return readdirSync(journal)
    .filter((name) => /^policy-\w+$/.test(name))
    .map((name) => JSON.parse(readFileSync(path.join(journal, name), 'utf8')).level ?? firstLevel);
}

async function sameSitesChangeNothing({ fleet, webs }: ReleasedFleet, release: Release): Promise<void> {
  await checkEverything(fleet);
  const unchanged = await changesTo(fleet);
  for (const host of webs) expect(new Set(levelsHeldBy(host))).toEqual(new Set([release.level]));
  // No hold or failure touches this namespace, so its plan has nothing to show.
  expect(await fleet.in('rolling').plan(rollingSite(2))).toMatchObject({
    hosts: webs.map(({ name }) => ({ name, changes: [], drift: [] })),
    failures: [],
  });

  const sites = { default: defaultSite(release, 2), shop: plannedShopSite, rolling: rollingSite(2) };
  for (const [namespace, site] of Object.entries(sites)) {
    const [{ revision }] = await fleet.in(namespace).history();
    const isHigher = currentLevel > release.level;
    const expected = { unchanged: !isHigher, revision: isHigher ? revision + 1 : revision };
    expect(await applyAndSettle(fleet, namespace, site), namespace).toMatchObject(expected);
    expect(await fleet.in(namespace).apply(site, ''), namespace).toMatchObject({ ...expected, unchanged: true });
  }
  await checkEverything(fleet);
  expect(await changesTo(fleet)).toEqual(unchanged);
  for (const host of webs) expect(levelsHeldBy(host)).toContain(currentLevel);
}

async function rollbackReachesReleasedRevision({ fleet, webs }: ReleasedFleet): Promise<void> {
  const { rollout } = await fleet.in('shop').rollback({ revision: 2 }, '');
  await untilSettled(fleet, 'shop', rollout);
  for (const host of webs) {
    await expect.poll(() => ['etc/planned', 'etc/shop-key'].map(host.read)).toEqual([undefined, 'first key']);
  }
}

async function heldWorkIsDoneOnResume({ fleet, webs, dbs }: ReleasedFleet): Promise<void> {
  const heldFiles = (host: Host) => ['etc/held-by-server', 'etc/held-on-host'].map(host.read);
  const notified = ['reload-default', 'reload-shop', 'rotate-default', 'rotate-shop'];
  for (const host of fleet.hosts()) expect(heldFiles(host), host.name).toEqual(['by hand', 'by hand']);
  for (const host of dbs) expect(host.read('etc/leaving'), host.name).toBe('managed');
  const before = new Map(webs.map((host) => [host, Object.fromEntries(notified.map((log) => [log, runs(host, log)]))]));

  for (const { name } of [...webs, fleet.host('db-2')]) await fleet.api.call(`POST /hosts/${name}/resume`, {});
  for (const host of webs) await expect.poll(() => heldFiles(host)).toEqual(['declared', 'by hand']);
  expect(heldFiles(fleet.host('db-1'))).toEqual(['by hand', 'by hand']);
  await Promise.all(fleet.hosts().map((host) => runOnHost(host, 'resume')));
  for (const host of fleet.hosts()) await expect.poll(() => heldFiles(host)).toEqual(['declared', 'declared']);
  for (const host of dbs) await expect.poll(() => host.read('etc/leaving')).toBe('original');

  await checkEverything(fleet);
  for (const host of webs) {
    const ran = notified.filter((log) => runs(host, log) > before.get(host)[log]);
    expect(ran.join(' '), host.name).toMatch(/reload.*rotate/);
    // The released agent lets whichever namespace gets there first take a notification. Its journal doesn't say which
    // one was owed, so after an upgrade the other may run too.
    if (upgraded.includes(host.name)) {
      expect(ran, host.name).toEqual(expect.arrayContaining(['reload-default', 'rotate-shop']));
    }
  }
}

async function waitingWorkIsDoneWhenItCan({ fleet, webs }: ReleasedFleet): Promise<void> {
  for (const host of webs) {
    expect([runs(host, 'restart'), runs(host, 'migrate')], host.name).toEqual([0, 1]);
    expect(await statusOf(fleet, host, 'exec:migrate')(), host.name).toBe('unknown');
    await fleet.api.call(`PUT /namespaces/default/hosts/${host.name}/store/queue`, { value: 'jobs' });
    await fleet.api.call(`POST /hosts/${host.name}/retry`);
  }
  for (const host of fleet.hosts()) {
    expect(host.read('etc/unblocked'), host.name).toBeUndefined();
    host.setFacts({ ready: true });
  }
  await expect.poll(fleet.states).toEqual(Object.fromEntries(fleet.hosts().map(({ name }) => [name, 'converged'])));
  for (const host of webs) {
    expect([runs(host, 'restart'), runs(host, 'migrate'), host.read('etc/unblocked')], host.name).toEqual([
      1,
      2,
      'now',
    ]);
  }
}

async function revertsPutBackOriginals({ fleet }: ReleasedFleet, release: Release): Promise<void> {
  await fleet.apply(defaultSite(release, 2, { borrowed: false }));
  for (const host of fleet.hosts()) {
    for (const [name, content] of Object.entries(originals)) expect(host.read(name), host.name).toBe(content);
    expect(statSync(host.pathOf('etc/borrowed')).mode & 0o777).toBe(0o640);
    expect(host.read('etc/added')).toBeUndefined();
    // The provider found the state that it kept before the upgrade.
    expect(host.linesOf('logs/record')).toEqual(['1', '2']);
  }
}

async function releasedAgentsAreUnableToRun({ fleet }: ReleasedFleet): Promise<void> {
  await fleet.untilConnected();
  const { code, stdout } = await fleet.trueupOf(thisBuild).run('run', 'all', '--yes', '--', 'echo ran >> logs/once');

  expect(code).toBe(1);
  expect(stdout).toMatch(/Will be skipped\n {2}2 hosts: db-2, web-2 .*unable.*Did not run\n {2}2 hosts: db-2, web-2 /s);
  for (const host of fleet.hosts()) expect(runs(host, 'once'), host.name).toBe(upgraded.includes(host.name) ? 1 : 0);
}

/** These agents took revisions of the higher level while they knew nothing of levels. */
async function lastAgentsUpgradeWithNoChange({ fleet }: ReleasedFleet): Promise<void> {
  const unchanged = await changesTo(fleet);
  await upgradeAgents(fleet, ['db-2', 'web-2']);
  await checkEverything(fleet);
  expect(await changesTo(fleet)).toEqual(unchanged);
}

async function serverRemembersCommands({ fleet }: ReleasedFleet): Promise<void> {
  const host = fleet.host('web-3');
  const traces = () => ['logs/setup', 'logs/identify', 'etc/id'].map(host.read);
  const before = traces();
  await host.stop();
  rmSync(path.join(host.stateDir, 'journal'), { recursive: true });
  host.remove('etc/motd');
  host.start();

  await expect.poll(() => host.read('etc/motd')).toBe('Welcome to web-3.\n');
  await checkEverything(fleet, [host]);
  expect(traces()).toEqual(before);
}

async function joinTokenStillEnrols({ fleet, tokens }: ReleasedFleet): Promise<void> {
  const late = agentProcess(path.join(fleet.folder, 'late'), 'late', tokens.join);
  late.write('logs/.keep', '');
  late.start();
  await expect.poll(() => late.read('etc/password')).toBe('hunter2');
  expect((await fleet.show('late')).labels).toEqual({ joined: 'late' });
}

describeWithEachRelease('a fleet with unfinished work', (release) => {
  describeOnBothDatabases('is upgraded', () => {
    test('with no change and no loss, and then goes on where it was', { timeout: 600_000 }, async () => {
      const released = await startReleasedFleet(release);

      await upgradeChangesNothing(released);
      await rolloutEnds(released);
      await storedPlanApplies(released);
      await sameSitesChangeNothing(released, release);
      await rollbackReachesReleasedRevision(released);
      await heldWorkIsDoneOnResume(released);
      await waitingWorkIsDoneWhenItCan(released);
      await revertsPutBackOriginals(released, release);
      await releasedAgentsAreUnableToRun(released);
      await lastAgentsUpgradeWithNoChange(released);
      for (const host of released.fleet.hosts()) {
        expect(
          ['setup', 'seal', 'identify'].map((log) => runs(host, log)),
          host.name,
        ).toEqual([1, 1, 1]);
      }
      await serverRemembersCommands(released);
      await joinTokenStillEnrols(released);
    });
  });
});
