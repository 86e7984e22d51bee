import { expect, test } from 'vitest';
import type { Operator } from '../support/operator.ts';
import { queryStore } from '../support/query-store.ts';
import { joinScripted } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { file, policy } from '../support/sites.ts';
import { lb, stagedSite, startTier } from '../support/staged-tier.ts';

const peers = policy([file('/peers', "[{{ fleet('web') | map(attribute='name') | join(' ') }}]")], { target: 'web' });
const asWeb = { labels: { role: 'web' } };

/** With no reader to be its canary, a round gathers what happens meanwhile. */
async function whilePaused({ api }: Operator, work: () => Promise<void>) {
  const readers = ['lb-1', 'lb-2', 'lb-3'];
  for (const name of readers) await api.call(`POST /hosts/${name}/pause`, { for: '1h' });
  await work();
  for (const name of readers) await api.call(`POST /hosts/${name}/resume`, {});
}

test('a host is in its own fleet() from its first catalog, whether it joins or is relabelled', async () => {
  const self = policy([file('/self', '{{ fleet(host.name)[0].name }}')]);
  const { server, lbs, settled } = await startTier(stagedSite({ peers, self }), ['other']);

  const joined = await joinReader(server, 'web-2', asWeb);
  await settled();
  await server.api.call('PATCH /hosts/other/labels', asWeb.labels);
  await settled();

  expect(joined.seen).toEqual({ '/peers': ['[web-1 web-2]', '[other web-1 web-2]'], '/self': ['web-2'] });
  expect(lbs[0].seen['/peers']).toEqual(['[other web-1 web-2]']);
  expect(await server.events('type=compile.failed')).toEqual([]);
});

test("a new host that is slow, and then fails for a reason of its own, doesn't keep others from joining", async () => {
  const own = policy([file('/own', 'x')], { target: 'web-2' });
  const { server, settled, open, inputs } = await startTier(stagedSite({ peers, own }), []);
  const slow = await joinScripted(server, 'web-2', asWeb);
  slow.statusOf = () => 'converging';
  await slow.report();

  const next = await joinReader(server, 'web-3', asWeb);
  await expect.poll(() => next.has('/peers')).toBe('[web-1 web-2 web-3]');
  await expect.poll(inputs).toMatchObject({ state: 'completed' });
  slow.statusOf = ({ policy }) => (policy === 'own' ? 'failed' : 'converged');
  await slow.report();
  await settled();

  const explained = await server.api.call('GET /namespaces/default/hosts/web-2/explain?subject=file:/peers');
  expect([await open(), explained.resources[0].spec.content]).toEqual([[], '[web-1 web-2 web-3]']);
});

test('a round whose only reader is busy says so, and goes on when that has finished', async () => {
  const { server, web, settled, inputs } = await startTier(stagedSite({ peers }), []);
  web.statusOf = () => 'converging';
  await web.report();

  await joinReader(server, 'web-2', asWeb);
  await expect.poll(inputs).toMatchObject({ step: 0, waits: { message: expect.stringContaining('busy') } });
  web.statusOf = () => 'converged';
  await web.report();
  await settled();

  expect(await inputs()).toMatchObject({ state: 'completed', hosts: [{ name: 'web-1', canaryFor: ['peers'] }] });
});

test('a cause that converges again and again is tried again only once', async () => {
  const { web, settled, told, server } = await startTier(stagedSite({ lb, peers }));
  const failures = async () => (await told('rollout.failed')).length;
  const reportAs = (status: string) => {
    web.statusOf = () => status;
    return web.report({ facts: { ip: 'bad' } });
  };
  await reportAs('converging');
  await expect.poll(failures).toBe(1);
  await whilePaused(server, async () => {
    await reportAs('converged');
    await settled();
    await reportAs('converging');
  });
  await expect.poll(failures).toBe(2);

  await reportAs('converged');
  await settled();

  expect(await failures()).toBe(2);
});

test('a back end that joins while an earlier one is tried again gets its own second try', async () => {
  const { server, lbs, joinWeb, settled, lists, open, told } = await startTier();
  const failures = (count: number) => expect.poll(async () => (await told('rollout.failed')).length).toBe(count);
  const starting = new Set<string>();
  for (const each of lbs) each.rejects = (list) => list.split(' ').some((ip) => starting.has(ip));
  async function start(name: string, ip: string) {
    starting.add(ip);
    const host = await joinWeb(name, {});
    host.statusOf = () => 'converging';
    await expect.poll(() => host.catalog).toBeDefined();
    await host.report({ facts: { ip } });
    return () => {
      starting.delete(ip);
      host.statusOf = () => 'converged';
      return host.report();
    };
  }
  const known = "{{ fleet('web') | map(attribute='facts.ip', default=none) | select | join(' ') }}";
  const listing = policy([file('/list', known)], { target: 'lb-*' });
  await server.apply(stagedSite({ lb: listing, app: policy([file('/app', 'x')], { target: 'web' }) }));

  const finishSecond = await start('web-2', 'b');
  await failures(1);
  let finishThird = finishSecond;
  await whilePaused(server, async () => {
    await finishSecond();
    await settled();
    finishThird = await start('web-3', 'c');
    const viewed = `select host from fleet_layers where layer = 'base' and record like '%"ip":"c"%'`;
    await expect.poll(async () => (await queryStore(server, viewed)).length).toBe(1);
  });
  await failures(2);
  await finishThird();
  await settled();

  expect([lists(), await open()]).toEqual([['a b c', 'a b c', 'a b c'], []]);
});
