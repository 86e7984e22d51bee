import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { limits } from '@trueup/shared/limits';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { RunReport } from '@trueup/shared/protocol/runs';
import { expect, test } from 'vitest';
import { counted, file, policy, resource, startHost } from '../engine.fixture.ts';
import { give, type OrderFields, orderOf, resultOf, runsOf, summaryOf } from './tasks.fixture.ts';

type Host = Awaited<ReturnType<typeof startHost>>;

const oneOff = { task: undefined };
const exec = (command: string, spec = {}, extras = {}, name = 'command') =>
  resource('exec', name, { command, ...spec }, extras);
/** Its child ignores SIGTERM. */
const stubborn = `echo begun; sh -c 'trap "" TERM; echo $$ > child; exec sleep 600' & wait`;

async function resultIn(host: Host, run: string) {
  await expect.poll(() => resultOf(host, run), { interval: 5 }).toBeDefined();
  return resultOf(host, run) as RunReport;
}

async function run(host: Host, id: string, steps: Resource[], fields?: OrderFields) {
  await give(host, orderOf(id, steps, fields));
  return resultIn(host, id);
}

async function childOf(host: Host) {
  await expect.poll(() => host.read('/child'), { interval: 5 }).toMatch(/\n/);
  const stat = `/proc/${Number(host.read('/child'))}/stat`;
  return () => {
    try {
      return !readFileSync(stat, 'utf8').includes(') Z ');
    } catch {
      return false;
    }
  };
}

test("the outputs are those of all commands but the guards, and the exit code is the last one's", async () => {
  const host = await startHost();
  const report = await run(host, 'r1', [
    exec('echo one; echo first >&2', { only_if: 'echo guard' }, {}, 'a'),
    exec('echo never', { unless: 'true' }, {}, 'b'),
    exec('printf two; printf second >&2; exit 3', {}, {}, 'c'),
  ]);
  expect(summaryOf(report)).toBe('failed: changed unchanged failed');
  expect(report).toMatchObject({
    message: 'exec:c: The command exited with status 3.',
    exitCode: 3,
    stdout: 'one\ntwo',
    stderr: 'first\nsecond',
  });
});

test('much output keeps its head and tail, and bytes that are no text can be stored', async () => {
  const host = await startHost();
  const script = String.raw`printf 'é\000\377!' >&2; echo head; head -c 5000000 /dev/zero; echo tail`;
  const { stdout, stderr } = await run(host, 'r1', [exec(script)], oneOff);
  expect(stderr).toBe('é\ufffd\ufffd!');
  expect(stdout.length).toBeLessThanOrEqual(limits.runOutputChars);
  const [, head = '', left, tail = ''] =
    /^(head\n\ufffd+)\n\[(\d+) bytes left out\]\n(\ufffd+tail\n)$/.exec(stdout) ?? [];
  expect(head.length + Number(left) + tail.length).toBe(5_000_010);
});

test('a cancel kills the whole process group, and other commands do not wait for it', async () => {
  const host = await startHost();
  await give(host, orderOf('r1', [exec(stubborn)], oneOff));
  const isAlive = await childOf(host);
  expect(await run(host, 'r2', [exec('echo up')], oneOff)).toMatchObject({ status: 'succeeded', stdout: 'up\n' });
  await expect.poll(() => host.engine.runningCommands()).toMatchObject([{ policy: 'run.r1', command: stubborn }]);
  runsOf(host).cancel('r1');
  expect(await resultIn(host, 'r1')).toMatchObject({ status: 'cancelled', stdout: 'begun\n', exitCode: undefined });
  await expect.poll(isAlive).toBe(false);
  expect(readdirSync(`${host.stateDir}/running`)).toEqual([]);
});

test.each([
  ['its step', { timeout: '1s' }, {}],
  ['the run', {}, { timeoutMs: 1000 }],
])('a command is killed at the timeout of %s', async (_whose, spec, fields) => {
  const host = await startHost();
  const report = await run(host, 'r1', [exec('sleep 600', spec), counted('never')], fields);
  expect(summaryOf(report)).toBe('timed-out: timed-out skipped');
});

