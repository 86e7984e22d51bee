import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { networkNamespace } from '../support/network-namespace.ts';
import { describeWith } from '../support/requirements.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, trueupPath, writeFiles } from '../support/trueup-command.ts';

const heartbeat = ['--heartbeat', '1s'];

describeWith(['root', 'unshare', 'nsenter', 'ip', 'nft'], 'a partition', () => {
  test('that drops packets in silence is noticed by both sides, and both catch up when it heals', async () => {
    const cwd = temporaryFolder();
    const [centre, edge] = [await networkNamespace(), await networkNamespace()];
    await centre.shell(
      `ip link add wire type veth peer name wire netns ${edge.pid}; ip addr add 192.0.2.1/24 dev wire; ip link set wire up`,
    );
    await edge.shell('ip addr add 192.0.2.2/24 dev wire; ip link set wire up');
    const serve = ['server', '--data-dir', 'data', '--listen', '192.0.2.1:8443', ...heartbeat];
    await startProgram([...centre.inside, trueupPath, ...serve], { cwd }).shows('"url"');
    const trueup = async (...args: string[]) =>
      JSON.parse(
        (
          await runProgram([...centre.inside, trueupPath, ...args, '--json'], {
            cwd,
            env: { TRUEUP_CONFIG: 'data/admin.json' },
          })
        ).stdout,
      );
    const { token } = await trueup('join-token', 'create');
    const agent = startProgram([...edge.inside, `${trueupPath}-agent`, 'run', '--join', token, '--root', 'root'], {
      cwd,
    });
    const hosts = async () => (await trueup('status')).hosts;
    const motd = () => readFileSync(`${cwd}/root/motd`, 'utf8');
    const apply = (content) => {
      writeFiles(cwd, { 'site.json': JSON.stringify(siteOf(file('/motd', content))) });
      return trueup('apply', 'site.json', '--yes', '--allow-failures');
    };
    await apply('one');
    await expect.poll(hosts).toMatchObject([{ connected: true, state: 'converged' }]);

    await edge.shell(`nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }
      add chain inet cut out { type filter hook output priority 0; policy drop; }'`);

    await expect.poll(hosts).toMatchObject([{ connected: false }]);
    const ownView = async () =>
      JSON.parse((await runProgram([`${trueupPath}-agent`, 'status', '--root', 'root', '--json'], { cwd })).stdout);
    await expect.poll(ownView).toMatchObject({ connected: false });
    await apply('two');
    writeFiles(cwd, { 'root/motd': 'by hand' });
    await expect.poll(motd).toBe('one');

    await edge.shell('nft delete table inet cut');

    await expect.poll(hosts).toMatchObject([{ connected: true, state: 'converged' }]);
    expect([motd(), (await trueup('drift')).repaired.length]).toEqual(['two', 1]);
    agent.child.kill();
    await agent.ended;
  });
});

test('a stopped agent times out in the gate and holds up no other, and a stopped server loses no host', async () => {
  const fleet = await startFleet({ hosts: ['web-1', 'web-2'], serverFlags: heartbeat });
  const [stopped, running] = fleet.hosts();
  const converged = { 'web-1': 'converged', 'web-2': 'converged' };

  stopped.signal('SIGSTOP');
  await fleet.apply(siteOf(file('/a', 'one')), 'allow-failures&wait');
  await expect.poll(() => running.read('/a')).toBe('one');
  await expect.poll(fleet.states).toEqual({ ...converged, 'web-1': 'pending offline' });
  stopped.signal('SIGCONT');
  await expect.poll(fleet.states).toEqual(converged);

  fleet.server.signal('SIGSTOP');
  for (const host of fleet.hosts()) {
    host.write('/a', 'by hand');
    await expect
      .poll(async () => JSON.parse((await host.command('status', '--json')).stdout))
      .toMatchObject({ connected: false });
    await expect.poll(() => host.read('/a')).toBe('one');
  }
  fleet.server.signal('SIGCONT');

  await expect
    .poll(async () => (await fleet.operations('cause=drift')).map(({ host }) => host).sort())
    .toEqual(['web-1', 'web-2']);
  await expect.poll(fleet.states).toEqual(converged);
  expect(await fleet.events('type=host.clone')).toEqual([]);
});
