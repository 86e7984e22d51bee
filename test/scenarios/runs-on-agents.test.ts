import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { shellProvider } from '@trueup/agent/providers/custom/custom.fixture';
import { limits } from '@trueup/shared/limits';
import { expect, onTestFinished, test } from 'vitest';
import { startAgentInProcess } from '../support/agent-in-process.ts';
import { runsOf } from '../support/scripted-runs.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';

const untilGo = 'until [ -e go ]; do sleep 0.05; done';

async function startHost() {
  const server = await startServerInProcess();
  const agent = await startAgentInProcess(temporaryFolder(), 'web-1', await server.joinToken());
  onTestFinished(agent.stop);
  await expect.poll(server.states).toEqual({ 'web-1': 'converged' });
  const runs = runsOf(server);
  const read = (name: string) => (existsSync(agent.pathOf(name)) ? readFileSync(agent.pathOf(name), 'utf8') : '');
  const resultOf = async (id: string) => (await runs.ended(id)).hosts[0];
  return { server, agent, runs, read, resultOf, run: async (fields) => resultOf(await runs.start(fields)) };
}

test('a command gives its output and status, is timed out, and is cancelled', async () => {
  const { runs, run, resultOf, read } = await startHost();
  const hung = await runs.start({ command: `echo begun | tee begun; ${untilGo}` });
  await expect.poll(() => read('begun')).not.toBe('');

  expect(await run({ command: ['printf', '%s', '$HOME; <b>'] })).toMatchObject({
    status: 'succeeded',
    exitCode: 0,
    stdout: '$HOME; <b>',
  });
  const noisy = await run({ command: String.raw`printf 'a\000\377' >&2; seq 100000; exit 3` });
  expect(noisy).toMatchObject({ status: 'failed', exitCode: 3, stderr: 'a\ufffd\ufffd' });
  expect(noisy.stdout).toMatch(/^1\n2\n.*\n\[\d+ bytes left out\]\n.*\n100000\n$/s);
  expect(await run({ command: 'sleep 600', timeout: '1s' })).toMatchObject({ status: 'timed-out', exitCode: null });

  await runs.cancel(hung);
  expect(await resultOf(hung)).toMatchObject({ status: 'cancelled', stdout: 'begun\n' });
});

test("a task uses the site's files, providers and secrets, and remembers, in a site with no policy", async () => {
  const { server, agent, run, read } = await startHost();
  const large = 'x'.repeat(limits.inlineFileBytes + 1);
  const vlan = shellProvider(`
    if [ $call = observe ]; then [ -e "$state/$id" ] && echo "{\\"id\\":\\"$id\\",\\"current\\":{}}" || missing
    else touch "$state/$id"; echo "{\\"id\\":\\"$id\\",\\"done\\":true}"; fi`);
  const steps = [
    { type: 'file', name: '/large', source: 'large' },
    file('/key', "{{ secret('key') }}"),
    { type: 'vlan', name: '10', notify: 'exec:announce' },
    { type: 'exec', name: 'announce', command: 'echo v10', on_notify: true, remember: 'vlan' },
  ];
  const site = { providers: { vlan: { program: 'vlan' } }, tasks: { prepare: { steps } } };
  await server.api.call('PUT /namespaces/default/secrets/key', { value: 'hunter2' });
  await server.apply(folder({ 'files/large': large, 'files/vlan': vlan, 'site.json': JSON.stringify(site) }));

  const first = await run({ task: 'prepare' });

  expect(first).toMatchObject({ status: 'succeeded', stdout: 'v10\n' });
  expect([read('/large') === large, read('/key')]).toEqual([true, 'hunter2']);
  expect(await server.api.call('GET /namespaces/default/hosts/web-1/store/vlan')).toMatchObject({ value: 'v10' });
  const second = await run({ task: 'prepare' });
  expect(second.steps.map(({ status }) => status)).toEqual(steps.map(() => 'unchanged'));
  await agent.stop();
  const journal = `${agent.stateDir}/journal`;
  const kept = readdirSync(journal).map((name) => readFileSync(`${journal}/${name}`, 'utf8'));
  expect(JSON.stringify([first, kept])).not.toContain('hunter2');
});

test('a task goes on across restarts of the agent and the server, and then its repairs take place', async () => {
  const { server, agent, runs, resultOf, read } = await startHost();
  const steps = [
    file('/mode', 'maintenance'),
    { type: 'exec', name: 'before', command: 'echo before | tee -a log' },
    { type: 'check', name: 'ready', command: untilGo, timeout: '5m' },
    { type: 'exec', name: 'after', command: 'cat mode | tee -a log' },
  ];
  await server.apply({ ...siteOf(file('/mode', 'serving')), tasks: { maintain: { steps } } });
  const id = await runs.start({ task: 'maintain' });
  const statuses = async () => (await runs.show(id)).hosts[0].steps?.map(({ status }) => status);
  await expect.poll(statuses).toEqual(['changed', 'changed', 'running']);
  await expect.poll(server.states).toEqual({ 'web-1': 'drifted' });

  await server.stop();
  await agent.restart();
  writeFileSync(agent.pathOf('go'), '');
  await expect.poll(() => read('/mode')).toBe('serving');
  await server.start();

  expect(await resultOf(id)).toMatchObject({ status: 'succeeded', stdout: 'before\nmaintenance' });
  expect(read('/log')).toBe('before\nmaintenance');
});
