// A server and `trueup local` get the same random history of sites, and must give one host the same catalog after each.
import { folderDisk } from '@trueup/agent/journal/disk';
import { Journal } from '@trueup/agent/journal/journal';
import { PolicyBodies } from '@trueup/agent/journal/policy-bodies';
import { journalFolder } from '@trueup/agent/journal/state-folder';
import { blobsOf, converge } from '@trueup/cli/commands/local/converge';
import { SiteCache } from '@trueup/cli/commands/local/site-cache';
import { filesOf } from '@trueup/language/check/site.fixture';
import { systemClock } from '@trueup/shared/clock';
import type { Catalog, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { bodiesOf, resourceVersion } from '@trueup/shared/protocol/keys';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { enrolScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';

const host = { name: 'web-1', labels: { role: 'web' } };
const names = ['a', 'b', 'c', 'd'];

const sometimes = <Value>(value: fc.Arbitrary<Value>, oneIn: number) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary: value, weight: 1 });

const content = fc.constantFrom('web', '{{ host.labels.role }}', 'other', '{{ fleet("all") | length }}');
const anyPolicy = fc.record({
  /** Files that other policies may claim too. */
  shared: fc.dictionary(fc.constantFrom('/one', '/two', '/three'), content, { maxKeys: 2 }),
  own: content,
  after: sometimes(fc.constantFrom(...names), 2),
  trouble: sometimes(fc.constantFrom('typo', 'requires', 'waits', 'when', 'target'), 3),
  on_remove: fc.constantFrom('keep', 'revert'),
});
/** Each step rewrites or removes a few policies, and leaves the others as they are. */
const anyHistory = fc.array(
  fc.dictionary(fc.constantFrom(...names), fc.option(anyPolicy, { freq: 8 }), { minKeys: 1, maxKeys: 3 }),
  { minLength: 6, maxLength: 6 },
);

function siteOf(policies, step: number) {
  const written = Object.keys(policies).map((name) => {
    const { shared, own, after, trouble, on_remove } = policies[name];
    // A server doesn't ask an unchanged policy for its conditions and `local` does, so a blocked one always changes.
    const text = { typo: '{{ host.labels.none }}', requires: `${step}`, waits: `${step}` }[trouble] ?? own;
    const edge = after < name && policies[after] ? { after: `file:/${after}` } : {};
    const keys = {
      requires: { requires: ['host.labels.role == "db"'] },
      waits: { waits_for: { policy: 'idle', hosts: 'db-*' } },
      when: { when: 'host.labels.role == "db"' },
      target: { target: 'db-*' },
    }[trouble];
    const resources = [file(`/${name}`, text, edge), ...Object.entries(shared).map(([path, it]) => file(path, it))];
    return [name, { target: 'all', on_remove, resources, ...keys }];
  });
  return { policies: { idle: { target: 'db-*', resources: [file('/idle', '')] }, ...Object.fromEntries(written) } };
}

/**
 * Puts one side's catalogs in a form that both share. Their version numbers differ, so it lists the resources that have a
 * new version. Reverts are left out: `local` has carried them out by its next run, and a server lists them until told so.
 */
function comparer() {
  let lastVersion = 0;
  return (catalog: Catalog, bodies: RenderedPolicy[], stuck: { policy: string }[]) => {
    const { waiting = [], unrendered = [], dropped = [] } = bodies.find((body) => body.manifest)?.manifest ?? {};
    const policies = catalog.policies.map((entry) => {
      const body = bodies.find(({ name }) => name === entry.policy);
      const renewed = body.resources.map(({ id }) => id).filter((id) => resourceVersion(entry, id) > lastVersion);
      return [entry.policy, { body, renewed }];
    });
    lastVersion = catalog.version;
    return {
      policies: Object.fromEntries(policies),
      manifest: { waiting, unrendered, dropped },
      stuck: [...new Set(stuck.map(({ policy }) => policy))].sort(),
    };
  };
}

/** A new machine. The function runs a site on it, and gives what its journal then has. */
function startLocal() {
  const folder = temporaryFolder();
  const folders = { root: `${folder}/root`, stateDir: `${folder}/state` };
  const problems = { refuse: ({ errors }) => new Error(JSON.stringify(errors)) };
  const comparable = comparer();
  return async (site: object) => {
    const sources = filesOf(JSON.stringify(site));
    const cache = new SiteCache({ sources, host, secrets: {}, folders, problems });
    const { failures } = await converge(cache, blobsOf(new Map(), sources), { ...folders, check: false, retry: false });
    const disk = folderDisk(journalFolder(folders.stateDir));
    const catalog = (await Journal.open(disk, systemClock)).table('catalogs').get('held');
    const stored = new PolicyBodies(disk);
    for (const { digest } of bodiesOf(catalog)) await stored.load(digest);
    const bodies = bodiesOf(catalog).map(({ digest }) => stored.get(digest));
    return comparable(catalog, bodies, failures);
  };
}

/** A server with the host connected. The function applies a site, and gives what the host then pulls. */
async function startFleet(causes: Set<string>) {
  const server = await startServerInProcess();
  const link = await (await enrolScripted(server, host.name, host.labels)).connect();
  const preview = { changes: [], drift: [], failures: [] };
  link.on('preview', ({ request }) => link.send({ type: 'previewed', request, preview }));
  link.on('heartbeat', () => link.send({ type: 'heartbeat' }));
  await link.checkpoint();
  const comparable = comparer();
  return async (site: object) => {
    await server.apply(site, 'allow-failures');
    link.send({ type: 'pull' });
    const { catalog } = await link.next('catalog');
    link.send({ type: 'fetch', digests: bodiesOf(catalog).map(({ digest }) => digest) });
    const bodies = (await link.next('policies')).bodies.map((body: string) => JSON.parse(body));
    const { blocked, policies } = await server.show(host.name);
    const failed = policies.filter(({ status }) => status === 'failed');
    for (const { cause = 'error' } of [...blocked, ...failed]) causes.add(cause);
    return comparable(catalog, bodies, [...blocked, ...failed]);
  };
}

test('a server and `trueup local` give a host the same catalog', async () => {
  const causes = new Set<string>();
  const applyOnServer = await startFleet(causes);
  const property = fc.asyncProperty(anyHistory, async (history) => {
    const runLocal = startLocal();
    await applyOnServer(siteOf({}, 0));
    let policies = {};
    for (const [step, changes] of history.entries()) {
      policies = Object.fromEntries(Object.entries({ ...policies, ...changes }).filter(([, policy]) => policy));
      const site = siteOf(policies, step);
      expect(await runLocal(site)).toEqual(await applyOnServer(site));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 10), endOnFailure: true });
  expect([...causes].sort()).toEqual(['conflict', 'error', 'linked', 'requires', 'waits_for']);
});
