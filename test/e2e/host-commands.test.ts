import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { hostNames } from '../support/host-life.ts';
import { enrolScripted } from '../support/scripted-agent.ts';
import { file, reverting } from '../support/sites.ts';

test('a host joins paused, is renamed and is decommissioned, and stays stopped after a crash in the wipe', async () => {
  const fleet = await startFleet();
  const { trueup } = fleet;
  await fleet.apply({ policies: { web: reverting([file('/motd', 'managed')], { target: 'web-*' }) } });
  const token = (await trueup.text('join-token', 'create', '--paused', '--ephemeral', '30m')).trim();
  const host = agentProcess(path.join(fleet.folder, 'machine'), 'web-1', token);
  const running = host.start();
  await expect.poll(fleet.states).toEqual({ 'web-1': 'paused' });
  expect(await trueup.text('hosts', 'list')).toMatch(/EPHEMERAL.*\n.* 30m .*until resumed/);
  await fleet.api.call('POST /hosts/web-1/resume');
  await expect.poll(() => host.read('/motd')).toBe('managed');

  expect(await trueup.run('hosts', 'rename', 'web-1', 'db-1')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Loses web\n +file:\/motd stays as it is/),
    stderr: expect.stringContaining('--yes'),
  });
  expect(await trueup.json('hosts', 'rename', 'web-1', 'db-1', '--yes')).toMatchObject({ from: 'web-1', to: 'db-1' });
  await expect.poll(async () => (await host.command('status')).stdout).toMatch(/^db-1, agent/);

  await enrolScripted(fleet, 'spare');
  expect((await trueup.run('hosts', 'remove', 'db-1', 'spare')).code).toBe(1);
  expect(await trueup.text('hosts', 'remove', 'spare')).toBe('spare is removed, and its key is revoked.\n');
  expect(await hostNames(fleet)).toEqual(['db-1']);
  const identity = path.join(host.stateDir, 'identity.json');
  const key = readFileSync(identity);
  expect(await trueup.text('hosts', 'remove', 'db-1', '--decommission', '--yes')).toContain('Removed 1 host: db-1.');
  expect((await running.ended).code).toBe(0);
  expect(await trueup.text('hosts', 'decommissions')).toMatch(/db-1 +confirmed/);
  expect((await host.command('status')).stdout).toMatch(
    /^db-1 was decommissioned at .*\nIts key, journal and secrets are wiped/,
  );

  // This is what a crash right after the order leaves. The agent is started with its join token, which still works.
  writeFileSync(identity, key);
  writeFileSync(path.join(host.stateDir, 'decommissioned.json'), '{"name":"db-1"}');
  expect((await host.start().ended).code).toBe(0);
  expect(readdirSync(host.stateDir).sort()).toEqual(['decommissioned.json', 'lock']);
  expect([await hostNames(fleet), host.read('/motd')]).toEqual([[], 'managed']);
});
