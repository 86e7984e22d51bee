import { readdirSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { runTracked } from '../../host/process/orphans.ts';
import { headerFor } from './call-program.ts';
import { compare, inverseOf } from './compare.ts';
import { customHost, helperProvider, shellProvider } from './custom.fixture.ts';
import { runProviderContract } from './provider-contract.ts';
import { readAnswers } from './read-answers.ts';

const summary = (outcomes) => outcomes.map(({ error, action }) => error ?? action ?? 'converged');
const inZones = (...zones) => zones.map((zone, index) => ({ name: `r${index}`, spec: { zone } }));
const untilFile = (name) => `while [ ! -e ${name} ]; do sleep 0.02; done`;

const storeProvider = helperProvider(`{
  async *observe(resources, { state }) {
    console.log('A log line does no harm.');
    setInterval(() => {}, 1000);
    for (const { name } of resources) yield state.read(name);
  },
  async *apply(changes, { state }) {
    for (const { name, spec, action, notified } of changes) {
      if (spec.size < 0) { yield new Error('The size is negative.'); continue; }
      await (action === 'delete' ? state.remove(name) : state.write(name, { size: spec.size }));
      yield { message: action + (notified ? ', notified' : '') };
    }
  },
}`);

const sizeCase = {
  type: 'thing',
  name: '../a "thing"',
  spec: { size: 1, password: 'not reported' },
  drift: { spec: { size: 2 } },
  absent: { spec: { state: 'absent' } },
  bad: { name: 'bad', spec: { size: -1 }, error: /negative/ },
  reverts: true,
};

describe('the contract', () => {
  const failedSteps = async (source) => {
    const host = customHost();
    const { definition } = await host.install(source);
    const results = await runProviderContract({ definition, namespace: 'default' }, sizeCase, host.context);
    return results.filter(({ status }) => status !== 'passed').map(({ step }) => step);
  };

  test('a provider that is written with the helper keeps it', async () => {
    expect(await failedSteps(storeProvider)).toEqual([]);
  });

  test('one that only claims to have applied does not', async () => {
    const liar = helperProvider('{ observe: (all) => all.map(() => null), apply: (all) => all.map(() => undefined) }');
    expect((await failedSteps(liar))[0]).toBe('create');
  });
});

test('a notification runs a resource that is as declared', async () => {
  const { enforce } = await customHost().install(storeProvider);
  const resources = [{ name: 'a', spec: { size: 1 } }];
  await enforce(resources);
  expect(await enforce(resources, true)).toMatchObject([{ action: 'run', message: 'run, notified' }]);
});

test('only reported fields are compared, and a revert keeps the others', () => {
  const spec = { url: 'u', size: 2, tags: { a: 1, b: 2 } };
  const current = { size: 1, tags: { b: 2, a: 1 }, extra: true };
  expect(compare(spec, current, false)).toEqual({ action: 'update', diff: 'size: 1 -> 2' });
  expect(compare({ state: 'running' }, { state: 'stopped' }, false)?.diff).toBe('state: "stopped" -> "running"');
  expect(compare({ state: 'absent' }, null, true)).toBeUndefined();
  expect(inverseOf(spec, current)).toEqual({ ...spec, size: 1 });
  expect(inverseOf({ url: 'u', state: 'absent' }, current)).toEqual({ url: 'u', ...current });
});

describe('its state', () => {
  test('is a private folder for each namespace and type, which the agent leaves empty', async () => {
    const host = customHost();
    const source = shellProvider('missing', 'echo "$state" >> folders');
    for (const declared of [{}, { namespace: 'team' }, { type: 'other' }]) {
      await (await host.install(source, declared)).preview(['a']);
    }
    const folders = host.linesOf('folders');
    expect(folders.map((each) => path.relative(host.root, each))).toEqual([
      'state/providers/default/thing',
      'state/providers/team/thing',
      'state/providers/default/other',
    ]);
    expect(folders.map((each) => [statSync(each).mode & 0o777, readdirSync(each)])).toEqual(Array(3).fill([0o700, []]));
  });

  test('is not taken from a catalog, an answer or a call', async () => {
    const host = customHost();
    const fromCatalog = await host.install(shellProvider('missing'), { state: { cursor: 7 } });
    expect(summary(await fromCatalog.preview(['a']))).toEqual([
      expect.stringContaining('catalog tries to set the state'),
    ]);
    expect(host.linesOf('calls')).toEqual([]);

    const fromAnswer = await host.install(shellProvider('missing', `echo '{"state":{"cursor":7}}'`));
    expect(summary(await fromAnswer.preview(['a']))).toEqual([expect.stringContaining('The agent never writes it')]);

    writeFileSync(path.join(host.root, 'helper.cjs'), storeProvider);
    const input = '{"protocol":1,"call":"observe","type":"thing","state_dir":".","state":{}}\n';
    const { stdout } = await host.context.run({ argv: [process.execPath, 'helper.cjs'], input, timeoutMs: 60_000 });
    expect(stdout).toContain('A provider keeps its state itself');
  });
});

test('a protocol version that either side lacks is refused', async () => {
  const host = customHost();
  const newer = await host.install(shellProvider('missing'), { protocol: 2 });
  expect(summary(await newer.preview(['a']))).toEqual([expect.stringContaining('this agent speaks only version 1')]);
  expect(host.linesOf('calls')).toEqual([]);
  const picky = await host.install(`#!/bin/sh\necho '{"protocols":[2,3]}'`);
  expect(summary(await picky.preview(['a']))).toEqual([
    'The provider thing lacks version 1 of the provider protocol. It speaks: 2, 3.',
  ]);
});

test('a package.json above the state folder does not decide how a program is run', async () => {
  const host = customHost();
  writeFileSync(path.join(host.root, 'package.json'), '{"type":"module"}');
  expect(summary(await (await host.install(storeProvider)).preview(['a']))).toEqual(['create']);
});

describe('a provider that goes wrong fails only its own batch', () => {
  test.each([
    ['crashes', 'echo Out of cheese >&2; exit 3', /gave no answer. It exited with status 3:\nOut of cheese/],
    ['is killed in the middle of a line', `printf '{"id":'; kill -9 $$`, /ended by SIGKILL/],
    ['says nothing', ':', /gave no answer/],
    ['prints rubbish', 'echo Traceback', /not JSON, though logs belong on stderr: Traceback/],
    ['prints bytes', 'head -c 5000 /dev/zero; echo', /not JSON.*\(5000 characters\)/],
    ['prints without end', 'head -c 20000000 /dev/zero', /printed more than/],
    ['answers twice', 'missing; missing', /a second time/],
    ['answers for another', 'id=thing:a; missing', /wasn't asked about/],
    ['answers the wrong call', `echo '{"id":"thing:b","done":true}'`, /no answer to observe/],
  ])('when it %s', async (_how, fault, message) => {
    const source = shellProvider(`if [ $id = thing:b ]; then ${fault}; else missing; fi`);
    const { preview } = await customHost().install(source, { batchSize: 1 });
    expect(summary(await preview(['a', 'b', 'c']))).toEqual(['create', expect.stringMatching(message), 'create']);
  });

  test('when it has no interpreter', async () => {
    const { preview } = await customHost().install('#!/no/such/interpreter\n');
    expect(summary(await preview(['a']))).toEqual([expect.stringContaining('status 127')]);
  });

  test('and what it answered before a crash counts', async () => {
    const { preview } = await customHost().install(shellProvider('missing; exit 1'));
    expect(summary(await preview(['a', 'b']))).toEqual(['create', expect.stringContaining('status 1')]);
  });

  test('when it hangs, and after three hangs the rest are not tried', async () => {
    const { preview } = await customHost().install('#!/bin/sh\nsleep 600', { batchSize: 1, timeoutMs: 100 });
    expect(summary(await preview([...'abcde']))).toEqual([
      ...Array(3).fill(expect.stringContaining('no answer within 100ms')),
      ...Array(2).fill(expect.stringContaining('keeps hanging')),
    ]);
  });

  test('whatever it prints', () => {
    const key = fc.constantFrom('id', 'current', 'done', 'error', 'retry_after_ms', 'message', '__proto__');
    const value = fc.oneof(fc.constantFrom('a', null, true, {}), fc.jsonValue({ maxDepth: 1 }));
    const line = fc.oneof(
      fc.string(),
      fc.dictionary(key, value, { maxKeys: 3 }).map((each) => JSON.stringify(each)),
    );
    const isReadOrRefused = (lines, call) => {
      try {
        const { byId } = readAnswers(['{"protocols":[1]}', ...lines].join('\n'), { call, protocol: 1 }, new Set(['a']));
        return [...byId.keys()].every((id) => id === 'a');
      } catch (error) {
        return error.code === 'provider-protocol';
      }
    };
    const property = fc.property(
      fc.array(line, { maxLength: 3 }),
      fc.constantFrom('observe', 'apply'),
      isReadOrRefused,
    );
    fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: 1000 });
  });
});

