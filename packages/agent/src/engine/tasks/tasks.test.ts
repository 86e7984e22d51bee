import { sleep } from '@trueup/shared/clock';
import type { Resource } from '@trueup/shared/protocol/catalog';
import { describe, expect, test } from 'vitest';
import { defineProvider } from '../../providers/provider.ts';
import { policy, resource } from '../engine.fixture.ts';
import { simulatedHost, task, value } from '../simulated.fixture.ts';
import { give, hour, type OrderFields, orderOf, resultOf, runsOf, summaryOf } from './tasks.fixture.ts';

const minute = 60_000;
const command = (name: string, spec = {}, extras = {}) => task(name, { once: true, ...spec }, extras);
const pause = (ms: number, name = 'a while') => resource('pause', name, { ms });
const oneOff = { task: undefined };

async function startHost() {
  const pauses = defineProvider<{ ms: number }>({
    kind: 'check',
    type: 'pause',
    probe: (resources, { clock, signal }) =>
      Promise.all(resources.map(({ spec }) => sleep(clock, spec.ms, signal).then(() => undefined))),
  });
  const host = await simulatedHost([pauses]);
  await host.welcome();
  return Object.assign(host, {
    async start(run: string, steps: Resource[], fields?: OrderFields) {
      await give(host, orderOf(run, steps, fields));
      await host.pass(0);
    },
    summary: (run: string) => summaryOf(resultOf(host, run)),
  });
}

describe('steps', () => {
  test('go in written order, are not enforced afterwards, and keep no inverse', async () => {
    const host = await startHost();
    host.values.set('same', 'set');
    await host.start('r1', [value('b', { needs: ['a'] }), value('same'), command('go'), value('a')]);
    expect(host.summary('r1')).toBe('succeeded: changed unchanged changed changed');
    expect(resultOf(host, 'r1')?.steps[0]).toEqual({
      resource: 'value:b',
      status: 'changed',
      diff: 'undefined -> set',
    });
    await host.tamper('a');
    await host.pass(hour);
    expect(host.done).toEqual(['b', 'go', 'a']);
    expect(host.files.get('journal')?.toString()).not.toContain('"replaced"');
  });

  test('the first failure ends the task, and is not tried again', async () => {
    const host = await startHost();
    host.failing.add('bad');
    await host.start('r1', [value('a'), command('bad'), value('b')]);
    await host.pass(hour);
    expect(host.summary('r1')).toBe('failed: changed failed skipped');
    expect(resultOf(host, 'r1')?.message).toBe('task:bad: It broke.');
    expect(host.batches).toEqual(['a', 'bad']);
  });

  test.each([
    [resource('novel', 'x'), 'no resource type "novel"'],
    [value('x', {}, { pending: 'The key "k" is not set.' }), 'The key "k" is not set.'],
  ])('one that cannot be done says why', async (step, words) => {
    const host = await startHost();
    await host.start('r1', [step]);
    expect(resultOf(host, 'r1')).toMatchObject({ status: 'failed', message: expect.stringContaining(words) });
  });

  test('notify by id and by tag, only after a change, and only within the task', async () => {
    const host = await startHost();
    await host.apply([policy('app', [task('restart')])]);
    const steps = [
      value('a', {}, { notify: ['task:restart', 'web'] }),
      task('restart'),
      task('reload', {}, { tags: ['web'] }),
      task('other'),
    ];
    await host.start('r1', steps);
    await host.start('r2', steps);
    expect(host.summary('r1')).toBe('succeeded: changed changed changed unchanged');
    expect(host.summary('r2')).toBe('succeeded: unchanged unchanged unchanged unchanged');
    expect(host.runsOf('restart')).toBe(1);
  });

  test("a run-once command runs in every run, apart from the policies' memory", async () => {
    const host = await startHost();
    await host.start('r1', [command('setup')]);
    await host.apply([policy('app', [command('setup')])]);
    await host.start('r2', [command('setup')]);
    expect(host.runsOf('setup')).toBe(3);
    expect(host.operations()).toEqual(['task:setup catalog succeeded']);
  });
});

