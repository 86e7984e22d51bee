import path from 'node:path';
import { expect, test } from 'vitest';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { file, siteOf } from '../support/sites.ts';
import { runProgram, thisBuild, writeFiles } from '../support/trueup-command.ts';

describeWithEachRelease('two builds in one fleet', (release) => {
  test.each([
    { name: "the released trueup and agent work with today's server", server: thisBuild, client: release },
    { name: "today's trueup and agent work with the released server", server: release, client: thisBuild },
  ])('$name', async ({ server, client }) => {
    const fleet = await startFleet({ build: server });
    const host = await fleet.join('web-1', {}, client);
    const trueup = fleet.trueupOf(client);
    const declare = (content: string) =>
      writeFiles(fleet.folder, { 'site.yaml': JSON.stringify(siteOf(file('/motd', content))) });

    declare('one');
    expect(await trueup.run('plan', 'site.yaml', '--detailed-exitcode')).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('file:/motd'),
    });
    expect(await trueup.text('apply', 'site.yaml', '--yes', '--wait')).toContain('1 host converged');
    expect(host.read('motd')).toBe('one');
    expect((await trueup.run('plan', 'site.yaml', '--detailed-exitcode')).code).toBe(0);

    declare('two');
    await trueup.text('apply', '--plan', (await trueup.json('plan', 'site.yaml')).id, '--yes', '--wait');
    expect(host.read('motd')).toBe('two');
    await trueup.text('rollback', '--yes', '--wait');
    expect(host.read('motd')).toBe('one');
    expect(await trueup.text('status')).toContain('1 converged');
    if (server !== release) return;
    for (const words of [['run', 'all', '--yes', '--', 'true'], ['runs', 'list'], ['runs', 'show', 'a'], ['tasks']]) {
      expect(await trueup.run(...words)).toMatchObject({ code: 1, stderr: expect.stringContaining('too old') });
    }
  });

  test('the released agent joins paused, goes on under a new name, and is named as unable to decommission', async () => {
    const fleet = await startFleet({});
    await fleet.apply(
      siteOf(file('/name', '{{ host.name }}'), { type: 'exec', name: 'once', command: 'echo {{ host.name }} >> ran' }),
    );
    const token = await fleet.joinToken({ paused: true });
    const host = agentProcess(path.join(fleet.folder, 'machine'), 'web-1', token, [], release);
    host.start();
    await expect.poll(async () => (await fleet.api.call('GET /drift')).drift).toHaveLength(2);
    expect([host.read('/name'), host.read('/ran')]).toEqual([undefined, undefined]);
    await fleet.api.call('POST /hosts/web-1/resume');
    await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });

    await host.stop();
    await fleet.api.call('POST /hosts/web-1/rename', { name: 'db-1' });
    host.start();
    await expect.poll(fleet.states).toEqual({ 'db-1': 'converged' });
    expect([host.read('/name'), host.read('/ran')]).toEqual(['db-1', 'web-1\n']);

    const removal = await fleet.trueup.run('hosts', 'remove', 'db-1', '--decommission', '--yes');
    expect(removal).toMatchObject({ code: 1, stderr: expect.stringContaining('Unable to decommission db-1') });
  });

  test("the released agent keeps the longer of two holds, and today's server knows when it has them", async () => {
    const fleet = await startFleet({});
    const host = await fleet.join('web-1', {}, release);
    await fleet.apply(siteOf(file('/motd', 'declared')));
    await fleet.api.call('POST /hosts/web-1/pause', { for: '3d' });
    await fleet.api.call('POST /hosts/web-1/pause', { for: '300ms' });
    host.write('/motd', 'by hand');
    await expect
      .poll(() => fleet.show('web-1'))
      .toMatchObject({ state: 'paused', holds: [{ delivered: true }], resources: [{ status: 'drifted' }] });

    await host.command('pause', '--for', '1h');
    const words = [thisBuild.agent, 'resume', '--mine', '--root', host.root, '--state-dir', host.stateDir];
    expect(await runProgram(words)).toMatchObject({ code: 1, stderr: expect.stringContaining('too old') });
    expect(host.read('/motd')).toBe('by hand');
  });

  test("today's trueup pauses and resumes through the released server, which ends no hold for --mine", async () => {
    const fleet = await startFleet({ hosts: ['web-1'], build: release });
    const trueup = fleet.trueupOf(thisBuild);
    expect(await trueup.text('hosts', 'pause', 'web-1')).toMatch(
      /^web-1: all held by admin until [\d :-]+: Paused by admin.\n$/,
    );
    expect(await trueup.run('hosts', 'resume', 'web-1', '--mine')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('too old'),
    });
    expect((await fleet.show('web-1')).holds).toHaveLength(1);
    expect(await trueup.text('hosts', 'resume', 'web-1')).toBe('web-1 has no holds now.\n');
  });

  test("today's trueup names the released server's open rollout, and never drops a --limit", async () => {
    const fleet = await startFleet({ build: release, hosts: ['web-1', 'web-2'] });
    const trueup = fleet.trueupOf(thisBuild);
    const site = { ...siteOf(file('/motd', 'one')), rollout: { canary: 1, soak: '1h', step_timeout: '2h' } };
    writeFiles(fleet.folder, { 'site.yaml': JSON.stringify(site) });
    const tooOld = { code: 1, stderr: expect.stringContaining('This server is too old') };

    expect(await trueup.run('apply', 'site.yaml', '--yes', '--limit', 'web-2')).toMatchObject(tooOld);
    expect(await fleet.history()).toEqual([]);
    await trueup.text('apply', 'site.yaml', '--yes');
    await expect
      .poll(() => trueup.text('status'))
      .toMatch(/The soak ends at .*Waiting: web-2\n.*Still open: the rollout of revision 1 \(1 waiting\)/s);
    expect(await trueup.text('rollout', 'status')).toMatch(/Step +1 \(canary\), its soak ends/);
    expect(await trueup.text('history')).toContain('Waiting: web-2');
    expect(await trueup.text('hosts', 'show', 'web-2')).toContain('converged');
    expect(await trueup.run('rollout', 'promote')).toMatchObject(tooOld);
    expect(await trueup.run('rollout', 'abort', '--inputs')).toMatchObject(tooOld);
    expect(await trueup.text('rollout', 'pause')).toContain('is paused');
  });

  test("a rollback to the release's revision leaves alone a key that only the level tells apart", async () => {
    const fleet = await startFleet({ build: release });
    const host = await fleet.join('web-1', {}, release);
    const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB';
    const site = (motd: string) =>
      siteOf({ type: 'authorized_key', name: 'laptop', user: 'deploy', key }, file('/motd', motd));
    host.write('/etc/passwd', `deploy:x:${process.getuid?.()}:${process.getgid?.()}::/home/deploy:/bin/sh\n`);
    host.write('/home/deploy/.profile', '');
    await fleet.apply(site('one'));
    await host.stop();
    await fleet.server.stop();
    fleet.server.install(thisBuild);
    await fleet.server.start();
    host.install(thisBuild);
    host.start();
    await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });

    await fleet.apply(site('two'));
    await fleet.rollback();
    const onKey = (await fleet.operations()).filter(({ resource }) => resource === 'authorized_key:laptop');
    expect([host.read('/motd'), onKey.map(({ action }) => action)]).toEqual(['one', ['create']]);
  });

  test("an agent that is upgraded goes on with the catalog that it took from today's server", async () => {
    const fleet = await startFleet({});
    const host = await fleet.join('web-1', {}, release);
    const reverting = { on_remove: 'revert' };
    const staying = { type: 'line', name: 'db', path: '/hosts', line: 'db', ...reverting };
    host.write('/hosts', 'own\n');
    await fleet.apply(siteOf(staying, file('/motd', 'one'), file('/leaving', '', reverting)));
    // This catalog names a manifest, which the released agent doesn't fetch.
    await fleet.apply(siteOf(staying, file('/motd', 'one')));
    await host.stop();
    await fleet.server.stop();

    host.install(thisBuild);
    host.write('/motd', 'by hand');
    host.start();
    await expect.poll(() => host.read('/motd')).toBe('one');
    await fleet.server.start();
    await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
    await fleet.apply(siteOf(file('/motd', 'two')));
    expect(host.read('/hosts')).toBe('own\n');
  });
});
