import { readFileSync } from 'node:fs';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { backUp, restoreInPlaceOf } from '../support/host-life.ts';
import { queryStore } from '../support/query-store.ts';
import { joinRunners, runsOf } from '../support/scripted-runs.ts';
import { folderWithKeyOf } from '../support/second-server.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, policy } from '../support/sites.ts';
import { createTeam, withToken } from '../support/teams.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { describeWithPostgres } from '../support/with-postgres.ts';

const succeeding = { answer: () => ({}) };
const writing = (content: string, more = {}) => ({ steps: [file('/note', content)], ...more });
const contentOf = (order) => JSON.parse(order.body).resources[0].spec.content;
const tasksOf = async ({ api }) => (await api.call('GET /namespaces/default/tasks')).tasks;
const allRuns = async ({ api }) => (await api.call('GET /runs')).runs;

test('a real agent runs the steps in order, with parameters, files and a secret that shows nowhere', async () => {
  const server = await startServerInProcess();
  const agent = await startAgentInProcess(temporaryFolder(), 'web', await server.joinToken());
  onTestFinished(agent.stop);
  await expect.poll(server.states).toEqual({ web: 'converged' });
  await server.api.call('PUT /namespaces/default/secrets/key', { value: 'hush-hush' });
  const steps = [
    file('/note', 'first'),
    { type: 'file', name: '/large', source: 'large', notify: 'exec:greet' },
    file('/key', '{{ secret("key") }}'),
    file('/note', '{{ params.count + 1 }} on {{ host.name }}'),
    { type: 'exec', name: 'greet', command: 'echo {{ params.who | quote }}', on_notify: true },
  ];
  const site = { tasks: { deploy: { params: { who: 'string', count: 'integer' }, steps } } };
  const large = 'x'.repeat(300_000);
  await server.apply(folder({ 'site.json': JSON.stringify(site), 'files/large': large }));

  const runs = runsOf(server);
  const who = '$(echo ran); {{ 1 + 1 }}';
  const run = await runs.ended(await runs.start({ task: 'deploy', params: { who, count: '41' } }));

  expect(run).toMatchObject({ state: 'succeeded', revision: 1, params: { who, count: 41 } });
  expect(run.hosts[0].stdout).toBe(`${who}\n`);
  const ids = run.hosts[0].steps.map(({ resource }) => resource);
  expect(ids).toEqual(['file:/note', 'file:/large', 'file:/key', 'file:/note (2)', 'exec:greet']);
  const written = ['note', 'key', 'large'].map((name) => readFileSync(agent.pathOf(name), 'utf8'));
  expect(written).toEqual(['42 on web', 'hush-hush', large]);
  const stored = await Promise.all(
    ['rendered', 'runs', 'run_hosts', 'events', 'audit', 'operations'].map((table) =>
      queryStore(server, `select * from ${table}`),
    ),
  );
  expect(JSON.stringify([run, stored])).not.toContain('hush-hush');
});

test('a bad request starts nothing, and one host that is unable or fails to render leaves the others alone', async () => {
  const server = await startServerInProcess();
  const runs = runsOf(server);
  await joinRunners(server, ['fine'], { ...succeeding, labels: { zone: 'a' } });
  const [bare] = await joinRunners(server, ['no-zone'], succeeding);
  const [old] = await joinRunners(server, ['old'], {
    labels: { zone: 'a' },
    hello: { features: ['runs'], types: { exec: 1 } },
  });
  expect((await runs.tryStart({ task: 'note' })).body.detail).toContain('has no task "note"');
  await server.apply({
    tasks: { note: writing('{{ host.labels.zone }}', { params: { size: { choices: ['s', 'l'] } } }) },
  });
  for (const [params, detail] of [
    [{}, '--param size=VALUE'],
    [{ size: 'xxl' }, '"s" or "l"'],
    [{ size: JSON.parse(`${'['.repeat(3000)}${']'.repeat(3000)}`) }, 'The request nests more than'],
  ]) {
    const { status, body } = await runs.tryStart({ task: 'note', params });
    expect([status, body.detail]).toEqual([400, expect.stringContaining(detail)]);
  }
  expect(await allRuns(server)).toEqual([]);

  expect((await runs.ended(await runs.start({ task: 'note', params: { size: 's' } }))).hosts).toMatchObject([
    { name: 'fine', status: 'succeeded' },
    { name: 'no-zone', status: 'failed', message: expect.stringMatching(/^site\.yaml:\d+.*zone/) },
    { name: 'old', status: 'skipped', message: expect.stringMatching(/unable.*lacks the resource type "file"/) },
  ]);
  expect([bare.orders, old.orders]).toEqual([[], []]);
});

