import { sleep } from '@trueup/shared/clock';
import { expect, test } from 'vitest';
import { policy } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';

const restart = { notify: ['task:restart'] };
const site = (is: string, ...more: ReturnType<typeof value>[]) => [
  policy('app', [value('conf', { is }, restart), ...more, task('restart')]),
];

type Host = Awaited<ReturnType<typeof simulatedHost>>;

/** Crashes at each write of a new catalog's run in turn, with that write lost, torn or whole. */
async function atEveryCrashPoint(scenario: {
  before(host: Host): Promise<void>;
  next(host: Host): ReturnType<Host['issue']>;
  check(host: Host): void;
}) {
  let crashes = 0;
  for (let point = 0, crashed = true; crashed; point++) {
    for (const tornShare of [0, 0.5, 1]) {
      const host = await simulatedHost();
      host.engine.offline();
      await scenario.before(host);
      await host.pass(2000);
      host.batches.length = 0;
      const next = scenario.next(host);
      Object.assign(host.faults, { crashIn: point, tornShare });
      await host.engine.take(...next).catch(() => {});
      await host.pass(2000);
      crashed = host.life.dead;
      if (crashed) crashes++;
      host.faults.crashIn = Number.POSITIVE_INFINITY;
      await host.crashAndRestart();
      host.engine.offline();
      await host.engine.take(...next);
      await host.pass(2000);
      expect(host.problems()).toEqual([]);
      scenario.check(host);
    }
  }
  expect(crashes).toBeGreaterThan(15);
}

test('wherever the agent crashes, a change is reported once and followed by its restart', () =>
  atEveryCrashPoint({
    before: (host) => host.apply(site('1')),
    next: (host) => host.issue(site('2')),
    check(host) {
      expect([host.runsOf('conf'), host.batches.at(-1), host.statuses()]).toEqual([1, 'restart', { app: 'converged' }]);
      expect(host.operations().filter((line) => line.startsWith('value:'))).toHaveLength(2);
    },
  }));

test('wherever the agent crashes, a run-once command never runs twice', () =>
  atEveryCrashPoint({
    before: async () => {},
    next: (host) =>
      host.issue(site('1', task('migrate', { once: true }), task('safe', { once: true, idempotent: true }))),
    check(host) {
      const outcomes = host.operations().filter((line) => line.startsWith('task:migrate'));
      const isUnknown = host.troubles()['task:migrate'] === 'unknown';
      expect(outcomes).toEqual([`task:migrate catalog ${isUnknown ? 'unknown' : 'succeeded'}`]);
      expect(isUnknown ? [0, 1] : [1]).toContain(host.runsOf('migrate'));
      expect(host.runsOf('safe')).toBeGreaterThan(0);
    },
  }));

test('wherever the agent crashes, a rollback is completed and followed by its restart', () =>
  atEveryCrashPoint({
    async before(host) {
      host.values.set('extra', 'original');
      await host.apply(site('1'));
      await host.apply(site('2', value('extra', {}, restart)));
    },
    next: (host) => host.issue(site('1'), 'rollback'),
    check(host) {
      expect(Object.fromEntries(host.values)).toEqual({ conf: '1', extra: 'original' });
      expect(host.batches.at(-1)).toBe('restart');
    },
  }));

test('an interrupted change is reported, though a catalog replaces it while its second try is being journalled', async () => {
  const setting = (is: string) => [policy('app', [value('conf', { is })])];
  const host = await simulatedHost();
  host.faults.applyMs = 1000;
  await host.apply(setting('1'));
  host.faults.observeMs = 100;
  await host.crashAndRestart();
  const { append } = host.disk;
  host.disk.append = (...what) => sleep(host.clock, 100).then(() => append(...what));

  // The second try begins while the catalog is being written, and has to wait for that write.
  await host.pass(50);
  const taking = host.engine.take(...host.issue(setting('2')));
  await host.pass(5000);
  await taking;

  expect(host.operations()).toEqual(['value:conf catalog unknown', 'value:conf catalog succeeded']);
});

