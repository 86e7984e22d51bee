// Only the proxy can reach the server and the mirror: to everything else, their names lead to an address where nothing listens.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { startWebServer } from '@trueup/agent/host/web-server.fixture';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { sha256 } from '@trueup/shared/digest';
import { expect, onTestFinished, test } from 'vitest';
import { buildDebSuite } from '../guest/package-repositories.ts';
import { freePort } from '../support/guest.ts';
import { operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { proxyLogin, proxyNeeds, startTinyproxy, withNames } from '../support/tinyproxy.ts';
import { runProgram, startProgram, thisBuild, trueupIn, writeFiles } from '../support/trueup-command.ts';

const names = ['server.test', 'mirror.test'];

/** Serves a git repository, an apt repository and a file, with and without TLS. */
async function startMirror(folder: string) {
  writeFiles(folder, { 'work/README': 'from git', 'srv/tool': 'from the mirror' });
  const git = 'git -c user.name=Test -c user.email=test@example.test';
  const script = `cd work; git init -qb main; git add .; ${git} commit -qm one; git clone -q --bare . ../srv/app.git`;
  execFileSync('sh', ['-ec', `${script}; git -C ../srv/app.git update-server-info`], { cwd: folder });
  buildDebSuite(`${folder}/srv/apt`, `${folder}/debs`, [{ name: 'probe' }]);
  const answer = ({ url, method }, response) => {
    const file = `${folder}/srv${url.replace(/\?.*/, '')}`;
    if (method === 'POST') response.end();
    else if (existsSync(file)) response.end(readFileSync(file));
    else response.writeHead(404).end();
  };
  const company = await createAuthority(Date.now());
  const { certificate, privateKey } = await createServerCertificate(company, ['mirror.test'], Date.now());
  const secure = https.createServer({ cert: certificate, key: privateKey }, answer).listen(0, '127.0.0.1');
  await once(secure, 'listening');
  onTestFinished(() => secure.close().closeAllConnections());
  const plain = await startWebServer(answer);
  const secureUrl = `https://mirror.test:${(secure.address() as AddressInfo).port}`;
  return { ...plain, plainUrl: `http://mirror.test:${plain.port}`, secureUrl, ca: company.certificate };
}

describeWith([...proxyNeeds, 'git', 'apt-get', 'dpkg-scanpackages'], 'where only a proxy leads out', () => {
  test('a host joins and converges, and `trueup` and webhooks get through', async () => {
    const [folder, proxy, port] = [temporaryFolder(), await startTinyproxy(names), await freePort()];
    const mirror = await startMirror(folder);
    const root = `${folder}/root`;
    const env = {
      ...withNames(names.map((name) => `127.0.0.2 ${name}`)),
      ...{ http_proxy: proxy.url, HTTPS_PROXY: proxy.url, SSL_CERT_FILE: `${root}/etc/company.pem` },
    };
    const url = `https://server.test:${port}`;
    const flags = ['--data-dir', `${folder}/data`, '--listen', `127.0.0.1:${port}`, '--url', url];
    const server = startProgram([thisBuild.trueup, 'server', ...flags], { env });
    await server.shows('"url"');
    const config = JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8'));
    const operator = operatorOf({ ...config, url: `https://127.0.0.1:${port}` });
    writeFiles(folder, { 'login.json': JSON.stringify({ url, ca: config.ca, token: config.token }) });
    const login = { TRUEUP_CONFIG: `${folder}/login.json` };
    const run = [thisBuild.agent, 'run', '--root', root, '--name', 'web-1'];
    const agent = startProgram([...run, '--join', await operator.joinToken()], { env });
    await expect.poll(operator.states).toEqual({ 'web-1': 'converged' });

    const apt = ['Dir::State=$PWD', 'Dir::Cache=$PWD', 'Dir::Etc=$PWD', 'APT::Sandbox::User=root'].join(' -o ');
    const download = { type: 'file', sha256: sha256('from the mirror') };
    const resources = [
      { type: 'file', name: '/etc/company.pem', content: mirror.ca },
      { ...download, name: '/secure', url: `${mirror.secureUrl}/tool`, after: 'file:/etc/company.pem' },
      { ...download, name: '/plain', url: `${mirror.plainUrl}/tool` },
      { type: 'file', name: '/large', source: 'large' },
      { type: 'git', name: '/app', repository: `${mirror.plainUrl}/app.git` },
      { type: 'file', name: '/sources.list', content: `deb [trusted=yes] ${mirror.plainUrl}/apt ./\n` },
      {
        ...{ type: 'exec', name: 'apt', after: 'file:/sources.list' },
        command: `mkdir -p lists/partial; apt-get -o ${apt} update && apt-get -o ${apt} download probe`,
      },
      { type: 'exec', name: 'prints', command: 'env' },
      { type: 'check', name: 'own', http: `${mirror.url}/tool?check` },
    ];
    const large = 'x'.repeat(2_000_000);
    writeFiles(`${folder}/site`, {
      'site.json': JSON.stringify({ policies: { app: { target: 'all', resources } } }),
      'files/large': large,
    });
    const trueup = trueupIn({ cwd: folder, env: { ...env, ...login } });
    await trueup.text('apply', 'site', '--yes', '--wait');
    const read = (file: string) => readFileSync(root + file, 'utf8');
    expect(['/secure', '/plain', '/app/README'].map(read)).toEqual(['from the mirror', 'from the mirror', 'from git']);
    expect([read('/large') === large, existsSync(`${root}/probe_1.0_all.deb`)]).toEqual([true, true]);
    expect(proxy.requests().join()).not.toContain('check');

    await operator.api.call('POST /webhooks', { name: 'pager', url: `${mirror.secureUrl}/hook` });
    const ran = await trueup.text('run', 'all', '--yes', '--', 'env');
    await expect.poll(async () => (await operator.api.call('GET /webhooks')).webhooks[0].deliveredAt).toBeDefined();

    const status = async () => (await runProgram([thisBuild.agent, 'status', '--root', root])).stdout;
    const shown = await status();
    expect(shown).toContain(`Connected to ${url} through ${proxy.address}.\nProxy: ${proxy.address}, from the`);
    expect(ran).toContain(`https_proxy=http://${proxyLogin.user}:***@127.0.0.1`);
    const all = [ran, shown, await operator.operations(), await operator.events(), agent.output, server.output];
    expect(JSON.stringify(all)).not.toContain(proxyLogin.password);

    // A host that can do without the proxy is not cut off by it, and says so.
    agent.child.kill();
    await Promise.all([agent.ended, proxy.stop()]);
    const inside = { ...env, ...withNames(['127.0.0.1 server.test']) };
    const again = startProgram(run, { env: inside });
    onTestFinished(async () => void (again.child.kill('SIGKILL') && (await again.ended)));
    await expect
      .poll(async () => (await operator.show('web-1')).problems)
      .toEqual([{ code: 'proxy-bypassed', message: expect.stringContaining('nothing listens there') }]);
    const { code, stderr } = await trueupIn({ env: { ...inside, ...login } }).run('hosts', 'list');
    expect([code, stderr]).toEqual([0, expect.stringContaining(`${url} was reached without the proxy`)]);
  });
});