test('a run keeps its revision and its secrets, and a revision that is still on trial starts none', async () => {
  const server = await startServerInProcess({ retention: { history: 1 } });
  const runs = runsOf(server);
  const hosts = await joinRunners(server, ['a', 'b']);
  const setSecret = (value: string) => server.api.call('PUT /namespaces/default/secrets/key', { value });
  const siteAt = (version: number) => ({ tasks: { note: writing(`${version} {{ secret("key") }}`, { batch: 1 }) } });
  await setSecret('old');
  await server.apply(siteAt(1));
  const id = await runs.start({ task: 'note' });
  await expect.poll(() => hosts[0].orders).toHaveLength(1);

  await setSecret('new');
  for (const version of [2, 3, 4]) await server.apply(siteAt(version));
  await queryStore(server, 'delete from claims');
  await queryStore(server, 'update plan_headers set created_at = 0');
  await server.api.call('POST /prune');
  expect(await queryStore(server, 'select number from revisions where number < 3')).toEqual([{ number: 1 }]);
  await hosts[0].finish(id);
  await expect.poll(() => hosts[1].orders.map(contentOf)).toEqual(['1 old']);

  const trial = { policies: { app: policy([file('/a', '')]) }, tasks: { ...siteAt(5).tasks, later: writing('') } };
  await server.apply(trial, 'limit=a');
  expect((await runs.tryStart({ task: 'later' })).body.detail).toMatch(/Revision 5 adds.*Runs use revision 4/);
  expect(await runs.preview({ task: 'note' })).toMatchObject({ revision: 4, batch: 1, maxFailed: 0, timeout: '1h' });
  expect((await tasksOf(server)).map(({ name }) => name)).toEqual(['note']);
});

test('a plan shows a change that touches only tasks, and the history keeps it', async () => {
  const server = await startServerInProcess();
  await joinRunners(server, ['a']);
  const schedule = { target: 'all', cron: '0 3 1 1 *', timezone: 'Asia/Tokyo' };
  const tasks = { edited: writing('1'), gone: writing(''), keyed: writing('{{ secret("key") }}'), same: writing('') };
  await server.api.call('PUT /namespaces/default/secrets/key', { value: '1' });
  await server.apply({ tasks });
  await server.api.call('PUT /namespaces/default/secrets/key', { value: '2' });
  const { gone: _gone, ...kept } = tasks;
  const next = {
    tasks: { ...kept, edited: writing('2', { drain: true }), nightly: writing('{{ secret("kye") }}', { schedule }) },
  };

  const { plan } = await server.apply(next);

  const changes = [
    { name: 'edited', action: 'update', parts: ['steps', 'pace'] },
    { name: 'gone', action: 'delete' },
    { name: 'keyed', action: 'update', parts: ['secrets'] },
    { name: 'nightly', action: 'create' },
  ];
  expect(plan.tasks).toMatchObject(changes);
  expect(plan.tasks[3].task.schedule).toEqual({ ...schedule, next: expect.stringMatching(/-12-31T18:00:00/) });
  expect(plan.tasks.map(({ missingSecrets }) => missingSecrets)).toEqual([undefined, undefined, undefined, ['kye']]);
  expect(await tasksOf(server)).toContainEqual(plan.tasks[3].task);
  expect((await server.history())[0].tasks).toEqual(changes);
  expect((await server.events('type=revision.applied')).at(-1).message).toContain('It removes the task gone.');
  expect((await server.plan(next)).tasks).toBeUndefined();

  await server.rollback();
  expect((await server.history())[0].tasks).toContainEqual({ name: 'nightly', action: 'delete' });
  expect((await tasksOf(server)).filter((task) => task.schedule)).toEqual([]);
});

