import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { defineProvider, Failure, type Provider } from '../providers/provider.ts';
import { policy, resource } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';

const hour = 3_600_000;

test('failures are tried again together, less and less often, and reported once', async () => {
  const host = await simulatedHost();
  host.failing.add('a').add('b');
  await host.apply([policy('app', [value('a'), value('b'), value('c')])]);
  await host.pass(hour);
  expect(new Set(host.batches)).toEqual(new Set(['a b c', 'a b']));
  expect(host.batches.length).toBeGreaterThan(10);
  expect(host.batches.length).toBeLessThan(30);
  host.failing.clear();
  await host.pass(300_000);
  expect(host.operations().filter((line) => line.startsWith('value:a'))).toEqual([
    'value:a catalog failed',
    'value:a catalog succeeded',
  ]);
  expect(host.statuses()).toEqual({ app: 'converged' });
});

test('what keeps being changed back is flapping, and gets instant repairs again after a quiet time', async () => {
  const host = await simulatedHost();
  await host.apply([policy('app', [value('a')])]);
  for (let round = 0; round < limits.repairsPerMinute; round++) {
    await host.tamper('a');
    expect(host.values.get('a')).toBe('set');
  }
  for (let round = 0; round < 600; round++) {
    await host.tamper('a');
    await host.pass(100);
  }
  expect([host.troubles(), host.statuses()]).toEqual([{ 'value:a': 'flapping' }, { app: 'drifted' }]);
  expect(host.runsOf('a')).toBeLessThan(limits.repairsPerMinute + 10);
  await host.pass(600_000);
  expect(host.statuses()).toEqual({ app: 'converged' });
  await host.tamper('a');
  expect(host.values.get('a')).toBe('set');
});

test('an idle agent only runs its full check, which finds what no event showed', async () => {
  const host = await simulatedHost();
  await host.apply([policy('app', [value('a')])]);
  await host.pass(2000);
  const { writes } = host.disk;
  host.observed.length = 0;
  await host.pass(hour);
  expect([host.disk.writes - writes, host.observed.length]).toEqual([0, 6]);
  host.values.set('a', 'evil');
  await host.pass(600_000);
  expect(host.values.get('a')).toBe('set');
});

test("a catalog's hold expires by the server's clock, also after a restart", async () => {
  const host = await simulatedHost();
  const site = [policy('app', [value('a'), value('b')])];
  await host.welcome([], -24 * hour);
  await host.apply(site);
  await host.apply(site, {
    holds: [{ resource: 'value:a', reason: 'incident', by: 'ops', until: host.clock.now() - 23 * hour }],
  });
  await host.tamper('a');
  await host.tamper('b');
  await host.crashAndRestart();
  await host.pass(hour - 1000);
  expect(host.engine.policyReports()[0]).toMatchObject({
    status: 'drifted',
    resources: [{ id: 'value:a', diff: 'evil -> set' }],
  });
  await host.pass(1000);
  expect(host.statuses()).toEqual({ app: 'converged' });
});

test("the host's hold keeps a new version out, with what depends on it, until it expires", async () => {
  const host = await simulatedHost();
  await host.engine.setHolds([{ resource: 'value:a', reason: 'incident', by: 'root', until: host.clock.now() + hour }]);
  await host.apply([policy('app', [value('a'), value('b', {}, { after: ['value:a'] })])]);
  expect([host.troubles(), host.engine.agentReport().holds.length]).toEqual([
    { 'value:a': 'drifted', 'value:b': 'skipped' },
    1,
  ]);
  await host.pass(hour);
  expect([host.batches, host.engine.agentReport().holds]).toEqual([['a', 'b'], []]);
});

test('an engine that asks first changes nothing until the answer or its limit, also for a check', async () => {
  const host = await simulatedHost();
  await host.apply([policy('app', [value('a')])]);
  for (const end of [() => host.engine.pulled(), () => host.pass(1)]) {
    host.values.set('a', 'by hand');
    await host.crashAndRestart({ asksFirst: true });
    const checked = host.engine.checkNow().then(() => host.values.get('a'));
    await host.pass(limits.firstPullMs - 1);
    expect([host.values.get('a'), host.statuses()]).toEqual(['by hand', { app: 'converging' }]);
    await end();
    await host.pass(0);
    expect(await checked).toBe('set');
  }
});

