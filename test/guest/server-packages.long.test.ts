// The server's unit and packages, installed by the lines of docs/install.md. The guest has no Node on its PATH, but for
// while the server is installed as npm would. Each test starts from where the one before it ended.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { storeFormat } from '@trueup/server/store/migrations/migrations';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { writeDeb } from '../../packaging/formats/deb.ts';
import { writeRpm } from '../../packaging/formats/rpm.ts';
import { type ServerOptions, serverPackage } from '../../packaging/server-packages.ts';
import { type Guest, guestNeeds, guestNode, guestStartMs, startGuest } from '../support/guest.ts';
import { installPage, linesUnder } from '../support/install-page.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { describeWith } from '../support/requirements.ts';
import { type Build, thisBuild } from '../support/trueup-command.ts';
import { declareSystemToRpm, packagingTools, smallNode } from './offer-packages.ts';

vi.setConfig({ testTimeout: 1_200_000 });

const site =
  'policies: { motd: { target: all, resources: [{ type: file, name: /etc/motd, content: "{{ 6 * 7 }}" }] } }';
const slowly = { timeout: 600_000, interval: 3000 };
const settings = '/etc/default/trueup-server';
const copiedUnit = '/etc/systemd/system/trueup-server.service';
const data = '/var/lib/private/trueup-server';
const modules = 'node_modules/{better-sqlite3/{package.json,lib,build/Release/*.node},bindings,file-uri-to-path}';

/** The guest has no npm. This does the part of its work that the page's other lines depend on. */
const npm = `npm() {
  case $1 in
  install) ln -sf /opt/trueup/bin/trueup ${guestNode} /usr/local/bin/ ;;
  uninstall) rm /usr/local/bin/trueup /usr/local/bin/node ;;
  esac
}`;