describe('an order', () => {
  test('is never run twice, and its id is forgotten only after it has expired', async () => {
    const host = await startHost();
    const fields = { startBy: host.clock.now() + minute, expiresAt: host.clock.now() + 5 * hour };
    await Promise.all([give(host, orderOf('r1', [command('go')], fields)), host.start('r1', [command('go')], fields)]);
    await host.start('r1', [command('go')], fields);
    runsOf(host).acknowledge('r1');
    expect(runsOf(host).held()).toEqual([]);
    await host.pass(1000);
    await host.crashAndRestart();
    await host.start('r1', [command('go')], fields);
    expect(resultOf(host, 'r1')).toMatchObject({ status: 'succeeded', message: expect.stringContaining('before') });
    runsOf(host).acknowledge('r1');

    // A store that has gone back to before the host's turn gives the order anew, with a later time to begin by.
    await host.pass(4 * hour);
    await host.welcome();
    await host.start('r1', [command('go')], { ...fields, startBy: host.clock.now() + minute });
    expect(host.runsOf('go')).toBe(1);
    runsOf(host).acknowledge('r1');

    await host.pass(3 * hour);
    await host.welcome();
    await host.start('r1', [command('go')], fields);
    expect(host.summary('r1')).toBe('expired:');
    expect(host.runsOf('go')).toBe(1);
  });

  test("expires by the server's clock, also while it waits for its turn", async () => {
    const host = await startHost();
    await host.welcome([], -24 * hour);
    const startBy = host.clock.now() - 24 * hour + minute;
    await host.start('r1', [pause(10 * minute)], { startBy });
    await host.start('r2', [command('late')], { startBy });
    await host.pass(minute + 10);
    expect(host.summary('r2')).toBe('expired: skipped');
    await host.pass(hour);
    expect(host.summary('r1')).toBe('succeeded: unchanged');
    expect(host.done).toEqual([]);
  });

  test('a one-off command costs two writes', async () => {
    const host = await startHost();
    await runsOf(host).journalId();
    const before = host.disk.writes;
    await host.start('r1', [command('uptime')], oneOff);
    expect(host.summary('r1')).toBe('succeeded: changed');
    expect(host.disk.writes - before).toBe(2);
  });

  test('leaves no secret on the disk, or in its report', async () => {
    const host = await startHost();
    await host.start('r1', [value('key', { is: 'hunter2' }, { sensitive: true })]);
    expect(host.summary('r1')).toBe('succeeded: changed');
    expect(JSON.stringify(resultOf(host, 'r1')) + [...host.files.values()].join()).not.toContain('hunter2');

    await host.apply([policy('app', [value('key')])]);
    expect(JSON.stringify(host.engine.unacknowledged(9))).not.toContain('hunter2');
  });

  test('is cancelled, or timed out, while its files arrive, in its queue, or in a step', async () => {
    const host = await startHost();
    const order = orderOf('r0', [command('never')]);
    const download = (signal: AbortSignal) => sleep(host.clock, hour, signal).then(() => signal.throwIfAborted());
    void runsOf(host).take(order, JSON.parse(order.body), download);
    await host.start('r1', [value('a'), pause(minute), command('never')]);
    await host.start('r2', [command('never')]);
    await host.start('r3', [pause(minute), command('never')], { timeoutMs: 1000 });
    expect(runsOf(host).held()).toEqual(['r0', 'r1', 'r2', 'r3']);
    for (const run of ['r0', 'r2', 'r1']) runsOf(host).cancel(run);
    await host.pass(1000);
    expect(['r0', 'r1', 'r2', 'r3'].map(host.summary)).toEqual([
      'cancelled: skipped',
      'cancelled: changed cancelled skipped',
      'cancelled: skipped',
      'timed-out: timed-out skipped',
    ]);
    expect(host.done).toEqual(['a']);
  });

  test('a cancel lets a change that is under way end, as a package transaction must', async () => {
    const host = await startHost();
    host.faults.applyMs = minute;
    await host.start('r1', [value('a'), value('b')]);
    runsOf(host).cancel('r1');
    await host.pass(hour);
    expect(host.summary('r1')).toBe('cancelled: changed skipped');
  });
});