test('the holds of a catalog count while it is being fetched, and no longer once it is withdrawn', async () => {
  const host = await simulatedHost();
  const policies = [policy('app', [value('a')])];
  await host.apply(policies);
  const [catalog] = host.issue(policies);
  host.engine.expect({ ...catalog, holds: [{ reason: 'incident', by: 'kim', until: host.clock.now() + hour }] });
  await host.tamper('a', 'by hand');
  expect(host.values.get('a')).toBe('by hand');
  host.engine.expect(undefined);
  await host.pass(0);
  expect(host.values.get('a')).toBe('set');
});

const firewall = (is: string, ...more: ReturnType<typeof value>[]) => [
  policy('net', [value('rules', { is }, { notify: ['task:load'] }), ...more, task('load')], {
    confirmWithinMs: 120_000,
  }),
];

async function confirmedHost() {
  const host = await simulatedHost();
  await host.apply(firewall('open'));
  expect(host.statuses()).toEqual({ net: 'converging' });
  host.engine.confirm(host.engine.awaitingConfirmation() ?? 0);
  await host.pass(hour);
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'converged' }, 'open']);
  return host;
}

test('a change that is not confirmed goes back, across restarts, and stays so until a retry', async () => {
  const host = await confirmedHost();
  const shut = firewall('shut', value('extra'));
  await host.apply(shut);
  await host.pass(60_000);
  await host.crashAndRestart();
  await host.pass(59_000);
  expect(host.values.get('rules')).toBe('shut');
  await host.pass(2000);
  expect([Object.fromEntries(host.values), host.batches.at(-1)]).toEqual([{ rules: 'open' }, 'load']);

  await host.crashAndRestart();
  await host.apply(shut);
  await host.tamper('rules');
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'reverted' }, 'open']);
  await host.apply(shut, 'retry');
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'converging' }, 'shut']);
});

test('a new policy that is not confirmed is reverted whole, and its reload still runs', async () => {
  const host = await simulatedHost();
  host.values.set('rules', 'original');
  await host.apply(firewall('shut'));
  await host.pass(120_000);
  expect([host.values.get('rules'), host.statuses()]).toEqual(['original', { net: 'reverted' }]);
  expect(host.batches).toEqual(['rules', 'load', 'rules', 'load']);
});

test('a change that hangs does not hold up the revert of what was not confirmed', async () => {
  const host = await confirmedHost();
  // Only the third change, after the rules and their reload, is slow.
  host.faults.applyMs = 1;
  await host.apply([
    policy('net', [...firewall('shut')[0].resources, value('download')], { confirmWithinMs: 120_000 }),
  ]);
  await host.pass(1);
  host.faults.applyMs = hour;
  await host.pass(1);
  host.faults.applyMs = 0;
  await host.pass(121_000);
  expect(host.batches.slice(2)).toEqual(['rules', 'load', 'rules', 'load']);
  expect(host.values.get('rules')).toBe('open');
  await host.pass(hour);
  expect(host.batches.slice(6)).toEqual(['download', 'download']);
  expect([host.values.get('download'), host.statuses()]).toEqual([undefined, { net: 'reverted' }]);
});

test('a connection from before the last change confirms nothing', async () => {
  const host = await confirmedHost();
  await host.apply(firewall('half'));
  const mark = host.engine.awaitingConfirmation() ?? 0;
  await host.apply(firewall('shut'));
  host.engine.confirm(mark);
  await host.pass(120_000);
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'reverted' }, 'open']);
});

/** Plays the link: confirms whatever awaits it, each second. Gives the number of connections that this took. */
async function connectionsIn(host, ms: number) {
  let connections = 0;
  for (let passed = 0; passed < ms; passed += 1000) {
    const mark = host.engine.awaitingConfirmation();
    if (mark !== undefined) connections++;
    if (mark !== undefined) host.engine.confirm(mark);
    await host.pass(1000);
  }
  return connections;
}