test("a revert's interrupted restart is reported, though a catalog brings its target back before the second try", async () => {
  const host = await simulatedHost();
  host.engine.offline();
  await host.apply([]);
  await host.apply(site('1'));
  host.faults.applyMs = 1000;
  await host.apply([], 'rollback');
  await host.pass(1500);
  await host.crashAndRestart({ asksFirst: true });

  await host.apply(site('2'));
  await host.pass(60_000);

  expect(host.operations().filter((line) => line.startsWith('task:restart revert'))).toContain(
    'task:restart revert unknown',
  );
});

const migration = [policy('app', [task('migrate', { once: true }), value('next', {}, { after: ['task:migrate'] })])];

test('an interrupted command holds up what follows until a retry, whatever the server still says', async () => {
  const host = await simulatedHost();
  await host.apply(migration);
  host.faults.crashIn = 1;
  host.engine.offline();
  await host.pass(0);
  await host.crashAndRestart();
  await host.apply(migration);
  await host.pass(3_600_000);
  expect(host.troubles()).toEqual({ 'task:migrate': 'unknown', 'value:next': 'skipped' });

  await host.apply(migration, 'retry');
  await host.welcome([{ once: host.engine.unacknowledged(1)[0]?.once ?? '', outcome: 'unknown' }]);
  await host.pass(0);
  expect(host.batches).toEqual(['migrate', 'next']);
});

test.each(['succeeded', 'unknown'] as const)(
  'an agent without its journal believes a server that says %s',
  async (outcome) => {
    const first = await simulatedHost();
    first.engine.offline();
    await first.apply(migration);
    const once = first.engine.unacknowledged(1)[0]?.once ?? '';

    const host = await simulatedHost();
    await host.apply(migration, 'retry');
    expect(host.statuses()).toEqual({ app: 'converging' });
    await host.welcome([{ once, outcome }]);
    await host.apply(migration);
    expect([host.runsOf('migrate'), host.statuses().app]).toEqual([0, outcome === 'unknown' ? 'failed' : 'converged']);
  },
);

test('with a full disk it says so, changes nothing, and recovers by itself', async () => {
  const host = await simulatedHost();
  await host.apply(site('1'));
  host.faults.diskFull = true;
  await host.tamper('conf');
  await expect(host.apply(site('2'))).rejects.toMatchObject({ code: 'journal-unwritable' });
  await host.pass(600_000);
  expect([host.values.get('conf'), host.problems()]).toEqual(['evil', ['journal-unwritable']]);

  host.faults.diskFull = false;
  await host.pass(1000);
  expect([host.values.get('conf'), host.runsOf('restart')]).toEqual(['1', 2]);
  await host.apply(site('2'));
  expect([host.values.get('conf'), host.problems()]).toEqual(['2', []]);
});

test('with a damaged journal it says so, and goes on with the rest', async () => {
  const host = await simulatedHost();
  await host.apply(site('1'));
  await host.pass(2000);
  host.files.get('journal')?.fill(0, 0, 5);
  host.values.set('conf', 'evil');
  await host.crashAndRestart();
  expect([host.values.get('conf'), host.problems()]).toEqual(['1', ['journal-damaged']]);
  expect(host.files.has('journal.damaged')).toBe(true);
  await host.pass(3_600_000);
  expect(host.problems()).toEqual([]);
});

test('with a damaged policy it enforces nothing, and takes the same catalog again', async () => {
  const host = await simulatedHost();
  const [catalog, bodies] = host.issue(site('1'));
  await host.engine.take(catalog, bodies);
  await host.pass(2000);
  host.files.get(`policy-${bodies[0]?.digest}`)?.fill(0, 0, 5);
  host.values.set('conf', 'evil');
  await host.crashAndRestart();
  expect([host.engine.agentReport().catalog, host.problems()]).toEqual([undefined, ['catalog-damaged']]);
  await host.engine.take(catalog, bodies);
  await host.pass(0);
  expect([host.values.get('conf'), host.problems()]).toEqual(['1', []]);
});
