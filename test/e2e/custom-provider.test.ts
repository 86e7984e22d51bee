import { once } from 'node:events';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { shellProvider } from '@trueup/agent/providers/custom/custom.fixture';
import { expect, onTestFinished, test } from 'vitest';
import { RecordsApi } from '../../examples/custom-provider/src/records-api.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, trueupIn, writeFiles } from '../support/trueup-command.ts';

const repository = path.resolve(import.meta.dirname, '../..');
const example = path.join(repository, 'examples/custom-provider');
const local = ['local', 'site', '--root', 'root'];

async function startApi(limits) {
  const api = new RecordsApi({ editsPerJob: 25, ...limits });
  await once(api.server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void api.server.close());
  return { api, url: `http://127.0.0.1:${api.server.address().port}` };
}

function copyOfExample(url) {
  const cwd = temporaryFolder();
  cpSync(example, `${cwd}/site`, { recursive: true });
  const site = readFileSync(`${example}/site.yaml`, 'utf8').replace('http://127.0.0.1:8053', url);
  writeFiles(cwd, { 'site/site.yaml': site });
  return { cwd, site, trueup: trueupIn({ cwd }) };
}

test('the example obeys the rate limit, and after a kill submits no change twice', async () => {
  const { api, url } = await startApi({ requestsPerSecond: 5, jobMs: 100 });
  const { trueup } = copyOfExample(url);
  const killed = trueup.start(...local);
  api.server.on('request', ({ url }) => /jobs\/\d/.test(url) && api.jobs.length > 1 && killed.child.kill('SIGKILL'));
  await killed.ended;

  // Another client has used up the allowance, so even a slow machine meets the limit.
  api.limits.requestsPerSecond = 0;
  api.server.once('request', () => Object.assign(api.limits, { requestsPerSecond: 5 }));
  const { changes, failures } = await trueup.json(...local);
  expect(failures).toEqual([]);
  expect(api.throttled).toBeGreaterThan(0);
  expect(changes.at(-1)).toMatchObject({ resource: 'exec:announce', action: 'run' });
  expect([...api.zones.values()].map(({ size }) => size)).toEqual([30, 30]);
  expect(api.zones.get('west').get('node-59')).toBe('10.0.0.59');
  expect(api.jobs.flatMap(({ edits }) => edits)).toHaveLength(60);
});

test("the example's resources are validated, previewed and reverted", async () => {
  const { api, url } = await startApi({ requestsPerSecond: 1000, jobMs: 0 });
  const { cwd, site, trueup } = copyOfExample(url);
  const declare = (text) => writeFiles(cwd, { 'site/site.yaml': text });
  declare(site.replace('        value: "10', '        valeu: "10'));
  expect(await trueup.run('validate', 'site')).toMatchObject({ code: 1, stderr: expect.stringContaining('"value"?') });

  api.zones.set('east', new Map([['node-1', 'earlier']]));
  declare(site.replace('range(60)', 'range(3)'));
  const { changes } = await trueup.json(...local, '--check');
  expect(changes[1]).toMatchObject({ resource: 'api_record:node-1', diff: 'value: "earlier" -> "10.0.0.1"' });
  expect([api.jobs, readdirSync(cwd)]).toEqual([[], ['site']]);

  await trueup.text(...local);
  declare(site.replace('range(60)', 'range(1)'));
  await trueup.text(...local);
  expect(Object.fromEntries(api.zones.get('east'))).toEqual({ 'node-0': '10.0.0.0', 'node-1': 'earlier' });
});

test("a provider that hangs or crashes fails only its own resources, and no resource writes a provider's state", async () => {
  const cwd = temporaryFolder();
  const everywhere = (...resources) => ({ target: 'all', resources });
  const stateFolder = '/var/lib/trueup-local/providers/default/crashes';
  writeFiles(cwd, {
    'site/files/hangs': '#!/bin/sh\nsleep 600\n',
    'site/files/crashes': shellProvider('exit 7'),
    'site/site.json': JSON.stringify({
      providers: { hangs: { program: 'hangs', timeout: '200ms' }, crashes: { program: 'crashes' } },
      policies: {
        first: everywhere({ type: 'hangs', name: 'a' }, { type: 'file', name: '/after-hang', content: '' }),
        second: everywhere({ type: 'crashes', name: 'b' }, { type: 'file', name: `${stateFolder}/x`, content: '' }),
      },
    }),
  });
  const { changes, failures } = JSON.parse((await trueupIn({ cwd }).run(...local, '--json')).stdout);
  expect(changes).toMatchObject([{ resource: 'file:/after-hang' }]);
  expect(Object.fromEntries(failures.map(({ resource, message }) => [resource, message]))).toEqual({
    'hangs:a': expect.stringContaining('no answer within 200ms'),
    'crashes:b': expect.stringContaining('status 7'),
    [`file:${stateFolder}/x`]: expect.stringContaining('state folder'),
  });
  expect(readdirSync(`${cwd}/root${stateFolder}`)).toEqual([]);
});

test('provider-test passes the example, and fails a program that is no provider', async () => {
  const { url } = await startApi({ requestsPerSecond: 1000, jobMs: 0 });
  const providerTest = (program, ...more) =>
    runProgram([`${repository}/bin/trueup-agent`, 'provider-test', program, '--spec', spec, ...more]);
  const spec = JSON.stringify({ zone: `${url}/zones/test`, value: 'a' });

  const options = ['--changed', '{"value":"b"}', '--bad', '{"value":""}', '--json'];
  const good = await providerTest(`${example}/files/api-record.cjs`, ...options);
  expect(JSON.parse(good.stdout).steps.map(({ status, message }) => message ?? status)).toEqual(
    Array(10).fill('passed'),
  );
  expect(good.code).toBe(0);
  expect(await providerTest('/bin/cat')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('should have been'),
  });
});

test('the helper can be imported by its published name', async () => {
  const script = "import * as helper from 'trueup/provider'; console.log(Object.keys(helper).join())";
  const { stdout } = await runProgram([process.execPath, '--input-type=module', '-e', script], { cwd: repository });
  expect(stdout).toBe('RetryAfter,State,serveProvider\n');
});
