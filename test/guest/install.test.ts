// One machine's life, from the package to its removal. Each test starts from where the one before it ended.
// agent-packages.long.test.ts has the other formats, the bootstrap and a full disk.
import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildDeb } from '../../packaging/agent-packages.ts';
import { type Guest, guestNeeds, guestStartMs } from '../support/guest.ts';
import type { Operator } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { agentRelease, bundle } from './offer-packages.ts';
import { ServedGuest, slowly } from './served-guest.ts';
import { offerUpgrade, upgradeTools } from './upgradable-package.ts';

const twiceAsSlowly = { timeout: 2 * slowly.timeout };
const key = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g deploy';
const timerSettings = '/run/systemd/system/trueup-agent-fallback.timer.d';
const keysFile = '/home/deploy/.ssh/authorized_keys';

const web = `policies:
  web:
    target: all
    when: facts.os.family == "debian"
    resources:
      - { type: package, name: nginx }
      - { type: file, name: /var/www/html/index.html, content: "Hello from {{ host.name }}" }
      - { type: service, name: nginx, state: running, enabled: true }
      - { type: user, name: deploy, shell: /bin/sh }
      - { type: authorized_key, name: deploy, user: deploy, key: "${key}" }
      - { type: cron, name: tidy, schedule: "0 3 * * *", command: "date +%F", user: deploy }
      - { type: sysctl, name: vm.swappiness, value: 7 }
      - { type: firewall, name: open, ports: [22/tcp, 80/tcp] }
      - { type: firewall, name: the-rest, action: drop }
`;

const withPolicy = (resources: string[]) =>
  `${web}  more:\n    target: all\n    resources:\n${resources.map((one) => `      - ${one}\n`).join('')}`;

const pool = "{% for each in fleet('all') %}{{ each.name }} {{ 'out' if each.draining else 'in' }}{% endfor %}";
const patching = `${withPolicy([`{ type: file, name: /etc/pool, content: "${pool}" }`])}
tasks:
  patch:
    drain: true
    steps:
      - { type: exec, name: drained, command: cat /etc/pool }
      - { type: package_upgrade, name: all }
      - { type: reboot, name: if-needed, only_if_required: true, timeout: 20m }
      - { type: check, name: serves, http: "http://127.0.0.1/index.html", retries: 600 }
      - { type: exec, name: booted, command: cat /proc/sys/kernel/random/boot_id }
      - { type: check, name: ready, http: "http://127.0.0.1/ready", retries: 600 }
`;

