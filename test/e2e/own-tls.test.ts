import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import path from 'node:path';
import { connect } from 'node:tls';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { freePort } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { file, folder, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { startProgram, writeFiles } from '../support/trueup-command.ts';

const company = await createAuthority(Date.now());
const issue = () => createServerCertificate(company, ['127.0.0.1'], Date.now());

async function certificateShownAt(url: string) {
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), ca: company.certificate });
  await once(socket, 'secureConnect');
  const { fingerprint256 } = socket.getPeerCertificate();
  socket.destroy();
  return fingerprint256;
}

test("agents join a server that has the operator's certificate, and SIGHUP takes a new one but no broken one", async () => {
  const [files, first, second] = [temporaryFolder(), await issue(), await issue()];
  writeFiles(files, { cert: first.certificate, key: first.privateKey, ca: company.certificate });
  const serverFlags = ['cert', 'key', 'ca'].flatMap((name) => [`--tls-${name}`, path.join(files, name)]);
  const { server, ...fleet } = await startFleet({ hosts: ['web-1'], serverFlags });
  const { epoch } = await fleet.show('web-1');

  writeFiles(files, { cert: second.certificate });
  server.signal('SIGHUP');
  await expect.poll(server.log).toContain('--tls-key is not the key of --tls-cert');
  expect(await certificateShownAt(server.config.url)).toBe(new X509Certificate(first.certificate).fingerprint256);
  writeFiles(files, { key: second.privateKey });
  server.signal('SIGHUP');
  await expect
    .poll(() => certificateShownAt(server.config.url))
    .toBe(new X509Certificate(second.certificate).fingerprint256);

  await fleet.apply(siteOf(file('/a', '1')));
  expect([fleet.host('web-1').read('/a'), (await fleet.show('web-1')).epoch]).toEqual(['1', epoch]);
});

describeWith(['haproxy'], 'behind a proxy that does the TLS', () => {
  test('an agent joins, converges and downloads, and only the proxy is believed about addresses', async () => {
    const [files, { certificate, privateKey }] = [temporaryFolder(), await issue()];
    const [front, back] = [await freePort(), await freePort()];
    const config = `defaults
      mode http
      timeout connect 30s
      timeout client 15m
      timeout server 15m
    listen trueup
      bind 127.0.0.1:${front} ssl crt ${files}/proxy.pem
      option forwardfor
      server one 127.0.0.1:${back} source 127.0.0.2\n`;
    writeFiles(files, { 'proxy.pem': certificate + privateKey, ca: company.certificate, config });
    const server = await startServerInProcess({
      ...{ listen: `127.0.0.1:${back}`, url: `https://127.0.0.1:${front}` },
      ...{ plainHttp: true, tlsCa: `${files}/ca`, trustedProxy: ['127.0.0.2/32'] },
    });
    startProgram(['haproxy', '-db', '-f', `${files}/config`], { env: { PATH: `${process.env.PATH}:/usr/sbin` } });
    await expect.poll(async () => (await exchange(server.config, '/healthz')).status).toBe(200);

    const agent = agentProcess(temporaryFolder(), 'web-1', await server.joinToken());
    agent.start();
    await expect.poll(server.states).toEqual({ 'web-1': 'converged' });
    const large = 'x'.repeat(2_000_000);
    const site = JSON.stringify(siteOf({ type: 'file', name: '/large', source: 'large' }));
    await server.apply(folder({ 'site.json': site, 'files/large': large }));
    expect(agent.read('/large') === large).toBe(true);

    const forged = { 'x-forwarded-for': '192.0.2.1' };
    await server.api.call('POST /hosts/web-1/retry', undefined, forged);
    await (
      await fetch(`http://127.0.0.1:${back}/api/v1/hosts/web-1/retry`, { method: 'POST', headers: forged })
    ).text();
    const { entries } = await server.api.call('GET /audit?action=retry');
    expect(entries.map(({ address }) => address)).toEqual(['127.0.0.1', '127.0.0.1']);
  });
});
