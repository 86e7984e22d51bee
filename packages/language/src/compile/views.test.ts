import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { bodyOf, compileHost, hostOf, loaded, requestFor } from './compiler.fixture.ts';
import { type LayerEntry, liveLayer } from './compiler.ts';
import { Fleet } from './fleet.ts';

const listing = (expression: string) => ({
  target: 'a',
  resources: [{ type: 'file', name: '/list', content: `{{ ${expression} }}` }],
});
const addresses = "fleet('web') | map(attribute='facts.net.ip') | join(' ')";
const siteOf = (policies: object) => JSON.stringify({ groups: { web: { labels: { role: 'web' } } }, policies });
const web = (name: string, ip: unknown, facts = {}) =>
  hostOf(name, { labels: { role: 'web', rack: '1' }, facts: { net: { ip, mtu: 1500 }, uptime: 1, ...facts } });
const entries = (...hosts): LayerEntry[] => hosts.map((host) => [host.name, host]);

async function causesOf(expression: string, good: LayerEntry[], bad: LayerEntry[]) {
  const compiler = await loaded(siteOf({ lb: listing(expression) }));
  await compiler.updateLayer('good', good, []);
  await compiler.updateLayer('bad', bad, []);
  const causes = await compiler.causes({ ...requestFor('a'), policy: 'lb', good: ['good'], bad: ['bad', 'good'] });
  return { causes, rendered: (await compiler.counts()).rendered };
}

test('each policy reads its own view, in which the first layer that has a host decides', async () => {
  const site = siteOf({ one: listing(addresses), two: listing(addresses) });
  const compiler = await loaded(site, [hostOf('a'), web('w1', 'live-1'), web('w3', 'live-3')]);
  await compiler.updateLayer('base', entries(web('w1', 'base-1'), web('w2', 'base-2')), []);
  await compiler.updateLayer('top', [['w1', null], ...entries(web('w2', 'top-2'))], []);
  const lists = async (others?: string[], two?: string[]) => {
    const views = { others, byPolicy: new Map(two ? [['two', two]] : []) };
    return (await compileHost(compiler, 'a', { views })).map((each) => bodyOf(each).resources[0]?.spec.content);
  };

  expect(await lists(['base'], ['top', 'base'])).toEqual(['base-1 base-2', 'top-2']);
  expect(await lists(undefined, ['top', liveLayer])).toEqual(['live-1 live-3', 'top-2 live-3']);

  await compiler.updateFleet([web('w3', 'later-3')], []);
  expect(await lists(['base'], ['top', liveLayer])).toEqual(['base-1 base-2', 'top-2 later-3']);
  await compiler.updateLayer('top', [], ['w1']);
  expect(await lists(['base'], ['top', 'base'])).toEqual(['base-1 base-2', 'base-1 top-2']);
});

test('a host that is equal in a layer and live has its facts in memory once, whichever came first', () => {
  const fleet = new Fleet();
  fleet.update([web('w1', 'x')], []);
  fleet.updateLayer('base', entries(web('w1', 'x'), web('w2', 'y')), []);
  fleet.update([web('w2', 'y')], []);

  const viewed = fleet.hostsIn(['base'], 'default');
  expect(viewed.get('w1')).toBe(fleet.hosts.get('w1'));
  expect(viewed.get('w2')?.facts).toBe(fleet.hosts.get('w2')?.facts);
});

test('the causes are the hosts, labels and facts that shape the body', async () => {
  const before = Array.from({ length: 40 }, (_, index) => web(`w${index}`, `ip-${index}`));
  const restarted = before.map(({ name, facts }) => web(name, facts.net.ip, { uptime: 2 }));

  const { causes } = await causesOf(addresses, entries(...before), [
    ...entries(...restarted, web('w7', 'bad', { uptime: 3 }), web('new', 'ip'), hostOf('database')),
    ...entries({ ...web('w8', 'ip-8'), labels: { rack: '2' } }),
    ['w9', null],
  ]);

  expect(causes).toEqual([
    { host: 'new', change: 'joined', paths: ['facts.net.ip', 'labels.role'] },
    { host: 'w7', change: 'changed', paths: ['facts.net.ip'] },
    { host: 'w8', change: 'changed', paths: ['labels.role'] },
    { host: 'w9', change: 'left', paths: [] },
  ]);
});

test('of a body that does not compile, only the change that breaks it is a cause', async () => {
  const broken = hostOf('w2', { labels: { role: 'web' } });
  const joined = entries(web('w1', 'ip-1'), broken, web('w3', 'ip-3'));

  const { causes } = await causesOf(addresses, entries(web('w0', 'ip-0')), joined);

  expect(causes.map(({ host }) => host)).toEqual(['w2']);
});

test('two hosts that each would make the same difference are both causes', async () => {
  const mtus = "fleet('web') | map(attribute='facts.net.mtu') | unique | join(' ')";
  const small = (name: string) => web(name, 'ip', { net: { mtu: 9 } });

  const { causes } = await causesOf(mtus, entries(web('w0', 'ip')), entries(small('w1'), small('w2'), web('w3', 'ip')));

  expect(causes.map(({ host }) => host)).toEqual(['w1', 'w2']);
});

test('the search is bounded, and a host that it could not clear counts as a cause', async () => {
  const joined = Array.from({ length: 400 }, (_, index) => web(`w${index}`, `ip-${index}`));

  const { causes, rendered } = await causesOf(addresses, [], entries(...joined));

  expect(causes).toHaveLength(400);
  expect(rendered).toBeLessThanOrEqual(limits.causeRenders);
});
