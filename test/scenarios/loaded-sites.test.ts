import { createCompiler } from '@trueup/language/compile/create-compiler';
import { room } from '@trueup/server/compiler/batches';
import { withinRoom } from '@trueup/server/compiler/result-budget';
import { expect, onTestFinished, test } from 'vitest';
import { joinScripted, numbered } from '../support/scripted-agent.ts';
import { joinRunners, runsOf } from '../support/scripted-runs.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { withLimits } from '../support/with-limits.ts';

async function serverWithTimeouts() {
  const count = { loads: 0, timeoutsAhead: 0 };
  const errors = [{ file: '.', line: 1, column: 1, message: 'Reading the site took more than 120s.' }];
  const startCompiler = (options) => {
    const compiler = createCompiler(options);
    const load = async (...site: Parameters<typeof compiler.load>) => {
      if (count.timeoutsAhead-- > 0) return { warnings: [], errors };
      count.loads++;
      return compiler.load(...site);
    };
    return { ...compiler, load };
  };
  return { server: await startServerInProcess({ startCompiler }), count };
}

test('the sites of nine namespaces load once each, and one that times out is loaded by the next try', async () => {
  const { server, count } = await serverWithTimeouts();
  for (const name of numbered('team', 9)) {
    await server.api.call('POST /namespaces', { name, grants: [{ labels: { shared: 'yes' } }] });
    const apply = () => server.in(name).tryApply(siteOf(file(`/${name}`, name)), '');
    count.timeoutsAhead = 1;
    expect([(await apply()).status, (await apply()).status]).toEqual([422, 200]);
  }

  await server.stop();
  Object.assign(count, { loads: 0, timeoutsAhead: 1 });
  await server.start();
  for (const name of ['web-1', 'web-2']) {
    const host = await joinScripted(server, name, { labels: { shared: 'yes' } });
    await expect.poll(() => host.catalog?.policies).toHaveLength(9);
  }
  expect([count.loads, await server.events('type=compile.failed')]).toEqual([9, []]);
});

test('a host gets its policy with no further change, after its site has timed out again and again', async () => {
  withLimits({ siteRetryMs: 200 });
  const { server, count } = await serverWithTimeouts();
  await server.apply(siteOf(file('/motd', 'hello')), '');
  await server.stop();
  count.timeoutsAhead = Number.POSITIVE_INFINITY;
  await server.start();
  const host = await joinScripted(server, 'web');
  await expect.poll(() => server.events('type=compile.failed')).toHaveLength(1);
  await expect.poll(() => server.metric('trueup_hosts_awaiting_compile')).toBe(0);

  count.timeoutsAhead = 0;

  await expect.poll(() => host.catalog?.policies).toHaveLength(1);
});

test('hosts whose policies are too large to hold together are planned, applied and given a task in parts', async () => {
  const usual = { ...room };
  onTestFinished(() => void Object.assign(room, usual));
  Object.assign(room, { host: 25_000, batch: 25_000 });
  const server = await startServerInProcess({ startCompiler: (options) => withinRoom(createCompiler(options), room) });
  const hosts = (await joinRunners(server, numbered('web', 5), { answer: () => ({}) })).map(({ host }) => host);
  const large = (letter: string) => file('/large', `{{ host.name ~ '${letter}' * 10000 }}`);
  const site = (letter: string) => ({ ...siteOf(large(letter)), tasks: { fill: { steps: [large('t')] } } });
  await server.apply(site('a'));

  // The gate holds what a host has and what it would get, so there is room to ask only two at a time.
  const asked = { now: 0, most: 0 };
  for (const host of hosts) {
    host.link.on('preview', ({ request }) => {
      asked.most = Math.max(asked.most, ++asked.now);
      void server.status().then(() => {
        asked.now--;
        host.link.send({ type: 'previewed', request, preview: { changes: [], drift: [], failures: [] } });
      });
    });
  }
  await server.apply(site('b'));
  expect(asked.most).toBeLessThanOrEqual(2);
  expect(hosts.map((host) => host.revisions())).toEqual(hosts.map(() => ({ 'default/app': 2 })));
  expect(await server.events('type=compile.failed')).toEqual([]);

  const runs = runsOf(server);
  expect(await runs.ended(await runs.start({ task: 'fill' }))).toMatchObject({ state: 'succeeded' });
});
