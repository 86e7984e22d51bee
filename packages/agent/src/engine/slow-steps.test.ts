import { sleep } from '@trueup/shared/clock';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { expect, test } from 'vitest';
import { defineProvider, noInverse } from '../providers/provider.ts';
import { policy, resource } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';

const minute = 60_000;

/** Looking at it takes `ms`, and then it holds or fails. */
const slowCheck = defineProvider({
  kind: 'check',
  type: 'probe',
  async probe(resources, { clock }) {
    await sleep(clock, Number(resources[0]?.spec.ms));
    return resources.map(({ spec }) => (spec.fails ? 'No answer.' : undefined));
  },
});

const { observe, diff, apply } = slowCheck;
const slowCommand = defineProvider({ kind: 'command', type: 'job', observe, diff, apply });

async function hostWith(...resources: Resource[]) {
  const host = await simulatedHost([slowCheck, slowCommand]);
  host.engine.offline();
  await host.apply([policy('app', resources)]);
  return host;
}

test('what follows a check that is slower than its period still gets its turn', async () => {
  const host = await hostWith(resource('probe', 'a', { ms: 15_000 }), value('b', {}, { after: ['probe:a'] }));
  await host.pass(15_000);
  expect(host.done).toEqual(['b']);
});

test('two slow checks do not take turns for ever', async () => {
  const probe = (name: string) => resource('probe', name, { ms: 15_000, fails: true });
  const host = await hostWith(probe('a'), value('b'), probe('c'), value('d'));
  await host.pass(30_000);
  expect(host.done).toEqual(['b', 'd']);
});

test('a check that was asked for on the host ends, though slow checks are always due again', async () => {
  const probe = (name: string) => resource('probe', name, { ms: 15_000, fails: true });
  const host = await hostWith(probe('a'), value('b'), probe('c'));
  let ended = false;
  void host.engine.checkNow().then(() => {
    ended = true;
  });
  await host.pass(3 * minute);
  expect(ended).toBe(true);
});

test('two commands that hang do not take turns for ever, and both are tried again', async () => {
  const job = (name: string) => resource('job', name, { ms: 10 * minute, fails: true });
  const jobs = [job('a'), job('b')];
  const host = await hostWith(...jobs, value('c'));
  await host.pass(20 * minute);
  expect(host.done).toEqual(['c']);
  expect(host.troubles()).toEqual({ 'job:a': 'failed', 'job:b': 'failed' });
  for (const { spec } of jobs) spec.fails = false;
  await host.pass(30 * minute);
  expect(host.troubles()).toEqual({});
});

test('drift is repaired beside a slow check, and what that notifies waits for the check', async () => {
  const config = value('config', {}, { notify: ['task:restart'] });
  const host = await hostWith(config, task('restart'), resource('probe', 'up', { ms: minute }));
  await host.pass(2000);
  await host.tamper('config');
  expect(host.done).toEqual(['config', 'restart', 'config']);
  await host.pass(minute);
  expect(host.done).toEqual(['config', 'restart', 'config', 'restart']);
  await host.pass(minute);
  expect(host.statuses()).toEqual({ app: 'converged' });
});

test('drift is not repaired while a command of the policy runs, which may have caused it on purpose', async () => {
  const host = await hostWith(value('service'), resource('job', 'migrate', { ms: minute }));
  await host.tamper('service', 'stopped');
  await host.pass(minute / 2);
  expect(host.values.get('service')).toBe('stopped');
  await host.pass(minute / 2);
  expect(host.values.get('service')).toBe('set');
});

test('a rollback goes on beside a slow change, but for what needs its lock', async () => {
  const installed: string[] = [];
  const packages = defineProvider({
    kind: 'state',
    type: 'pkg',
    observe: async (resources) => resources.map(({ name }) => installed.includes(name)),
    diff: (_resource, isInstalled) => (isInstalled ? undefined : { action: 'create', diff: '' }),
    async apply(work, { clock }) {
      await sleep(clock, Number(work[0]?.resource.spec.ms));
      installed.push(...work.map(({ resource }) => resource.name));
      return work.map(() => ({}));
    },
    inverse: noInverse,
    lock: () => 'packages',
  });
  const host = await simulatedHost([packages]);
  await host.apply([policy('app', [value('config', { is: 'bad' }), resource('pkg', 'new', { ms: minute })])]);
  await host.apply([policy('app', [value('config'), resource('pkg', 'old', { ms: 0 })])], 'rollback');
  await host.pass(2000);
  expect([host.values.get('config'), installed]).toEqual(['set', []]);
  await host.pass(minute);
  expect([installed, host.statuses()]).toEqual([['new', 'old'], { app: 'converged' }]);
});

test("a running command is reported with its start on the server's clock, and a routine one only if it is very slow", async () => {
  const day = 24 * 60 * minute;
  const probe = defineProvider({
    kind: 'check',
    type: 'probe',
    async probe(resources, { clock, announce }) {
      const end = announce?.({ resource: 'probe:up', text: 'x'.repeat(1000) });
      await sleep(clock, 5000).finally(end);
      return resources.map(() => undefined);
    },
  });
  const host = await simulatedHost([probe]);
  await host.welcome([], day);
  const since = host.clock.now() + day;
  await host.apply([policy('app', [resource('probe', 'up')])]);
  await host.pass(900);
  expect(host.engine.agentReport().running).toBeUndefined();
  await host.pass(200);
  expect(host.engine.agentReport().running).toMatchObject([{ since, command: `${'x'.repeat(199)}…` }]);
  await host.pass(4000);
  const later: unknown[] = [];
  host.engine.onChange(() => later.push(...(host.engine.agentReport().running ?? [])));
  await host.pass(minute);
  expect(later).toEqual([]);
});

test('a step that is being observed when its hold ends still goes after what it depends on', async () => {
  const host = await simulatedHost();
  const app = [policy('app', [value('first'), value('second', {}, { after: ['value:first'] })])];
  host.faults.observeMs = 1000;
  await host.apply(app, { holds: [{ reason: 'By hand.', by: 'admin', until: host.clock.now() + 60 * minute }] });
  await host.pass(1500);
  await host.apply(app);
  await host.pass(minute);
  expect(host.done).toEqual(['first', 'second']);
});

test('a catalog that comes while a step is being observed does not free it from a failure', async () => {
  const host = await simulatedHost();
  const site = (is: string) => [
    policy('app', [value('first', { is }), value('second', {}, { after: ['value:first'] })]),
  ];
  await host.apply(site('one'));
  host.failing.add('first');
  await host.apply(site('two'));
  host.faults.observeMs = 100;
  await host.tamper('second');
  await host.apply([...site('two'), policy('other', [])]);
  await host.pass(minute);
  expect(host.troubles()).toEqual({ 'value:first': 'failed', 'value:second': 'skipped' });
});
