// One machine's life, from the package to its removal. Each test starts from where the one before it ended.
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildDeb, buildTarball } from '../../packaging/agent-packages.ts';
import {
  freePort,
  type Guest,
  guestNeeds,
  guestNode,
  guestStartMs,
  hostAddress,
  startGuest,
} from '../support/guest.ts';
import { type Operator, operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { trueupIn, trueupPath } from '../support/trueup-command.ts';
import { offerUpgrade, upgradeTools } from './upgradable-package.ts';

const project = path.resolve(import.meta.dirname, '../..');
const bundle = `${project}/dist/trueup-agent.cjs`;
const slowly = { timeout: 600_000, interval: 1000 };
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

describeWith([...guestNeeds, ...upgradeTools], 'the agent as a service', () => {
  let folder: string;
  let port: number;
  let guest: Guest;
  let server: ChildProcess;
  let operator: Operator;

  async function startServer() {
    const where = ['--listen', `127.0.0.1:${port}`, '--url', `https://${hostAddress}:${port}`];
    server = spawn(trueupPath, ['server', '--data-dir', `${folder}/data`, ...where], { stdio: ['ignore', 'pipe', 2] });
    await once(server.stdout?.resume() ?? server, 'data');
    const config = {
      ...JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8')),
      url: `https://127.0.0.1:${port}`,
    };
    writeFileSync(`${folder}/admin.json`, JSON.stringify(config));
    operator = operatorOf(config);
  }

  /** Moving 100 MB is slow under emulation, so only the first package carries a real Node. */
  function smallNode() {
    writeFileSync(`${folder}/node`, `#!/bin/sh\nexec ${guestNode} "$@"\n`);
    return `${folder}/node`;
  }

  const page = async () => (await fetch(`http://127.0.0.1:${guest.portFor(80)}/`)).text();
  const unit = (property: string) => guest.run(`systemctl show --value -p ${property} trueup-agent`);
  const apply = async (site: string) => {
    await operator.apply(site, 'wait&host-timeout=10m');
    await expect.poll(operator.states, slowly).toEqual({ 'web-1': 'converged' });
  };

  beforeAll(async () => {
    folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    port = await freePort();
    guest = await startGuest({ forward: [port], expose: [80] });
    await startServer();
  }, guestStartMs);

  afterAll(async () => {
    server?.kill('SIGKILL');
    await guest?.stop();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });

  test('it installs from the .deb and joins, and installing again changes nothing', slowly, async () => {
    await guest.copyIn(await buildDeb({ bundle, version: '0.1.0', outDir: folder, level: 0 }), '/tmp');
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

  test('on a full disk it says so, changes nothing, and recovers by itself', slowly, async () => {
    await guest.run(`systemctl stop trueup-agent; cd /var/lib/trueup; cp -a journal /tmp/journal
      mount -t tmpfs -o size=1m,mode=0700 small journal; cp -a /tmp/journal/. journal; systemctl start trueup-agent`);
    await expect.poll(operator.states, slowly).toEqual({ 'web-1': 'converged' });

    // The journal's last page may have room left, which is less than an entry about this many folders needs.
    await guest.run('cat /dev/zero >/var/lib/trueup/journal/filler || true');
    const folders = '{ type: directory, name: "/srv/new/{{ item }}", for_each: "{{ range(100) | list }}" }';
    await operator.apply(withPolicy([folders]), 'host-timeout=10m');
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
    const next = readFileSync(bundle, 'utf8').replace(/(productVersion = )"[^"]*"/, '$1"9.0.0"');
    writeFileSync(`${folder}/next.cjs`, next);
    const deb = await buildDeb({
      bundle: `${folder}/next.cjs`,
      node: smallNode(),
      version: '9.0.0',
      outDir: folder,
      level: 0,
    });
    await guest.copyIn(deb, '/srv/debian');
    await guest.run(
      'cat >>/srv/debian/Packages',
      execFileSync('dpkg-scanpackages', ['.'], { cwd: folder, stdio: 'pipe' }),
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
      server.kill('SIGKILL');
      await once(server, 'exit');
      await guest.connect();

      // With no server, the agent enforces its catalog, and the task's check waits for that.
      await expect.poll(page, slowly).toBe('Hello from web-1');
      await expect.poll(() => guest.run(`cat ${keysFile}; sysctl -n vm.swappiness`), slowly).toBe(`${key}\n7`);
      expect(await guest.run('nft list ruleset')).toContain('dport');
      expect(await guest.run('cat /etc/pool')).toBe('web-1 out');

      await startServer();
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

  test("the server's one line installs the agent, and a decommission stops it for good", slowly, async () => {
    await operator.apply('policies: {}', '');
    const trueup = trueupIn({ env: { TRUEUP_CONFIG: `${folder}/admin.json` } });
    const line = (await trueup.text('join-token', 'create', '--bootstrap')).trim();
    expect((await guest.attempt(line)).stderr).toContain('The server has no agent for x64');

    mkdirSync(`${folder}/data/releases`);
    await buildTarball({ bundle, node: smallNode(), version: '0.1.0', outDir: `${folder}/data/releases`, level: 1 });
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

  test("the server's own unit runs it with no privileges", slowly, async () => {
    const modules = ['better-sqlite3/{package.json,lib,build/Release/*.node}', 'bindings', 'file-uri-to-path'];
    const files = `package.json bin dist packaging ${modules.map((one) => `node_modules/${one}`).join(' ')}`;
    await guest.run(
      `mkdir /opt/trueup; tar -xC /opt/trueup; ln -s /opt/trueup/bin/trueup ${guestNode} /usr/local/bin/
      cp /opt/trueup/packaging/trueup-server.service /etc/systemd/system/
      echo 'TRUEUP_SERVER_OPTIONS=--listen 127.0.0.1:9443' >/etc/default/trueup-server
      systemctl start trueup-server`,
      execFileSync('bash', ['-c', `tar -c ${files}`], { cwd: project, maxBuffer: 2 ** 30 }),
    );
    await expect.poll(() => guest.run('ls /var/lib/trueup-server/'), slowly).toContain('admin.json');

    await guest.write('/tmp/site.yaml', web);
    const { url, token, ca } = JSON.parse(await guest.run('cat /var/lib/trueup-server/admin.json'));
    const headers = `-H 'authorization: Bearer ${token}' -H 'content-type: application/yaml'`;
    const revisions = `${url}/api/v1/namespaces/default/revisions`;
    await guest.run(
      `cat >/tmp/ca; curl -fsS --cacert /tmp/ca ${headers} --data-binary @/tmp/site.yaml ${revisions}`,
      ca,
    );
    const status = await guest.run('cat /proc/$(systemctl show --value -p MainPID trueup-server)/status');
    expect(status).toMatch(/^Uid:\s+[1-9].*^CapBnd:\s+0+$.*^NoNewPrivs:\s+1$/ms);
    expect(await guest.run('systemd-analyze verify --man=no trueup-server.service 2>&1')).toBe('');
  });
});
