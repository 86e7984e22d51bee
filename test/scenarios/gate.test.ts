import { expect, test } from 'vitest';
import { joinManyScripted, joinScripted, numbered } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';

const nothing = { changes: [], drift: [], failures: [] };

/** Answers as a host on which none of the candidate's resources exist. */
function answer(host, { request, bodies }, rest = {}) {
  const changes = bodies
    .map((body) => JSON.parse(body))
    .flatMap(({ namespace, name, resources }) =>
      resources.map(({ id }) => ({ namespace, policy: name, resource: id, action: 'create', diff: '' })),
    );
  host.link.send({ type: 'previewed', request, preview: { ...nothing, changes, ...rest } });
}

test('of 100 hosts with 50 resources, 10 that fail in different ways are 10 entries, and the other 90 are in order', async () => {
  const server = await startServerInProcess({ gateWindow: 32 });
  const names = numbered('web', 100);
  const hosts = await joinManyScripted(server, names, { facts: { zone: 'a' } });
  const failures = [{ namespace: 'default', policy: 'app', resource: 'file:/f1', message: 'Permission denied.' }];
  const faults = {
    timeout: () => {},
    disconnect: (host) => host.link.socket.terminate(),
    refusal: (host, { request }) =>
      host.link.send({ type: 'refusal', code: 'preview-failed', message: 'No.', request }),
    resource: (host, question) => answer(host, question, { failures, changes: [] }),
    compile: () => {},
  };
  const broken = Object.keys(faults).flatMap((reason, kind) =>
    [kind * 7, 99 - kind * 9].map((index) => ({ host: names[index], reason })),
  );
  for (const host of hosts) {
    const reason = broken.find((each) => each.host === host.name)?.reason;
    if (reason === 'compile') await host.report({ facts: {} });
    host.link.on('preview', (question) => (faults[reason] ?? answer)(host, question));
  }
  const site = siteOf(
    ...Array.from({ length: 50 }, (_, index) => file(`/f${index}`, '{{ host.name }} {{ facts.zone }}')),
  );

  const { body } = await server.tryApply(site, 'host-timeout=8s');

  expect(body.code).toBe('gate-refused');
  expect(body.plan.failures).toMatchObject(broken.toSorted((a, b) => a.host.localeCompare(b.host)));
  const sound = names.filter((name) => !broken.some(({ host }) => host === name));
  expect(body.plan.hosts.map(({ name, changes }) => [name, changes.length])).toEqual(sound.map((name) => [name, 50]));
  expect(await server.history()).toEqual([]);
});

test('a slow host holds one slot of the window, and the result is the same whoever answers first', async () => {
  const server = await startServerInProcess({ gateWindow: 4 });
  const hosts = await joinManyScripted(server, numbered('web', 12));
  const planWithLast = async (slowest) => {
    const asked = [];
    let open = 0;
    let mostOpen = 0;
    for (const host of hosts) {
      host.link.on('preview', (question) => {
        asked.push([host, question]);
        mostOpen = Math.max(mostOpen, ++open);
        const reply = (...args) => {
          open--;
          answer(...args);
        };
        if (host !== slowest) setImmediate(reply, host, question);
        // It answers only once every other host has been asked, which a stalled window would never reach.
        if (asked.length === hosts.length) setImmediate(reply, ...asked.find(([each]) => each === slowest));
      });
    }
    const { id: _id, ...plan } = await server.plan(siteOf(file('/a', '{{ host.name }}')));
    expect(mostOpen).toBeLessThanOrEqual(4);
    expect(plan.hosts).toHaveLength(12);
    return JSON.stringify(plan);
  };

  expect(await planWithLast(hosts[0])).toBe(await planWithLast(hosts[5]));
});

test('offline hosts and drift stop an apply only on request, and failures unless allowed', async () => {
  const server = await startServerInProcess();
  const [online, offline] = await joinManyScripted(server, ['web-1', 'web-2']);
  await offline.disconnect();
  await expect.poll(server.states).toMatchObject({ 'web-2': 'converged offline' });
  const change = { namespace: 'default', policy: 'app', resource: 'file:/a' };
  const verdict = async (content, query) =>
    (await server.tryApply(siteOf(file('/a', content)), query)).body.code ?? 'applied';

  online.link.on('preview', (question) =>
    answer(online, question, { drift: [{ ...change, action: 'update', diff: '' }] }),
  );
  expect([await verdict('1', 'require-all'), await verdict('1', 'failOnDrift=true'), await verdict('1', '')]).toEqual([
    'gate-refused',
    'gate-refused',
    'applied',
  ]);

  online.link.on('preview', (question) => answer(online, question, { failures: [{ ...change, message: 'No.' }] }));
  expect([await verdict('2', ''), await verdict('2', 'allow-failures')]).toEqual(['gate-refused', 'applied']);
  expect((await server.api.call('GET /namespaces/default/progress')).states).toMatchObject({ pending: 1 });
});

test('a plan is applied exactly as it was reviewed, and not once the namespace has moved', async () => {
  const server = await startServerInProcess();
  await joinScripted(server, 'web-1');
  const [first, second] = [
    await server.plan(siteOf(file('/first', ''))),
    await server.plan(siteOf(file('/second', ''))),
  ];
  await server.stop();
  await server.start();
  const apply = async ({ id }) => (await server.api.send(`POST /namespaces/default/revisions?plan=${id}`)).body;

  expect(await apply(first)).toMatchObject({ revision: 1 });
  expect(await apply(second)).toMatchObject({ status: 409, code: 'plan-outdated' });
  expect(await apply({ id: 'no-such-plan' })).toMatchObject({ status: 404 });
  expect((await server.show('web-1')).resources).toMatchObject([{ id: 'file:/first' }]);
});

test('a plan that comes with a site is applied only if that is the site that was planned', async () => {
  const server = await startServerInProcess();
  const { id } = await server.plan(siteOf(file('/a', 'reviewed')));

  expect((await server.tryApply(siteOf(file('/a', 'edited')), `plan=${id}`)).body.code).toBe('plan-outdated');
  expect(await server.apply(siteOf(file('/a', 'reviewed')), `plan=${id}`)).toMatchObject({ revision: 1, plan: { id } });
});
