import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { file, siteOf } from '../support/sites.ts';
import { thisBuild, writeFiles } from '../support/trueup-command.ts';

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
