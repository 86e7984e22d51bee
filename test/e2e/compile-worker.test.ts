import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { productVersion } from '@trueup/shared/version';
import { expect, test } from 'vitest';
import { type Fleet, startFleet } from '../support/fleet.ts';
import { readiness } from '../support/server-faults.ts';
import { file, folder, policy, type Site, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { buildIn, thisBuild } from '../support/trueup-command.ts';

const siteWith = (content: string) => ({
  policies: { guilty: policy([file('/guilty', content)]), innocent: policy([file('/innocent', 'plain')]) },
});
const spinning = siteWith(`{{ (host.name ~ "${'a'.repeat(60)}!") | regex_search("(a+)+$") }}`);

function read(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

const statOf = (pid: number) => read(pid, 'stat').split(') ')[1]?.split(' ') ?? [];
const isRunning = (pid: number) => !['Z', undefined].includes(statOf(pid)[0]);
const workerOf = ({ server }: Fleet) => Number.parseInt(read(server.pid(), `task/${server.pid()}/children`), 10);

/** Starts a plan that never ends by itself, and returns when the worker has spent some time on it. */
async function spin(fleet: Fleet, site: Site): Promise<number> {
  const worker = workerOf(fleet);
  const ticks = () => Number(statOf(worker)[11]);
  const before = ticks();
  fleet.plan(site).catch(() => {});
  await expect.poll(ticks).toBeGreaterThan(before + 30);
  return worker;
}

test('the worker is replaced when it is killed, ignores what stops the server, and never outlives it', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  await fleet.apply(siteWith('one'));
  const first = workerOf(fleet);
  expect(read(first, 'oom_score_adj')).toBe('1000\n');
  process.kill(first, 'SIGKILL');
  await fleet.apply(siteWith('two'));
  expect(fleet.host('web-1').read('guilty')).toBe('two');

  // systemd and a terminal signal every process, in any order.
  const logged = fleet.server.log().length;
  const second = workerOf(fleet);
  for (const signal of ['SIGINT', 'SIGHUP', 'SIGTERM']) process.kill(second, signal);
  await fleet.plan(siteWith('three'));
  expect(workerOf(fleet)).toBe(second);
  process.kill(second, 'SIGTERM');
  expect(await fleet.server.stop()).toMatchObject({ code: 0, stderr: '' });
  expect(isRunning(second)).toBe(false);
  expect(fleet.server.log().slice(logged)).not.toMatch(/compiler/i);

  await fleet.server.start();
  await fleet.plan(siteWith('four'));
  const worker = await spin(fleet, spinning);
  await fleet.server.kill();
  await expect.poll(() => isRunning(worker)).toBe(false);
});

test('the server answers while the declarations of a packed folder are parsed', async () => {
  const fleet = await startFleet();
  await fleet.plan(siteWith('one'));
  // The search for the end of this template takes hours.
  const site = siteOf({ type: 'directory', name: '/app', source: '{'.repeat(2_000_000) });
  await spin(fleet, folder({ 'site.json': JSON.stringify(site), 'files/.hidden': '' }));
  expect(await fleet.status()).toEqual([]);
});

test("a server is not ready once its worker's files are those of another release", async () => {
  const installed = temporaryFolder();
  for (const part of ['bin', 'dist', 'package.json'])
    cpSync(`${thisBuild.folder}/${part}`, `${installed}/${part}`, { recursive: true });
  symlinkSync(`${thisBuild.folder}/node_modules`, `${installed}/node_modules`);
  const fleet = await startFleet({ build: buildIn(installed) });
  await fleet.plan(siteWith('one'));

  execFileSync('sh', ['-c', `sed -i 's/"${productVersion}"/"99.0.0"/' dist/*.js`], { cwd: installed });
  process.kill(workerOf(fleet), 'SIGKILL');

  await expect(fleet.plan(siteWith('two'))).rejects.toThrow('Release 99.0.0 was installed');
  expect(await readiness(fleet)).toMatchObject({ status: 503, body: { detail: expect.stringMatching(/Restart/) } });
  expect(await fleet.metric('trueup_store_up')).toBe(1);
});