describeWith([...guestNeeds, ...packagingTools], 'the server as a service', () => {
  let folder: string;
  let guest: Guest;

  beforeAll(async () => {
    folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
    guest = await startGuest();
  }, guestStartMs);

  afterAll(async () => {
    await guest?.stop();
    rmSync(folder, { recursive: true, force: true });
  });

  const unit = (property: string) => guest.run(`systemctl show --value -p ${property} trueup-server`);
  const journal = () => guest.run('journalctl -u trueup-server -o cat');
  /** As from a terminal, a command that reads its input can swallow the lines after it. */
  const paste = (cwd: string, lines: string) => guest.run(`cd ${cwd}; bash 2>&1`, `${npm}\n${lines}`);
  const forgetServer = () => guest.run(`rm -rf ${data} /var/lib/trueup-server ${settings} ~/.config/trueup`);

  /** Quicker than `trueup`, under emulation. */
  async function api(route: string, options = '') {
    const { url, token, ca } = JSON.parse(await guest.run('cat /var/lib/trueup-server/admin.json'));
    const curl = `curl -fsS --cacert /tmp/ca -H 'authorization: Bearer ${token}' ${options} '${url}${route}'`;
    return guest.run(`cat >/tmp/ca; ${curl}`, ca);
  }
  const apply = () =>
    api('/api/v1/namespaces/default/revisions', `-H 'content-type: application/yaml' --data-binary '${site}'`);
  const history = async () => JSON.parse(await api('/api/v1/namespaces/default/revisions')).history;

  async function copyCheckout(build: Build) {
    const tar = `tar -ch package.json bin dist packaging/*.service ${modules}`;
    const files = execFileSync('bash', ['-c', tar], { cwd: build.folder, maxBuffer: 2 ** 30 });
    await guest.run('rm -rf /opt/trueup; mkdir /opt/trueup; tar -xC /opt/trueup', files);
  }

  /** Makes it the only package in /srv/offer. */
  async function offer(write: typeof writeDeb, options: ServerOptions) {
    await guest.run('rm -rf /srv/offer');
    await guest.copyIn(await write(serverPackage(options), { outDir: folder, level: 0 }), '/srv/offer');
  }

  /** The server is restarted, and keeps its data and its settings. Returns what the installer printed. */
  async function expectUpgrade(write: typeof writeDeb, install: string, format = storeFormat) {
    const standing = async () => [await unit('ActiveState'), await unit('UnitFileState'), await history()];
    await guest.run(`echo '# mine' >>${settings}`);
    const [before, pid, kept] = [await standing(), await unit('MainPID'), await guest.run(`cat ${settings}`)];

    await offer(write, { version: '9.0.0', node: smallNode(folder), storeFormat: format });
    const printed = await guest.run(`${install} /srv/offer/* 2>&1`);
    expect(await unit('MainPID')).not.toBe(pid);
    expect([await standing(), await guest.run(`cat ${settings}`)]).toEqual([before, kept]);
    return printed;
  }

  async function expectOnlyDataLeft() {
    const left = 'ls -d /usr/lib/trueup-server* /usr/bin/trueup /etc/systemd/system/*/trueup-server.service';
    expect([(await guest.attempt(left)).stdout, await unit('LoadState')]).toEqual(['', 'not-found']);
    expect((await guest.run(`ls ${data}`)).split('\n')).toEqual(expect.arrayContaining(['master.key', 'trueup.db']));
  }

  test("the page's lines for npm log in, though systemd misses that the server is ready, twice", async () => {
    await copyCheckout(thisBuild);
    const losing =
      '#!/bin/sh\necho >>/tmp/sent\n[ "$(wc -l </tmp/sent)" -le 2 ] || exec /usr/bin/systemd-notify --no-block "$@"\n';
    await guest.write('/usr/local/bin/systemd-notify', losing, '755');

    expect(await paste('/opt/trueup', linesUnder('With npm'))).toContain('Logged in to');

    await guest.run('rm /usr/local/bin/systemd-notify; systemctl reload trueup-server');
    await expect.poll(journal, slowly).toContain('TLS files were read again');
    // It says that it is stopping, also when the signal isn't systemd's.
    await guest.run(`systemctl log-level debug; kill ${await unit('MainPID')}`);
    await expect.poll(() => unit('ActiveState'), slowly).toBe('inactive');
    await expect.poll(journal, slowly).toContain('STOPPING=1');
    await guest.run('systemctl log-level info; systemctl disable trueup-server 2>&1');
  });

  describeWithEachRelease('an installation by npm', (release) => {
    test("the page's lines move it to the .deb, with its data and its settings", async () => {
      await forgetServer();
      await copyCheckout(release);
      await guest.write(copiedUnit, readFileSync(`${release.folder}/packaging/trueup-server.service`));
      await guest.run(`echo 'TRUEUP_SERVER_OPTIONS=--listen 127.0.0.1:9443' >${settings}
        systemctl daemon-reload; systemctl enable --now trueup-server 2>&1`);
      await expect.poll(() => api('/readyz'), slowly).toBeDefined();
      await apply();
      const [before, admin] = [await history(), await guest.run(`cat ${data}/admin.json`)];
      const { token, ca } = JSON.parse(admin);
      await offer(writeDeb, { version: '0.2.0-rc.1' });
      expect((await guest.attempt('dpkg -i /srv/offer/*')).stderr).toContain('trueup-server is running');

      await paste('/srv/offer', `export TRUEUP_CONFIG=${data}/admin.json\n${linesUnder('From npm to the package')}`);

      expect((await guest.attempt('command -v node')).stdout).toBe('');
      expect(await unit('FragmentPath')).toMatch(/lib\/systemd\/system\/trueup-server.service$/);
      expect(before).toHaveLength(1);
      expect(await history()).toMatchObject(before);
      expect(JSON.parse(await guest.run(`cat ${data}/admin.json`))).toMatchObject({ token, ca });
    });
  });

  test('it runs with no privileges, and serves the dashboard', async () => {
    const status = await guest.run(`cat /proc/${await unit('MainPID')}/status`);
    expect(status).toMatch(/^Uid:\s+[1-9].*^CapBnd:\s+0+$.*^NoNewPrivs:\s+1$/ms);
    expect(await guest.run('systemd-analyze verify --man=no trueup-server.service 2>&1')).toBe('');
    expect(await api('/')).toContain('<script');
  });

  test("a .deb with another format leaves it on its release, until the page's lines move it on", async () => {
    expect(await expectUpgrade(writeDeb, 'dpkg -i', 99)).toContain('The server stays on its previous release');
    const formatUnder = (root: string) => guest.run(`cat ${root}/usr/lib/trueup-server/store-format`);
    expect(await formatUnder('')).toBe('99');
    expect(await formatUnder(`/proc/${await unit('MainPID')}/root`)).toBe(String(storeFormat));

    // Waiting for one more start would show nothing new.
    const lines = linesUnder('To another format').replace('systemctl start', '$& --no-block');
    await paste('/tmp', `export TRUEUP_CONFIG=${data}/admin.json\n${lines}`);
    expect(await unit('BindReadOnlyPaths')).toBe('');
  });

  test('purging the .deb keeps the store and the keys', async () => {
    expect(await guest.run('dpkg --purge trueup-server')).toContain(`The store and the keys stay in ${data}`);
    await expectOnlyDataLeft();
    await guest.run(`test ! -e ${settings}`);
  });

  test("the .rpm is refused without its libraries, and the page's lines install it and log in", async () => {
    await forgetServer();
    await offer(writeRpm, { version: '0.2.0-rc.1' });
    expect((await guest.attempt('rpm -i /srv/offer/*')).stderr).toContain('libc.so.6(GLIBC_2.28)(64bit) is needed');
    await declareSystemToRpm(guest, folder);
    const [, withDnf] = /begin with `(.*?)`/.exec(installPage);

    const lines = linesUnder('The server').replace(/^apt-get .*(?= &&)/, withDnf);
    expect(await paste('/srv/offer', lines)).toContain('Logged in to');

    await apply();
    expect(await guest.run(`stat -c %a ${settings}; rpm -V trueup-server`)).toBe('600');
  });

  test("an .rpm's upgrade restarts it into the new release", async () => {
    expect(await expectUpgrade(writeRpm, 'rpm -U')).not.toContain('previous release');
  });

  test('removing the .rpm stops the server, and keeps the store, the keys and the settings', async () => {
    await guest.run('rpm -e trueup-server');
    await expectOnlyDataLeft();
    expect([await unit('MainPID'), await guest.run(`tail -1 ${settings}`)]).toEqual(['0', '# mine']);
  });
});
