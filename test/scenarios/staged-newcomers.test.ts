import { expect, test } from 'vitest';
import { joinScripted } from '../support/scripted-agent.ts';
import { joinReader } from '../support/scripted-reader.ts';
import { file, policy } from '../support/sites.ts';
import { stagedSite, startTier } from '../support/staged-tier.ts';

const peers = policy([file('/peers', "[{{ fleet('web') | map(attribute='name') | join(' ') }}]")], { target: 'web' });
const asWeb = { labels: { role: 'web' } };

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
