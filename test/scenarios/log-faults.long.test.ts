import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { operatorOf } from '../support/operator.ts';
import { readiness } from '../support/server-faults.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { startProgram, thisBuild } from '../support/trueup-command.ts';

async function startServer() {
  const dataDir = temporaryFolder();
  const program = startProgram([thisBuild.trueup, 'server', '--data-dir', dataDir, '--listen', '127.0.0.1:0']);
  await program.shows('"url"');
  return { ...program, server: operatorOf(JSON.parse(readFileSync(path.join(dataDir, 'admin.json'), 'utf8'))) };
}

/** Each request is logged. */
async function logUntilFault(server): Promise<string> {
  const afterMoreLines = async () => {
    await Promise.all(Array.from({ length: 100 }, () => exchange(server.config, '/api/v1/nothing')));
    return (await readiness(server)).body;
  };
  await expect.poll(afterMoreLines, { timeout: 150_000 }).toMatch(/^ok\nThe log can't be written/);
  return (await readiness(server)).body;
}

test('a server whose log nobody reads serves on, loses no line, and heeds SIGTERM', async () => {
  const { server, child, output } = await startServer();
  child.stdout.pause();
  expect(await logUntilFault(server)).toContain('should read it does not');
  await server.api.send('POST /prune');

  child.stdout.resume();
  await expect.poll(async () => (await readiness(server)).body).toBe('ok\n');
  await expect.poll(() => output.stdout).toContain('/api/v1/prune');
  const lines = output.stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  expect(lines.filter(({ status }) => status === 404)).toHaveLength(
    await server.metric('trueup_http_requests_total{status="404"}'),
  );

  child.stdout.pause();
  await logUntilFault(server);
  child.kill('SIGTERM');
  await expect.poll(() => child.exitCode).toBe(0);
});

test("a server whose log's reader has gone serves on", async () => {
  const { server, child } = await startServer();
  child.stdout.destroy();

  expect(await logUntilFault(server)).toContain('has gone');
  await server.joinToken();
  child.kill('SIGTERM');
  await expect.poll(() => child.exitCode).toBe(0);
});

test('an agent whose log is full goes on enforcing, and its status says so', async () => {
  const server = await startServerInProcess();
  const [root, stateDir] = [temporaryFolder(), temporaryFolder()];
  const words = [
    thisBuild.agent,
    'run',
    '--join',
    await server.joinToken(),
    '--name',
    'web',
    '--root',
    root,
    '--state-dir',
    stateDir,
  ];
  const { child, ended } = startProgram(['sh', '-c', 'exec "$@" >/dev/full', 'sh', ...words]);
  await expect.poll(server.states).toEqual({ web: 'converged' });

  await server.apply(siteOf(file('/motd', 'new')));

  expect(existsSync(path.join(root, 'motd'))).toBe(true);
  await expect
    .poll(async () => JSON.stringify(await server.show('web')))
    .toContain("The log can't be written: its disk is full.");
  child.kill('SIGTERM');
  expect((await ended).code).toBe(0);
});