/** Its new policy has failed at `name`, was confirmed, and has failed again. */
async function failingHost(name: string) {
  const host = await confirmedHost();
  host.failing.add(name);
  await host.apply(firewall('shut', value('extra')));
  expect(await connectionsIn(host, 30_000)).toBe(1);
  return host;
}

test.each(['extra', 'load'])('the retries of %s need no new connection, until one succeeds', async (name) => {
  const host = await failingHost(name);
  const runs = host.runsOf(name);
  expect(await connectionsIn(host, 600_000)).toBe(0);
  expect([host.runsOf(name) > runs, host.statuses()]).toEqual([true, { net: 'failed' }]);

  host.failing.clear();
  expect(await connectionsIn(host, 600_000)).toBe(1);
  expect(host.statuses()).toEqual({ net: 'converged' });
});

test('a command that fails for the first time may have cut the host off, after the connection at its start', async () => {
  const host = await confirmedHost();
  host.failing.add('load');
  host.faults.applyMs = 100;
  await host.apply(firewall('shut'));
  await host.pass(150);
  host.engine.confirm(host.engine.awaitingConfirmation() ?? 0);
  await host.pass(125_000);
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'reverted' }, 'open']);
});

test('a retry that fails, but gets further, needs a new connection', async () => {
  const host = await failingHost('extra');
  host.faults.applyMs = 1000;
  const checked = host.engine.take(...host.issue(firewall('shut', value('extra')), 'retry'));
  await host.pass(500);
  await checked;
  expect(host.engine.awaitingConfirmation()).toBeUndefined();
  host.values.set('extra', 'half');
  await host.pass(600);
  expect(host.engine.awaitingConfirmation()).toBeDefined();
});

test.each([
  ['the server is lost', (host) => host.engine.offline()],
  ['the agent restarts', (host) => host.crashAndRestart()],
  ['the resource turns out to be done', (host) => host.tamper('extra', 'set')],
])('retries that failed are put to the test when %s', async (_when, happen) => {
  const host = await failingHost('extra');
  await happen(host);
  await host.pass(121_000);
  expect([host.statuses(), host.values.get('rules')]).toEqual([{ net: 'reverted' }, 'open']);
});

test('repairing drift needs no confirmation', async () => {
  const host = await confirmedHost();
  await host.tamper('rules');
  expect(host.engine.awaitingConfirmation()).toBeUndefined();
});

test('a revert that keeps failing is a problem at first, and then given up', async () => {
  const host = await simulatedHost();
  await host.apply([policy('app', [value('a', {}, { revert: true })])]);
  host.failing.add('a');
  await host.apply([]);
  expect(host.problems()).toEqual(['revert-failed']);
  await host.pass(60_000);
  expect([host.problems(), host.operations().slice(1)]).toEqual([[], ['value:a revert failed', 'value:a revert kept']]);
});

const working = defineProvider({
  kind: 'state',
  type: 'odd',
  observe: async (resources) => resources.map(() => 0),
  diff: () => ({ action: 'create', diff: 'x'.repeat(1e5) }),
  apply: async (work) => work.map(() => ({})),
});

const thrower = () => {
  throw new Error('boom');
};

test.each<[Partial<Provider>, string]>([
  [{ observe: thrower }, 'boom'],
  [{ diff: thrower }, 'boom'],
  [{ apply: thrower }, 'boom'],
  [{ lock: thrower }, 'boom'],
  [{ needs: thrower }, 'boom'],
  [{ inverse: thrower }, 'boom'],
  [{ observe: async () => [] }, '0 results for 1'],
  [{ apply: async () => [new Failure('x'.repeat(1e5))] }, 'left out'],
  [{}, 'still differs'],
  [{ needsRealMachine: true }, '--root'],
  [{ type: 'other' }, 'no resource type "odd"'],
])('a provider with %o fails only its own resource', async (quirk, message) => {
  const host = await simulatedHost([{ ...working, ...quirk }]);
  await host.apply([policy('app', [resource('odd', 'x'), value('a')])]);
  const [report] = host.engine.policyReports()[0]?.resources ?? [];
  expect([host.values.get('a'), report?.status]).toEqual(['set', 'failed']);
  expect(report?.message).toContain(message);
  expect(report?.message?.length).toBeLessThanOrEqual(limits.messageChars);
  expect(report?.diff?.length ?? 0).toBeLessThanOrEqual(limits.diffChars);
});