describe('a runner', () => {
  const site = { tasks: { deploy: writing('', { batch: 1 }), ping: writing(''), wipe: writing('') } };

  test('is refused by every route but those of tasks and runs', async () => {
    const server = await startServerInProcess();
    await createTeam(server, 'red');
    const runner = await withToken(server, { role: 'runner', tasks: ['deploy'], namespaces: ['default'] });
    const { paths } = (await exchange(server.config, '/api/v1/openapi.json')).body;
    const admitted = [];
    for (const [path, methods] of Object.entries(paths)) {
      for (const method of Object.keys(methods)) {
        const name = `${method.toUpperCase()} ${path.replace('/api/v1', '')}`;
        // A request that is let in fails on its parameter. The refusals of one token are limited, so each has its own.
        const { api } = await withToken(server, { role: 'runner', tasks: ['deploy'] });
        const { status } = await api.send(`${name.replace('{namespace}', 'default').replace(/{\w+}/g, '1')}?unknown=1`);
        if (status !== 403) admitted.push(name);
      }
    }
    expect(admitted.sort()).toEqual([
      'GET /namespaces/{namespace}/tasks',
      'GET /runs',
      'GET /runs/{id}',
      'GET /runs/{id}/results',
      'GET /whoami',
      'POST /namespaces/{namespace}/run-previews',
      'POST /namespaces/{namespace}/runs',
      'POST /runs/{id}/cancel',
    ]);
    expect((await runsOf(runner, 'red').tryStart({ task: 'deploy' })).status).toBe(403);
  });

  test('starts, follows and cancels its own tasks on their own terms, and sees no other', async () => {
    const server = await startServerInProcess();
    const [host] = await joinRunners(server, ['a']);
    await server.apply(site);
    const ci = await withToken(server, { name: 'ci', role: 'runner', tasks: ['ping', 'deploy'] });
    const runs = runsOf(ci);
    const identity = { name: 'ci', role: 'runner', tasks: ['deploy', 'ping'] };
    expect(await ci.api.call('GET /whoami')).toMatchObject(identity);
    expect((await server.api.call('GET /tokens')).tokens[1]).toMatchObject(identity);
    expect((await tasksOf(ci)).map(({ name }) => name)).toEqual(['deploy', 'ping']);

    const overrides = [{ batch: 9 }, { maxFailed: 9 }, { timeout: '1s' }, { user: 'root' }, { command: 'id' }];
    for (const asked of [
      { command: 'id' },
      { task: 'wipe' },
      ...overrides.map((each) => ({ task: 'deploy', ...each })),
    ]) {
      for (const route of ['runs', 'run-previews']) {
        const { status } = await ci.api.send(`POST /namespaces/default/${route}`, { target: 'all', ...asked });
        expect(status, JSON.stringify(asked)).toBe(403);
      }
    }
    for (const id of [await runsOf(server).start(), await runsOf(server).start({ task: 'wipe' })]) {
      for (const line of [`GET /runs/${id}`, `GET /runs/${id}/results`, `POST /runs/${id}/cancel`])
        expect((await ci.api.send(line)).status, line).toBe(404);
      // A host does one task at a time.
      await expect.poll(() => host.held.has(id)).toBe(true);
      await host.finish(id);
    }
    expect(await allRuns(ci)).toEqual([]);
    expect((await ci.api.call('GET /runs?task=wipe')).runs).toEqual([]);

    const id = await runs.start({ task: 'deploy' });
    expect((await runs.tryStart({ task: 'deploy' })).body.code).toBe('run-in-progress');
    await expect.poll(() => host.held.has(id)).toBe(true);
    await runs.start({ task: 'ping' });
    await runs.cancel(await runs.start({ task: 'ping' }));
    await host.finish(id, { stdout: 'done' });
    expect(await runs.ended(id)).toMatchObject({ by: 'ci', state: 'succeeded', hosts: [{ stdout: 'done' }] });
    expect(await allRuns(ci)).toHaveLength(3);
  });

  test("can't use up the keys or the open runs of others", async () => {
    const server = await startServerInProcess();
    await joinRunners(server, ['a']);
    await server.apply(site);
    const [own, others] = [runsOf(await withToken(server, { role: 'runner', tasks: ['ping'] })), runsOf(server)];
    const first = await own.start({ task: 'ping', key: 'job-1' });
    expect(await others.start({ key: 'job-1' })).not.toBe(first);
    expect(await own.start({ task: 'ping', key: 'job-1' })).toBe(first);

    await Promise.all(Array.from({ length: limits.openRunsForRunners - 1 }, () => own.start({ task: 'ping' })));
    expect(await own.tryStart({ task: 'ping' })).toMatchObject({ status: 409, body: { code: 'too-many' } });
    await others.start({ task: 'ping' });
  });

  test('needs its tasks, and is stored so that release 0.1.0 would not let it in', async () => {
    const server = await startServerInProcess();
    for (const terms of [{ role: 'runner' }, { role: 'runner', tasks: [] }, { role: 'operator', tasks: ['a'] }])
      expect((await server.api.send('POST /tokens', terms)).status).toBe(400);
    const { id, config } = await withToken(server, { role: 'runner', tasks: ['a'] });

    const [{ hash, record }] = await queryStore(server, `select hash, record from api_tokens where id = '${id}'`);
    expect(hash).not.toBe(sha256(config.token));
    expect(JSON.parse(record).role).toBe('viewer');
  });
});

const [minute, hour] = [60_000, 3_600_000];

