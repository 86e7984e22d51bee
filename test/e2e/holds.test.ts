import { chmodSync } from 'node:fs';
import { shellWord } from '@trueup/cli/terminal/wording';
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { file, siteOf } from '../support/sites.ts';
import { withToken } from '../support/teams.ts';
import { runProgram, startProgram, thisBuild } from '../support/trueup-command.ts';

async function startWithMotd() {
  const fleet = await startFleet({ hosts: ['web-1'] });
  await fleet.apply(siteOf(file('/motd', 'declared')));
  return { fleet, host: fleet.host('web-1') };
}

test('an agent that was stopped, paused and edited keeps the edit, however slow its facts are', async () => {
  const { fleet, host } = await startWithMotd();
  await host.stop();
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged offline' });

  const advice = /\(hold [0-9a-f]{8}, not yet delivered\).*web-1 \(offline\).*trueup-agent pause --for 60m/s;
  expect(await fleet.trueup.text('hosts', 'pause', 'web-1')).toMatch(advice);
  for (const words of [['status'], ['hosts', 'list'], ['hosts', 'show', 'web-1']]) {
    expect(await fleet.trueup.text(...words)).toMatch(advice);
  }
  host.write('/motd', 'by hand');
  const waitsForGate = `#!/bin/sh\nuntil [ -e ${host.pathOf('gate')} ] || [ ! -e ${host.root} ]; do sleep 0.1; done; echo slow=7\n`;
  host.write('/etc/trueup/facts.d/slow', waitsForGate);
  chmodSync(host.pathOf('/etc/trueup/facts.d/slow'), 0o755);
  const { facts } = await fleet.show('web-1');
  host.start();

  await expect.poll(() => fleet.show('web-1')).toMatchObject({ state: 'paused', resources: [{ status: 'drifted' }] });
  expect([host.read('/motd'), (await fleet.show('web-1')).facts]).toEqual(['by hand', facts]);
  expect(await fleet.trueup.text('status')).not.toContain('not yet delivered');
  host.write('/gate', '');
  await expect.poll(async () => (await fleet.show('web-1')).facts.custom).toEqual({ slow: '7' });
  expect(await fleet.trueup.text('hosts', 'resume', 'web-1', '--mine')).toBe('web-1 has no holds now.\n');
  await expect.poll(() => host.read('/motd')).toBe('declared');
});

test('an agent that starts beside a server that hangs still enforces', async () => {
  const { fleet, host } = await startWithMotd();
  await host.stop();
  host.write('/motd', 'by hand');
  fleet.server.signal('SIGSTOP');
  host.start();
  await expect.poll(() => host.read('/motd')).toBe('declared');
});

describeWith(['script'], "on a terminal, ending someone else's hold asks", () => {
  async function answer(asking, text: string, meanwhile = async () => {}) {
    await asking.shows('[y/N]');
    await meanwhile();
    asking.child.stdin.write(`${text}\n`);
    return asking.ended;
  }

  test('on the server', async () => {
    const { fleet } = await startWithMotd();
    const kim = await withToken(fleet, { name: 'kim', role: 'operator' });
    const pause = async (operator, reason) =>
      void (await operator.api.call('POST /hosts/web-1/pause', { for: '1h', reason }));
    const resume = (...flags: string[]) => fleet.trueup.inTerminal('hosts', 'resume', 'web-1', ...flags);
    const holds = async () => (await fleet.show('web-1')).holds;
    expect((await fleet.trueup.run('hosts', 'resume', 'web-1', '--hold', '')).stderr).toContain('--hold needs an id');
    await pause(fleet, 'mine');
    await pause(kim, 'a \x1b[2Jdisk');

    const declined = await answer(resume(), 'n');
    expect([declined.code, declined.stdout]).toEqual([
      1,
      expect.stringMatching(/1 hold that someone else.*by kim.*u001b\[2Jdisk/s),
    ]);
    const overtaken = await answer(resume(), 'y', () => pause(kim, 'meanwhile'));
    expect([overtaken.code, overtaken.stdout]).toEqual([1, expect.stringContaining('no hold was ended')]);

    const [mine, disk, last] = await holds();
    expect((await resume('--hold', mine.id).ended).code).toBe(0);
    expect((await answer(resume('--hold', disk.id), 'y')).code).toBe(0);
    expect(await holds()).toEqual([last]);
    await fleet.trueup.text('hosts', 'resume', 'web-1');
    expect(await holds()).toEqual([]);
  });

  test('on the host', async () => {
    const { fleet, host } = await startWithMotd();
    const words = (...args: string[]) => [thisBuild.agent, ...args, '--root', host.root, '--state-dir', host.stateDir];
    const as = async (user: string, ...args: string[]) =>
      JSON.parse((await runProgram(words(...args, '--json'), { env: { SUDO_USER: user } })).stdout).holds;
    const resume = () => startProgram(['script', '-qefc', words('resume').map(shellWord).join(' '), '/dev/null']);
    const [long] = await as('kim', 'pause', '--for', '3d', '--reason', 'a disk');
    expect(await as('lee', 'pause', '--for', '5m')).toHaveLength(2);
    expect(await as('lee', 'resume', '--mine')).toEqual([long]);
    await expect.poll(async () => (await fleet.show('web-1')).holds).toMatchObject([{ id: long.id }]);
    expect(await host.command('resume', '--hold', 'misspelt')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no such hold'),
    });

    expect(await answer(resume(), 'n')).toMatchObject({ code: 1, stdout: expect.stringMatching(/by kim.*a disk/) });
    expect((await answer(resume(), 'y', () => as('lee', 'pause', '--for', '1h'))).code).toBe(0);
    const [later, ...rest] = await as('lee', 'status');
    expect([later.by, rest]).toEqual(['lee', []]);
    expect(await as('kim', 'resume', '--hold', later.id)).toEqual([]);
  });
});