test('a retry waits as long as the provider asks, and keeps its operation id across a restart', async () => {
  const ids: string[] = [];
  const apply: Provider['apply'] = async (work) => {
    ids.push(...work.map(({ operation }) => operation));
    return [new Failure('Busy.', { retryAfterMs: 60_000 })];
  };
  const host = await simulatedHost([{ ...working, apply }]);
  await host.apply([policy('app', [resource('odd', 'x')])]);
  await host.pass(59_000);
  expect(ids).toHaveLength(1);
  await host.pass(1000);
  await host.crashAndRestart();
  expect(ids).toEqual([ids[0], ids[0], ids[0]]);
});

test("a provider's events and its recheck interval have its resources observed", async () => {
  const seen: string[] = [];
  let report = (_event: string) => {};
  const host = await simulatedHost([
    {
      ...working,
      recheckMs: 60_000,
      observe: async (resources) => resources.map(({ name }) => seen.push(name)),
      diff: () => undefined,
      watches: ({ name }) => [{ event: name }],
      events(listener) {
        report = listener;
        return () => seen.push('stopped');
      },
    },
  ]);
  await host.apply([policy('app', [resource('odd', 'x'), resource('odd', 'y')])]);
  report('y');
  await host.pass(60_000);
  await host.apply([]);
  expect(seen).toEqual(['x', 'y', 'y', 'x', 'y', 'stopped']);
});

test('a watch that observing reveals works at once, and a change that hides watches has everything checked', async () => {
  let report = (_event: string) => {};
  let isMounted = false;
  const host = await simulatedHost([
    {
      ...working,
      remakesWatches: true,
      diff: () => (isMounted ? undefined : { action: 'create', diff: '' }),
      async apply() {
        isMounted = true;
        host.values.clear();
        return [{}];
      },
      watchesFound: () => [{ event: 'alias' }],
      events(listener) {
        report = listener;
        return () => {};
      },
    },
  ]);
  await host.apply([policy('app', [value('a'), resource('odd', 'x')])]);
  await host.pass(10);
  isMounted = false;
  report('alias');
  await host.pass(10);
  expect([isMounted, host.runsOf('a'), host.values.get('a')]).toEqual([true, 3, 'set']);
});

test('batches that share a lock take turns', async () => {
  const steps: string[] = [];
  const host = await simulatedHost([
    {
      ...working,
      kind: 'command',
      lock: ({ spec }) => String(spec.lock),
      async apply([work]) {
        steps.push(`+${work?.resource.name}`);
        await new Promise<void>((resolve) => host.clock.after(100, resolve));
        steps.push(`-${work?.resource.name}`);
        return [{}];
      },
    },
  ]);
  await host.apply(['a1', 'a2', 'b1'].map((name) => policy(name, [resource('odd', name, { lock: name.charAt(0) })])));
  await host.pass(200);
  expect(steps).toEqual(['+a1', '+b1', '-a1', '-b1', '+a2', '-a2']);
});

test('checks are judged often after each new catalog, so that a short soak sees a late failure, and then rarely', async () => {
  let looks = 0;
  const judge = defineProvider({
    kind: 'check',
    type: 'judge',
    async probe(checks) {
      looks += checks.length;
      return checks.map(() => undefined);
    },
  });
  const host = await simulatedHost([judge]);
  const looksWithin = async (ms: number) => {
    looks = 0;
    await host.pass(ms);
    return looks;
  };
  for (const is of ['one', 'two']) {
    await host.apply([policy('app', [value('a', { is }), resource('judge', 'healthy', {})])]);
    expect(await looksWithin(3100)).toBe(6);
    await host.pass(120_000);
    expect(await looksWithin(60_000)).toBe(6);
  }
});
