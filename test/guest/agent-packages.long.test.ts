// The agent's .rpm and tarball on a machine with no Node on its PATH. install.test.ts does the same for the .deb.
// Each test starts from where the one before it ended.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { buildDeb, buildRpm, buildTarball } from '../../packaging/agent-packages.ts';
import { type Guest, guestNeeds, guestStartMs } from '../support/guest.ts';
import type { Operator } from '../support/operator.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { describeWith } from '../support/requirements.ts';
import { trueupIn } from '../support/trueup-command.ts';
import { agentRelease, bundle, declareSystemToRpm, packagingTools } from './offer-packages.ts';
import { ServedGuest, slowly } from './served-guest.ts';

const siteOf = (resource: string) => `policies: { only: { target: all, resources: [${resource}] } }`;
const releases = '/usr/local/libexec/trueup-agent';

describeWith([...guestNeeds, ...packagingTools], "the agent's .rpm and tarball", () => {
  const served = new ServedGuest();
  let folder: string;
  let guest: Guest;
  let operator: Operator;

  beforeAll(async () => {
    ({ folder, guest, operator } = await served.start());
    await declareSystemToRpm(guest, folder);
  }, guestStartMs);
  afterAll(() => served.stop());

  test('it installs from the .rpm and joins', slowly, async () => {
    await guest.copyIn(await buildRpm({ bundle, version: '9.0.0-rc.1', outDir: folder, level: 0 }), '/tmp');
    const joined = await guest.run(`dnf install -y /tmp/trueup-agent-*.rpm >&2
      trueup-agent install --name web-1 --join ${await operator.joinToken()}`);

    expect(joined).toMatch(/^web-1 has joined/);
    expect(await guest.run(`rpm -V trueup-agent; stat -Lc %h ${releases}/current/node`)).toBe('1');
  });

  test('a site upgrades the .rpm, which is no removal, and the new release stays', slowly, async () => {
    mkdirSync(`${folder}/rpms`);
    await buildRpm({ ...agentRelease(folder, '9.0.0'), outDir: `${folder}/rpms` });
    execFileSync('createrepo_c', [`${folder}/rpms`]);
    await guest.copyIn(`${folder}/rpms`, '/srv');
    await guest.write('/etc/yum.repos.d/own.repo', '[own]\nname=own\nbaseurl=file:///srv/rpms\ngpgcheck=0\n');

    const upgrade = '{ type: package, name: trueup-agent, version: 9.0.0, manager: dnf }';
    await operator.apply(siteOf(upgrade), 'host-timeout=10m');

    await expect
      .poll(() => operator.show('web-1'), slowly)
      .toMatchObject({ agentVersion: '9.0.0', state: 'converged', problems: [] });
    await expect.poll(() => guest.run(`ls ${releases}`), slowly).toMatch(/^current\nrelease-\w+\nsource$/);
    expect(await guest.run('rpm -q --qf "%{version} " trueup-agent; systemctl is-enabled trueup-agent')).toBe(
      '9.0.0 enabled',
    );
    await operator.apply('policies: {}', 'wait&host-timeout=10m');
  });

  test('on a full disk it says so, changes nothing, and recovers by itself', slowly, async () => {
    await guest.run(`systemctl stop trueup-agent; cd /var/lib/trueup; cp -a journal /tmp/journal
      mount -t tmpfs -o size=1m,mode=0700 small journal; cp -a /tmp/journal/. journal; systemctl start trueup-agent`);
    await expect.poll(operator.states, slowly).toEqual({ 'web-1': 'converged' });

    // The journal's last page may have room left, which is less than an entry about this many folders needs.
    await guest.run('cat /dev/zero >/var/lib/trueup/journal/filler || true');
    const folders = '{ type: directory, name: "/srv/new/{{ item }}", for_each: "{{ range(100) | list }}" }';
    await operator.apply(siteOf(folders), 'host-timeout=10m');
    await expect
      .poll(() => operator.show('web-1'), slowly)
      .toMatchObject({
        state: 'failed',
        problems: expect.arrayContaining([expect.objectContaining({ code: 'journal-unwritable' })]),
      });
    expect((await guest.attempt('ls /srv/new')).stdout).toBe('');

    await guest.run('rm /var/lib/trueup/journal/filler');
    await expect.poll(() => operator.show('web-1'), slowly).toMatchObject({ state: 'converged', problems: [] });
    await guest.run(`test -d /srv/new/99; systemctl stop trueup-agent; cd /var/lib/trueup; cp -a journal /tmp/after
      umount journal; rm -r journal; mv /tmp/after journal; systemctl start trueup-agent`);
    await expect.poll(operator.states, slowly).toEqual({ 'web-1': 'converged' });
  });

  test("removing the .rpm removes the service, and keeps the host's key", slowly, async () => {
    await guest.run('rpm -e trueup-agent');
    const left = `ls -d /etc/systemd/system/trueup-agent* /etc/systemd/system/*/trueup-agent* ${releases} /usr/lib/trueup-agent`;
    expect((await guest.attempt(left)).stdout).toBe('');
    expect(await guest.run('systemctl show --value -p LoadState trueup-agent')).toBe('not-found');
    await guest.run('test -s /var/lib/trueup/identity.json; rm -r /var/lib/trueup');
  });

  test("the server's one line installs the agent, and a decommission stops it for good", slowly, async () => {
    await operator.apply('policies: {}', '');
    const trueup = trueupIn({ env: { TRUEUP_CONFIG: `${folder}/admin.json` } });
    const line = (await trueup.text('join-token', 'create', '--bootstrap')).trim();
    expect((await guest.attempt(line)).stderr).toContain('The server has no agent for x64');

    mkdirSync(`${folder}/data/releases`);
    await buildTarball({ ...agentRelease(folder, '0.1.0'), outDir: `${folder}/data/releases` });
    expect(await guest.run(`${line} --name web-2`)).toMatch(/^web-2 has joined/);

    await trueup.text('hosts', 'remove', 'web-2', '--decommission', '--yes');
    const standing = () => guest.run('systemctl show -p ActiveState -p Result -p NRestarts trueup-agent | sort');
    const stopped = 'ActiveState=inactive\nNRestarts=0\nResult=success';
    await expect.poll(standing, slowly).toBe(stopped);
    expect(await trueup.text('hosts', 'decommissions')).toMatch(/web-2 +confirmed/);
    // Every boot starts it again.
    await guest.run('systemctl start trueup-agent');
    await expect.poll(standing, slowly).toBe(stopped);
    expect(await guest.run('ls -A /var/lib/trueup')).toBe('decommissioned.json\nlock');

    expect(JSON.parse(await guest.run('trueup-agent uninstall --purge --json'))).toEqual({
      removed: true,
      purged: true,
    });
  });

  describeWithEachRelease('an installed agent', (release) => {
    test('falls back from this build if that reaches no server, and otherwise upgrades to it', {
      timeout: 3 * slowly.timeout,
    }, async () => {
      const install = async (options: Parameters<typeof buildDeb>[0]) => {
        await guest.run('rm -rf /srv/offer');
        await guest.copyIn(await buildDeb(options), '/srv/offer');
        await guest.run('dpkg -i /srv/offer/*');
      };
      const links = () => guest.run(`ls ${releases}`);
      const host = () => operator.show('web-3');
      await install({ ...agentRelease(folder, release.version), bundle: `${release.folder}/dist/trueup-agent.cjs` });
      await guest.run(`/usr/bin/trueup-agent install --name web-3 --join ${await operator.joinToken()}`);

      // The new release takes far longer to start than the server takes to end.
      await install(agentRelease(folder, '8.0.0'));
      await expect.poll(links, { ...slowly, interval: 100 }).toContain('previous');
      await served.killServer();
      await expect.poll(links, slowly).toContain('rejected');
      await served.startServer();
      await expect
        .poll(host, slowly)
        .toMatchObject({ agentVersion: release.version, connected: true, problems: [{ code: 'upgrade-failed' }] });

      await install(agentRelease(folder, '9.0.0'));
      await expect.poll(host, slowly).toMatchObject({ agentVersion: '9.0.0', state: 'converged', problems: [] });
      await expect.poll(links, slowly).toMatch(/^current\nrelease-\w+\nsource$/);
    });
  });
});