describe('sharing the host', () => {
  test('tasks take turns, and a one-off command waits for none', async () => {
    const host = await startHost();
    await host.start('r1', [command('a'), pause(minute), command('b')]);
    await host.start('r2', [command('c')]);
    await host.start('r3', [command('uptime')], oneOff);
    await host.pass(1000);
    const progress = runsOf(host).progress();
    expect(progress.map(summaryOf)).toEqual(['running: changed running', 'running:']);
    expect(progress[1]?.message).toContain('run r1');
    expect(runsOf(host).progress()[0]).toBe(progress[0]);
    await host.pass(minute);
    expect(host.done).toEqual(['a', 'uptime', 'b', 'c']);
  });

  test('a repair of what a task touches waits, also across a restart, and other repairs do not', async () => {
    const host = await startHost();
    await host.apply([policy('app', [value('service'), value('other')])]);
    await host.start('r1', [value('service', { is: 'stopped' }), pause(minute)]);
    await host.tamper('service', 'stopped');
    await host.tamper('other');
    expect(Object.fromEntries(host.values)).toEqual({ service: 'stopped', other: 'set' });
    expect(host.engine.policyReports()[0]?.resources).toMatchObject([
      { id: 'value:service', status: 'drifted', message: expect.stringContaining('the task job') },
    ]);

    await host.crashAndRestart();
    await host.pass(minute - 1);
    expect(host.values.get('service')).toBe('stopped');
    await host.pass(1);
    expect(host.summary('r1')).toBe('succeeded: changed unchanged');
    expect(host.values.get('service')).toBe('set');
    expect(host.statuses()).toEqual({ app: 'converged' });
  });

  test('a new version of what a task touches is converging until the task has ended', async () => {
    const host = await startHost();
    await host.start('r1', [pause(minute), value('service', { is: 'task' })]);
    await host.apply([policy('app', [value('service')]), policy('other', [value('other')])]);
    expect(host.statuses()).toEqual({ app: 'converging', other: 'converged' });
    await host.pass(minute);
    expect(host.statuses()).toEqual({ app: 'converged', other: 'converged' });
    expect(host.values.get('service')).toBe('set');
  });

  test("a step waits for a policy's change that has its lock", async () => {
    const host = await startHost();
    host.faults.applyMs = minute;
    await host.apply([policy('app', [value('a')])]);
    await host.start('r1', [value('a')]);
    await host.pass(hour);
    expect(host.summary('r1')).toBe('succeeded: unchanged');
    expect(host.runsOf('a')).toBe(1);
  });

  test('a held host skips the run, and a held resource is not changed', async () => {
    const host = await startHost();
    const hold = { by: 'ann', reason: 'Debugging.', until: host.clock.now() + hour };
    await host.engine.setHolds([hold]);
    await host.start('r1', [command('go')], oneOff);
    expect(resultOf(host, 'r1')).toMatchObject({
      status: 'skipped',
      message: 'The host is on hold by ann: Debugging.',
    });

    await host.engine.setHolds([{ ...hold, resource: 'value:b' }]);
    await host.start('r2', [value('a'), value('b'), value('c')]);
    expect(host.summary('r2')).toBe('failed: changed failed skipped');
    expect(resultOf(host, 'r2')?.message).toBe('value:b: On hold by ann: Debugging.');
    expect(host.done).toEqual(['a']);
  });
});