describeWith([...guestNeeds, ...upgradeTools, 'readelf'], 'the agent as a service', () => {
  const served = new ServedGuest();
  let guest: Guest;
  let operator: Operator;

  const page = async () => (await fetch(`http://127.0.0.1:${guest.portFor(80)}/`)).text();
  const unit = (property: string) => guest.run(`systemctl show --value -p ${property} trueup-agent`);
  const apply = async (site: string) => {
    await operator.apply(site, 'wait&host-timeout=10m');
    await expect.poll(operator.states, slowly).toEqual({ 'web-1': 'converged' });
  };

  beforeAll(async () => {
    ({ guest, operator } = await served.start({ expose: [80] }));
  }, guestStartMs);
  afterAll(() => served.stop());

  test('it installs from the .deb and joins, and installing again changes nothing', slowly, async () => {
    await guest.copyIn(await buildDeb({ bundle, version: '0.1.0', outDir: served.folder, level: 0 }), '/tmp');
    const install = `trueup-agent install --name web-1 --join ${await operator.joinToken()}`;
    expect(await guest.run(`dpkg -i /tmp/trueup-agent_*.deb >/dev/null; ${install}`)).toMatch(/^web-1 has joined/);

    expect(JSON.parse(await guest.run(`${install} --json`))).toMatchObject({ name: 'web-1', changed: false });
    expect(await guest.run('systemd-analyze verify --man=no /etc/systemd/system/trueup-agent* 2>&1')).toBe('');
    expect(await guest.run('journalctl -u trueup-agent -o cat')).toContain('Connected to the server.');
    expect((await unit('After')).split(' ')).toContain('nss-user-lookup.target');
  });

  test('a web server converges, and its page is served', slowly, async () => {
    await apply(web);
    expect(await page()).toBe('Hello from web-1');
    const machine = await guest.run(`cat ${keysFile} /etc/cron.d/*tidy*; sysctl vm.swappiness; nft list ruleset`);
    for (const part of [key, '0 3 * * * deploy', 'vm.swappiness = 7', 'dport']) expect(machine).toContain(part);
  });

  test('a stopped nginx and a deleted key are both repaired', slowly, async () => {
    await guest.run(`systemctl stop nginx; rm ${keysFile}`);
    const repaired = async () => (await operator.operations()).filter(({ cause }) => cause === 'drift');
    await expect
      .poll(async () => (await repaired()).map(({ resource }) => resource).sort(), slowly)
      .toEqual(['authorized_key:deploy', 'service:nginx']);
    expect([await page(), await guest.run(`cat ${keysFile}`)]).toEqual(['Hello from web-1', key]);
  });

  test('what the agent started outlives it, and it comes back from a crash', slowly, async () => {
    // Only the first run can end it, as when a second apt-get finds dpkg locked.
    const transaction =
      'set -e; mkdir /tmp/begun; until [ -e /tmp/go ]; do sleep 1; done; echo printed; touch /tmp/ended';
    const site = withPolicy([
      '{ type: exec, name: daemon, command: "sleep 3600 & echo $! >/tmp/daemon" }',
      `{ type: exec, name: transaction, command: "${transaction}", creates: /tmp/ended }`,
    ]);
    await operator.apply(site, 'host-timeout=10m');
    await expect.poll(() => guest.run('ls /tmp'), slowly).toContain('begun');
    await guest.run('systemctl kill --kill-whom=main --signal=KILL trueup-agent');

    await expect.poll(() => unit('NRestarts'), slowly).toBe('1');
    await guest.run('touch /tmp/go; kill -0 "$(cat /tmp/daemon)"');
    await expect.poll(() => guest.run('ls /tmp'), slowly).toContain('ended');
    await expect.poll(() => unit('ActiveState'), slowly).toBe('active');
  });

  test("a release that can't reach the server is replaced by the old one", slowly, async () => {
    const before = await guest.run('readlink /usr/local/libexec/trueup-agent/current');
    const broken = "process.argv.includes('--version') || process.exit(1)";
    await operator.apply(
      withPolicy([`{ type: file, name: /usr/lib/trueup-agent/trueup-agent.cjs, content: "${broken}" }`]),
      'host-timeout=10m',
    );

    // The deadline is brought forward only once the trial has begun. On a slow guest it could otherwise pass before that.
    await expect.poll(() => guest.run('ls /usr/local/libexec/trueup-agent'), slowly).toMatch(/previous|rejected/);
    onTestFinished(async () => void (await guest.run(`rm -r ${timerSettings}; systemctl daemon-reload`)));
    await guest.run(`mkdir ${timerSettings}
      printf '[Timer]\\nOnActiveSec=\\nOnActiveSec=8\\n' >${timerSettings}/soon.conf; systemctl daemon-reload`);

    await expect
      .poll(async () => (await operator.show('web-1')).problems, slowly)
      .toMatchObject([{ code: 'upgrade-failed' }]);
    expect(await operator.states()).toEqual({ 'web-1': 'failed' });
    expect(await guest.run('readlink /usr/local/libexec/trueup-agent/current')).toBe(before);
  });

  test('a site upgrades the package, and the new release stays', slowly, async () => {
    await guest.copyIn(await buildDeb(agentRelease(served.folder, '9.0.0')), '/srv/debian');
    await guest.run(
      'cat >>/srv/debian/Packages',
      execFileSync('dpkg-scanpackages', ['.'], { cwd: served.folder, stdio: 'pipe' }),
    );
    await operator.apply(withPolicy(['{ type: package, name: trueup-agent, version: 9.0.0 }']), 'host-timeout=10m');

    await expect
      .poll(() => operator.show('web-1'), slowly)
      .toMatchObject({ agentVersion: '9.0.0', state: 'converged', problems: [] });
    await expect
      .poll(() => guest.run('ls /usr/local/libexec/trueup-agent'), slowly)
      .toMatch(/^current\nrelease-\w+\nsource$/);
  });

  test(
    'a task drains, upgrades, reboots, checks and undrains, with the server down meanwhile',
    twiceAsSlowly,
    async () => {
      await offerUpgrade(guest);
      // At the next boot, systemd deletes two managed files before the agent starts.
      await guest.run(`printf 'r! /var/www/html/index.html\\nr! ${keysFile}\\n' >/etc/tmpfiles.d/lose.conf`);
      await apply(patching);
      const bootId = () => guest.run('cat /proc/sys/kernel/random/boot_id');
      const before = await bootId();

      const { id } = await guest.goesDownAfter(() =>
        operator.api.call('POST /namespaces/default/runs', { target: 'web-1', task: 'patch' }),
      );
      expect(await operator.show('web-1')).toMatchObject({ draining: {}, reboot: { phase: 'rebooting', run: id } });
      await served.killServer();
      await guest.connect();

      // With no server, the agent enforces its catalog, and the task's check waits for that.
      await expect.poll(page, slowly).toBe('Hello from web-1');
      await expect.poll(() => guest.run(`cat ${keysFile}; sysctl -n vm.swappiness`), slowly).toBe(`${key}\n7`);
      expect(await guest.run('nft list ruleset')).toContain('dport');
      expect(await guest.run('cat /etc/pool')).toBe('web-1 out');

      await served.startServer();
      const run = () => operator.api.call(`GET /runs/${id}`);

      // The host stays drained until its last check passes.
      await expect
        .poll(async () => (await run()).hosts[0].steps?.at(-1), slowly)
        .toMatchObject({ resource: 'check:ready', status: 'running' });
      await expect
        .poll(() => operator.show('web-1'), slowly)
        .toMatchObject({ draining: {}, updates: { count: 0, security: 0, rebootRequired: false } });
      expect(await guest.run('cat /etc/pool; touch /var/www/html/ready')).toBe('web-1 out');

      await expect.poll(async () => (await run()).state, slowly).not.toBe('running');
      const after = await bootId();
      expect(after).not.toBe(before);
      expect((await run()).hosts).toMatchObject([
        {
          status: 'succeeded',
          stdout: `web-1 out${after}\n`,
          steps: [
            { resource: 'exec:drained', status: 'changed' },
            { resource: 'package_upgrade:all', status: 'changed', message: 'patched: 1.0 -> 2.0' },
            { resource: 'reboot:if-needed', status: 'changed' },
            { resource: 'check:serves', status: 'unchanged' },
            { resource: 'exec:booted', status: 'changed' },
            { resource: 'check:ready', status: 'unchanged' },
          ],
        },
      ]);
      expect(await guest.run('cat /etc/pool')).toBe('web-1 in');
      expect(await guest.run('cat /etc/patched.conf')).toBe('shipped with 2.0');
      expect(await operator.show('web-1')).not.toHaveProperty('draining');
      await expect
        .poll(() => operator.operations(), slowly)
        .toContainEqual(expect.objectContaining({ resource: 'file:/var/www/html/index.html', cause: 'drift' }));
    },
  );

  test('purging the package removes the service and its state, and leaves the machine as it is', slowly, async () => {
    await guest.run('dpkg --purge trueup-agent');
    const left =
      'ls -d /etc/systemd/system/trueup-agent* /etc/systemd/system/*/trueup-agent* /usr/local/libexec/trueup-agent /var/lib/trueup';
    expect((await guest.attempt(left)).stdout).toBe('');
    expect([await unit('LoadState'), await page()]).toEqual(['not-found', 'Hello from web-1']);
  });
});