describe('what it declares', () => {
  const waitsInZone = shellProvider(
    `field zone "$line"; echo "$value $$" >> started; ${untilFile('"go-$value"')}; missing`,
  );
  const started = (host) => host.linesOf('started').map((line) => line.split(' ')[0]);
  const release = (host, zone) => writeFileSync(path.join(host.root, `go-${zone}`), '');

  test('its batch size is kept, and no batch mixes lock values', async () => {
    const host = customHost();
    const { preview } = await host.install(waitsInZone, { batchSize: 2, lockField: 'zone' });
    for (const zone of 'xy') release(host, zone);
    await preview(inZones(...'xyxxyxx'));
    const batches = {};
    for (const [zone, pid] of host.linesOf('started').map((line) => line.split(' ')))
      batches[pid] = `${batches[pid] ?? ''}${zone}`;
    expect(Object.values(batches).sort()).toEqual(['x', 'xx', 'xx', 'yy']);
  });

  test('batches with one lock value take turns, across revisions, and hold up no other value', async () => {
    const host = customHost();
    const declared = { batchSize: 1, concurrency: 4, lockField: 'zone' };
    const [older, newer] = [
      await host.install(waitsInZone, declared),
      await host.install(`${waitsInZone}\n`, declared),
    ];
    const slow = [older.preview(inZones('x', 'x')), newer.preview(inZones('x'))];
    await expect.poll(() => started(host)).toEqual(['x']);

    release(host, 'y');
    expect(summary(await newer.preview(inZones('y', 'y')))).toEqual(['create', 'create']);
    expect(started(host)).toEqual(['x', 'y', 'y']);
    release(host, 'x');
    expect(summary((await Promise.all(slow)).flat())).toEqual(Array(3).fill('create'));
  });

  test('its concurrency is reached and kept, and holds up no other provider', async () => {
    const host = customHost();
    const { preview } = await host.install(waitsInZone, { batchSize: 1, concurrency: 2 });
    const slow = [preview(inZones('x', 'x', 'x')), preview(inZones('x'))];
    await expect.poll(() => started(host)).toEqual(['x', 'x']);

    const other = await host.install(shellProvider('missing'), { type: 'other' });
    expect(summary(await other.preview(['a']))).toEqual(['create']);
    expect(started(host)).toEqual(['x', 'x']);
    release(host, 'x');
    await Promise.all(slow);
    expect(started(host)).toHaveLength(4);
  });
});