describe('crashes', () => {
  const steps = [
    value('file', {}, { notify: ['task:restart'] }),
    command('migrate'),
    command('warm', { idempotent: true }),
    task('restart'),
    value('last'),
  ];

  test.each([0, 0.5, 1])('at every write, with %d of it on the disk, no step starts twice', async (tornShare) => {
    const seen = new Set<string | undefined>();
    for (let crashIn = 0, hasCrashed = true; hasCrashed; crashIn++) {
      const host = await startHost();
      Object.assign(host.faults, { crashIn, tornShare });
      await host.start('r1', steps).catch(() => {});
      hasCrashed = host.life.dead;
      const reported = resultOf(host, 'r1');
      host.faults.crashIn = Number.POSITIVE_INFINITY;
      await host.crashAndRestart();
      await host.start('r1', steps);

      const result = resultOf(host, 'r1');
      if (reported) expect(result).toEqual(reported);
      for (const name of ['file', 'migrate', 'restart', 'last']) expect(host.runsOf(name)).toBeLessThanOrEqual(1);
      for (const { resource: id, status } of result?.steps ?? []) {
        const name = id.slice(id.indexOf(':') + 1);
        if (status !== 'unknown') expect(host.done.includes(name), `${id} ${status}`).toBe(status === 'changed');
      }
      expect([...host.files.keys()]).toEqual(['journal']);
      seen.add(summaryOf(result));
    }
    expect([...seen].sort()).toEqual([
      'succeeded: changed changed changed changed changed',
      'unknown: changed changed changed unknown skipped',
      'unknown: changed unknown skipped skipped skipped',
    ]);
  });

  test('while the journal cannot be written, a new run fails at once, and one that it has is not reported', async () => {
    const host = await startHost();
    await host.start('r1', [pause(minute), command('never')]);
    await host.pass(1000);
    host.faults.diskFull = true;
    await host.start('r2', [command('never')], oneOff);
    await expect(host.start('r3', [command('never')], oneOff)).rejects.toThrow("The journal can't be written");
    await host.pass(minute);
    const failure = { status: 'failed', message: expect.stringContaining('journal') };
    // After a crash the first would go on, though its server had been told that it had failed.
    expect(runsOf(host).results()).toMatchObject([{ run: 'r2', ...failure }]);
    host.faults.diskFull = false;
    await host.pass(1000);
    expect(resultOf(host, 'r1')).toMatchObject(failure);
    expect(host.batches).toEqual([]);
  });

  test('a cancel and a timeout outlive a restart', async () => {
    const host = await startHost();
    await host.start('r1', [value('a'), pause(minute), command('never')], { timeoutMs: 90_000 });
    await host.pass(50_000);
    await host.crashAndRestart();
    await host.pass(40_000);
    expect(host.summary('r1')).toBe('timed-out: changed timed-out skipped');

    host.faults.applyMs = minute;
    await host.start('r2', [value('b'), command('never')]);
    runsOf(host).cancel('r2');
    await host.pass(0);
    await host.crashAndRestart();
    expect(host.summary('r2')).toBe('cancelled: cancelled skipped');
    expect(host.done).toEqual(['a']);
  });

  test('a damaged journal gets a new id, and continues no run', async () => {
    const host = await startHost();
    const id = await runsOf(host).journalId();
    await host.start('r1', [command('a'), pause(minute), command('never')]);
    await host.crashAndRestart();
    expect(await runsOf(host).journalId()).toBe(id);

    host.files.set('journal', Buffer.from(String(host.files.get('journal')).replace('"changed"', '"chanted"')));
    await host.engine.welcomed({ epoch: 2, now: host.clock.now(), ahead: false, ranOnce: [] });
    await host.crashAndRestart();
    await host.pass(hour);
    expect(await runsOf(host).journalId()).not.toBe(id);
    expect(host.summary('r1')).toBe('unknown:');
    expect(host.done).toEqual(['a']);
  });

  test('an agent that stops lets the present step end, and the next one goes on', async () => {
    const host = await startHost();
    host.faults.applyMs = 1000;
    await host.start('r1', [command('a'), command('b')]);
    await Promise.all([host.engine.stop(), host.pass(minute)]);
    expect(host.done).toEqual(['a']);
    await host.crashAndRestart();
    await host.pass(minute);
    expect(host.summary('r1')).toBe('succeeded: changed changed');
  });
});
