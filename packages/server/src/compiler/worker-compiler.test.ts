import { readFileSync } from 'node:fs';
import type { Compiler } from '@trueup/language/compile/compiler';
import { bodyOf, compileHost, filesOf, hostOf, loaded, requestFor } from '@trueup/language/compile/compiler.fixture';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { room } from './batches.ts';
import { startWorkerCompiler } from './worker-compiler.ts';
import { WorkerProcess } from './worker-process.ts';

let compiler: Compiler;
afterEach(() => compiler?.close());

const siteWith = (content: string) => `policies:
  guilty: { target: all, resources: [{ type: file, name: /guilty, content: ${JSON.stringify(content)} }] }
  innocent: { target: all, resources: [{ type: file, name: /innocent, content: plain }] }
tasks: { t: { params: [text], steps: [{ type: file, name: /a, content: "{{ params.text }}" }] } }
`;

test('gives what the local compiler gives, and hosts with equal inputs share one object', async () => {
  const [site, hosts] = [siteWith('{{ fleet("all") | length }}'), [hostOf('a'), hostOf('b')]];
  compiler = await loaded(site, hosts, startWorkerCompiler({ saltKey: 'key' }));
  const [a, b] = await compiler.compile([requestFor('a'), requestFor('b')]);
  expect(a).toEqual(await compileHost(await loaded(site, hosts)));
  expect(a?.[0]).toBe(b?.[0]);
  expect(await compiler.counts()).toEqual({ rendered: 2, reused: 2 });
  const [task] = await compiler.compileTask([{ ...requestFor('a'), task: 't', params: { text: 'given' } }]);
  expect(task).toMatchObject({ types: { file: 1 }, rendered: { body: expect.stringContaining('"content":"given"') } });
  expect(await compiler.load('t', 'default', filesOf('policis: {}'))).toHaveProperty('errors');
  await expect(compiler.outputs('t')).rejects.toMatchObject({ code: 'site-not-loaded' });
  await compiler.close();
  await expect(compiler.counts()).rejects.toMatchObject({ code: 'compiler-stopped' });
});

test('a regex that runs away fails only its policy, and from the third host on it gets less time', async () => {
  const texts = [60, 61, 62].map((length) => `${'a'.repeat(length)}!`);
  const hosts = texts.map((text, n) => hostOf(`h${n}`, { facts: { text } }));
  const site = siteWith('{{ facts.text | regex_search("^(a+)+$") }}');
  compiler = await loaded(site, hosts, startWorkerCompiler({ saltKey: 'key', renderMs: 2000 }));
  const results = await compiler.compile(hosts.map(({ name }) => requestFor(name)));
  const rendered = { outcome: 'rendered' };
  const tookOver = (time: string) => ({ message: expect.stringContaining(`took more than ${time}`) });
  expect(results).toMatchObject([
    [tookOver('2s'), rendered],
    [tookOver('2s'), rendered],
    [tookOver('0.4s'), rendered],
  ]);
});

test("one host that fills the worker's memory leaves the others, and the worker's state, as they were", async () => {
  const hosts = [hostOf('big', { facts: { n: 2000 } }), hostOf('small', { facts: { n: 1 } }), hostOf('gone')];
  const site = siteWith('{{ range(facts.n) | product(range(facts.n)) | length }} of {{ fleet("all") | length }}');
  compiler = await loaded(
    site,
    hosts,
    startWorkerCompiler({ saltKey: 'key', heapBytes: 96 * 2 ** 20, renderMs: 100_000 }),
  );
  await compiler.updateFleet([], ['gone']);
  const { name, labels, facts } = hosts[1];
  await compiler.updateLayer(
    'view',
    [
      [name, { name, labels, facts }],
      ['big', null],
    ],
    [],
  );
  const viewing = requestFor('small', { views: { others: ['view'], byPolicy: new Map() } });
  const [big, small, viewed] = await compiler.compile([requestFor('big'), requestFor('small'), viewing]);
  expect(big).toMatchObject([{ message: expect.stringContaining('ran out of memory') }, { outcome: 'rendered' }]);
  expect(bodyOf(small?.[0]).resources[0]?.spec.content).toBe('1 of 2');
  expect(bodyOf(viewed?.[0]).resources[0]?.spec.content).toBe('1 of 1');
});

test('an allocation that aborts the whole worker fails only the policy that made it', async () => {
  const site = siteWith('{{ ("x" * facts.n) | list | length }}');
  const warnings: object[] = [];
  const log = { warn: (fields: object) => void warnings.push(fields) };
  const options = { saltKey: 'key', heapBytes: 64 * 2 ** 20, renderMs: 100_000, log };
  const hosts = [hostOf('small', { facts: { n: 1 } }), hostOf('big', { facts: { n: 16_000_000 } })];
  compiler = await loaded(site, hosts, startWorkerCompiler(options));
  const rendered = { outcome: 'rendered' };
  expect(await compiler.compile([requestFor('small'), requestFor('big')])).toMatchObject([
    [rendered, rendered],
    [{ message: expect.stringContaining('Rendering guilty ran out of memory') }, rendered],
  ]);
  // The first death names nobody, and the second is traced.
  const stderr = expect.stringContaining('FATAL ERROR');
  expect(warnings).toMatchObject([
    { stderr, work: undefined },
    { stderr, work: { name: 'guilty', host: 'big' } },
  ]);
});

test("a worker gets none of the server's passwords, and refuses a server of another release", async () => {
  vi.stubEnv('TRUEUP_DATABASE', 'postgres://trueup:hunter2@db/trueup');
  onTestFinished(() => void vi.unstubAllEnvs());
  const setup = { version: '0.0.1', saltKey: 'key', room, runaways: [] };
  const worker = new WorkerProcess(setup, { renderMs: 10_000, heapBytes: 2 ** 27 }, () => 10_000);
  onTestFinished(() => worker.stop());

  await expect(worker.call({ method: 'counts', args: [] })).rejects.toThrow('server of 0.0.1 ran. Restart the server.');
  const children = readFileSync('/proc/thread-self/children', 'utf8').trim().split(' ');
  const [pid] = children.filter((each) => readFileSync(`/proc/${each}/cmdline`, 'utf8').includes('compile-worker'));
  expect(readFileSync(`/proc/${pid}/environ`, 'utf8')).not.toContain('hunter2');
});