/** Every server of the test reads the date from here. It starts a minute past an hour, so that no time comes by chance. */
function movableDate() {
  const realNow = Date.now;
  const start = (Math.floor(realNow() / hour) + 1) * hour;
  let offset = 0;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => realNow() + offset);
  onTestFinished(() => spy.mockRestore());
  const moveTo = (minutes: number) => {
    offset = start + minutes * minute - realNow();
  };
  moveTo(1);
  return { moveTo, at: (minutes: number) => new Date(start + minutes * minute).toISOString() };
}

const scheduled = (cron: string, more = {}) => ({
  tasks: {
    tick: writing('{{ params.text }}', {
      params: ['text'],
      schedule: { target: 'all', cron, params: { text: 'hi' }, ...more },
    }),
  },
});
const missesOf = async (server) =>
  (await server.events('type=schedule.skipped')).map(({ data }) => [data.code, data.scheduledFor]);
const nextOf = async (server) => (await tasksOf(server))[0].schedule.next;

describe('a schedule', () => {
  test('starts a run at its time, and none while that is open or no host matches', async () => {
    const { moveTo, at } = movableDate();
    const server = await startServerInProcess();
    await server.apply(scheduled('*/20 * * * *', { target: { any: 'all', except: 'b' }, wait_offline: '5m' }));
    moveTo(20);
    await expect.poll(() => missesOf(server)).toEqual([['no-hosts', at(20)]]);
    const [host] = await joinRunners(server, ['a', 'b']);

    moveTo(40);
    await expect.poll(() => host.orders.map(contentOf)).toEqual(['hi']);
    moveTo(60);
    await expect.poll(() => nextOf(server)).toBe(at(80));

    expect((await missesOf(server))[1]).toEqual(['run-in-progress', at(60)]);
    expect(await allRuns(server)).toMatchObject([
      { by: 'schedule', target: 'all except b', waitOffline: '5m', counts: { running: 1 } },
    ]);
    expect((await server.api.call('GET /audit?actor=schedule')).entries).toMatchObject([
      { outcome: 'refused', code: 'run-in-progress' },
      { outcome: 'succeeded', details: { scheduledFor: at(40), made: { run: host.orders[0].run, task: 'tick' } } },
      { outcome: 'refused', code: 'no-hosts' },
    ]);
  });

  test('goes on after a clock that was far ahead is put right', async () => {
    const { moveTo, at } = movableDate();
    const server = await startServerInProcess();
    await server.apply(scheduled('*/20 * * * *'));
    moveTo(6001);
    await expect.poll(() => nextOf(server)).toBe(at(6020));
    moveTo(2);
    await expect.poll(() => nextOf(server)).toBe(at(20));
  });

  test('makes up for an outage with one run at most, and for none that is long overdue or from before a restore', async () => {
    const { moveTo, at } = movableDate();
    const server = await startServerInProcess();
    await joinRunners(server, ['a']);
    const daily = { target: 'all', cron: `30 ${new Date(at(0)).getUTCHours()} * * *` };
    await server.apply({ tasks: { ...scheduled('*/20 * * * *').tasks, yawn: writing('', { schedule: daily }) } });
    await server.stop();
    moveTo(125);
    await server.start();

    await expect
      .poll(() => missesOf(server))
      .toEqual([
        ['missed', at(20)],
        ['overdue', at(30)],
      ]);
    expect(await allRuns(server)).toMatchObject([{ task: 'tick' }]);
    expect(await nextOf(server)).toBe(at(140));

    const saved = await backUp(server);
    await server.stop();
    moveTo(141);
    const restored = await restoreInPlaceOf(server, saved);
    expect(await nextOf(restored)).toBe(at(160));
    moveTo(160);
    await expect
      .poll(async () => (await missesOf(restored)).slice(2))
      .toEqual([
        ['restored', at(140)],
        ['restored', at(160)],
      ]);
    expect(await allRuns(restored)).toHaveLength(1);
  });
});

describeWithPostgres('a schedule on several servers', () => {
  test('starts one run for each time, also when the lead changes hands', async () => {
    const { moveTo, at } = movableDate();
    const first = await startServerInProcess();
    const second = await startServerInProcess({ dataDir: folderWithKeyOf(first), database: first.database });
    const [host] = await joinRunners(second, ['a'], succeeding);
    await first.apply(scheduled('*/20 * * * *'));
    const states = async () => (await allRuns(second)).map(({ state }) => state);

    moveTo(20);
    await expect.poll(states).toEqual(['succeeded']);
    moveTo(40);
    await first.stop();
    await expect.poll(states).toEqual(['succeeded', 'succeeded']);

    expect([host.orders.length, await missesOf(second), await nextOf(second)]).toEqual([2, [], at(60)]);
  });
});