test('a cancel does not undo the success of a command whose child keeps its output open', async () => {
  const host = await startHost();
  await give(host, orderOf('r1', [exec('sleep 3 & echo started; echo $$ > leader')], oneOff));
  await expect.poll(() => host.read('/leader'), { interval: 5 }).toMatch(/\n/);
  await expect.poll(() => existsSync(`/proc/${Number(host.read('/leader'))}`), { interval: 5 }).toBe(false);
  runsOf(host).cancel('r1');
  expect(await resultIn(host, 'r1')).toMatchObject({ status: 'succeeded', exitCode: 0, stdout: 'started\n' });
});

test('a sensitive step shows nothing, and its value reaches the store before the result is reported', async () => {
  const host = await startHost();
  const sensitive = { sensitive: true };
  const steps = [
    exec('echo hunter2', { remember: 'token' }, sensitive, 'a'),
    file('/key', 'hunter2', sensitive),
    exec('echo hunter2 >&2; exit 4', {}, sensitive, 'b'),
  ];
  await give(host, orderOf('r1', steps));
  await expect.poll(() => readdirSync(`${host.stateDir}/journal`)).toEqual(['journal']);
  expect(resultOf(host, 'r1')).toBeUndefined();
  expect(host.engine.unacknowledged(9)).toMatchObject([{ remember: { key: 'token', value: 'hunter2', ...sensitive } }]);
  host.forgetOperations();
  const report = await resultIn(host, 'r1');
  expect(report).toMatchObject({ status: 'failed', exitCode: 4 });
  expect(JSON.stringify([report, host.logged])).not.toContain('hunter2');
});

test('a command that outlives its agent is waited for and can be cancelled. Then it is unknown, or is repeated', async () => {
  const host = await startHost();
  const waits = (name: string) => `mkdir -p runs; echo >> runs/${name}; until [ -e go ]; do sleep 0.05; done`;
  const limit = { timeout: '2m' };
  await give(host, orderOf('r1', [exec(waits('once'), limit)], oneOff));
  await give(host, orderOf('r2', [exec(waits('again'), { ...limit, idempotent: true })]));
  await give(host, orderOf('r3', [exec(stubborn, limit)], oneOff));
  const isAlive = await childOf(host);
  await expect.poll(() => host.runsOf('once') + host.runsOf('again')).toBe(2);
  await host.restart();
  runsOf(host).cancel('r3');
  expect(summaryOf(await resultIn(host, 'r3'))).toBe('cancelled: cancelled');
  await expect.poll(isAlive).toBe(false);
  // Its result would give its place in the batch to the next host.
  expect(resultOf(host, 'r1')).toBeUndefined();
  expect(host.runsOf('again')).toBe(1);
  host.write('/go', '');
  expect(summaryOf(await resultIn(host, 'r1'))).toBe('unknown: unknown');
  expect(summaryOf(await resultIn(host, 'r2'))).toBe('succeeded: changed');
  expect([host.runsOf('once'), host.runsOf('again')]).toEqual([1, 2]);
});

test("a run's files outlast a garbage collection and a purge, until it ends", async () => {
  const host = await startHost();
  const blob = await host.blobs.keep(Buffer.from('payload'));
  await host.blobs.flush();
  const steps = [
    file('/srv/scratch', 'mine'),
    exec('until [ -e go ]; do sleep 0.05; done', { timeout: '2m' }),
    resource('file', '/copy', { blob }),
  ];
  host.write('/srv/stray', '');
  await give(host, orderOf('r1', steps, { policy: { blobs: [blob] } }));
  await host.reads('/srv/scratch', 'mine');
  await host.apply([policy('app', [resource('directory', '/srv', { purge: true })])]);
  await host.engine.checkNow();
  expect(readdirSync(host.real('/srv'))).toEqual(['scratch']);
  host.write('/go', '');
  expect((await resultIn(host, 'r1')).status).toBe('succeeded');
  expect(host.read('/copy')).toBe('payload');
  await host.reads('/srv/scratch', undefined);
  await expect.poll(() => existsSync(host.blobs.pathOf(blob.digest))).toBe(false);
});