describe('retry after', () => {
  const later = (ms) => `echo "{\\"id\\":\\"$id\\",\\"retry_after_ms\\":${ms}}"`;

  test('asks again only for what was put off, with the same operation id', async () => {
    const host = customHost();
    const { enforce } = await host.install(
      shellProvider(`
        if [ $call = observe ]; then [ -e $id ] && echo "{\\"id\\":\\"$id\\",\\"current\\":{}}" || missing; continue; fi
        field operation "$line"; echo "$id $value" >> operations
        if [ $id = thing:b ] && [ ! -e asked ]; then touch asked; ${later(0)}; continue; fi
        touch $id; echo "{\\"id\\":\\"$id\\",\\"done\\":true}"`),
    );
    expect(summary(await enforce(['a', 'b']))).toEqual(['create', 'create']);
    const [a, b, ...again] = host.linesOf('operations');
    expect([a.split(' ')[0], again]).toEqual(['thing:a', [b]]);
  });

  test('a batch that waits leaves its place to others, and stops with the agent', async () => {
    const host = customHost();
    const source = shellProvider(`if [ $id = thing:a ]; then ${later(500_000)}; else missing; fi`);
    const { preview } = await host.install(source, { timeoutMs: 600_000 });
    const waiting = preview(['a']);
    expect(summary(await preview(['b']))).toEqual(['create']);
    host.stop();
    expect(await waiting).toMatchObject([{ error: expect.any(String) }]);
  });

  test('a pause longer than the timeout fails at once, says when to retry, and spares the back end', async () => {
    const host = customHost();
    const source = shellProvider(':', `echo '{"retry_after_ms":7200000}'`);
    const { provider, preview } = await host.install(source, { batchSize: 1 });
    const [failure] = await provider.observe([{ id: 'thing:a', name: 'a', spec: {} }], host.context);
    expect(failure).toMatchObject({ message: 'The provider thing asks to retry after 2h.', retryAfterMs: 7_200_000 });
    expect(summary(await preview(['b', 'c']))).toEqual(Array(2).fill(expect.stringMatching(/retry after (2h|1h5)/)));
    expect(host.linesOf('calls')).toEqual(['observe']);
  });

  test('a provider that puts a resource off for ever is given up after its timeout', async () => {
    const host = customHost();
    const { preview } = await host.install(shellProvider(later(300)), { timeoutMs: 1000 });
    expect(summary(await preview(['a']))).toEqual([expect.stringMatching(/retry after 300ms|no answer within/)]);
    expect(host.linesOf('calls').length).toBeLessThanOrEqual(4);
  });
});

test('a call that a killed agent left running is waited for, and ended at its timeout', async () => {
  const host = customHost();
  const { definition, preview } = await host.install(shellProvider('missing'));
  const { state_dir } = headerFor({ definition, namespace: 'default' }, 'apply', host.context.stateDir);
  // The killed agent's own timer is gone.
  const run = (command) => host.context.run({ ...command, timeoutMs: 60_000 });
  const script = 'touch began; sleep 60';
  const left = runTracked({ ...host.context, run }, state_dir, { argv: ['sh', '-c', script], timeoutMs: 300 });
  await expect.poll(() => host.linesOf('began')).toEqual(['']);
  expect(summary(await preview(['a']))).toEqual(['create']);
  expect(await left).toMatchObject({ signal: 'SIGKILL', timedOut: false });
});
