// Until the end, the guest can resolve no name, so it reaches the server and the mirror only through a proxy.
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { startWebServer } from '@trueup/agent/host/web-server.fixture';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { sha256 } from '@trueup/shared/digest';
import { bootstrapLine } from '@trueup/shared/protocol/bootstrap-line';
import { expect, onTestFinished, test } from 'vitest';
import { buildTarball } from '../../packaging/agent-packages.ts';
import { freePort, guestNeeds, guestNode, hostAddress, startGuest } from '../support/guest.ts';
import { operatorOf } from '../support/operator.ts';
import { describeWith } from '../support/requirements.ts';
import { siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { proxyLogin, proxyNeeds, startTinyproxy } from '../support/tinyproxy.ts';
import { startProgram, thisBuild, writeFiles } from '../support/trueup-command.ts';
import { buildDebSuite, buildRpmRepository, repositoryTools } from './package-repositories.ts';

const slowly = { timeout: 3_000_000, interval: 1000 };
const names = ['server.test', 'mirror.test'];

describeWith([...guestNeeds, ...proxyNeeds, ...repositoryTools], 'a service behind a proxy', () => {
  test('it is bootstrapped, keeps its proxy a secret, hands it on, and takes another', slowly, async () => {
    const [folder, port] = [temporaryFolder(), await freePort()];
    const [first, second] = [await startTinyproxy(names), await startTinyproxy(names)];
    const inGuest = (url: string) => url.replace('127.0.0.1', hostAddress);
    const guest = await startGuest({ forward: [first.port, second.port, port] });
    onTestFinished(() => guest.stop());

    const url = `https://server.test:${port}`;
    const flags = ['--data-dir', `${folder}/data`, '--listen', `127.0.0.1:${port}`, '--url', url];
    await startProgram([thisBuild.trueup, 'server', ...flags]).shows('"url"');
    const config = JSON.parse(readFileSync(`${folder}/data/admin.json`, 'utf8'));
    const operator = operatorOf({ ...config, url: `https://127.0.0.1:${port}` });
    writeFiles(folder, { node: `#!/bin/sh\nexec ${guestNode} "$@"\n`, 'srv/tool': 'from the mirror' });
    mkdirSync(`${folder}/data/releases`);
    const release = { bundle: `${thisBuild.folder}/dist/trueup-agent.cjs`, node: `${folder}/node`, version: '0.1.0' };
    await buildTarball({ ...release, outDir: `${folder}/data/releases`, level: 1 });

    const variables = `http_proxy=${inGuest(first.url)} https_proxy=${inGuest(first.url)} no_proxy=.corp`;
    const joined = await guest.run(`${variables} ${bootstrapLine(await operator.joinToken())} --name web-1`);
    expect(joined).toContain(`Proxy: ${inGuest(first.address)}, kept by "trueup-agent install". Not for .corp.`);

    buildDebSuite(`${folder}/srv/apt`, `${folder}/debs`, [{ name: 'probe' }]);
    buildRpmRepository(`${folder}/srv/rpm`, `${folder}/rpms`, [{ name: 'probe' }]);
    const answer = (request, response) => {
      const file = `${folder}/srv${request.url}`;
      response.writeHead(existsSync(file) ? 200 : 404).end(existsSync(file) ? readFileSync(file) : '');
    };
    const company = await createAuthority(Date.now() - 3_600_000);
    const { certificate, privateKey } = await createServerCertificate(company, names, Date.now() - 3_600_000);
    const secure = https.createServer({ cert: certificate, key: privateKey }, answer).listen(0, '127.0.0.1');
    await once(secure, 'listening');
    onTestFinished(() => secure.close().closeAllConnections());
    const mirror = `http://mirror.test:${(await startWebServer(answer)).port}`;
    const tool = `https://mirror.test:${(secure.address() as AddressInfo).port}/tool`;
    const [bundle, sources] = ['/etc/ssl/certs/ca-certificates.crt', '/etc/apt/sources.list'];
    const dnf = `dnf -q --releasever 9 --repofrompath mirror,${mirror}/rpm --repo mirror repoquery probe >/tmp/dnf`;
    await operator.apply(
      siteOf(
        { type: 'file', name: bundle, content: company.certificate },
        { type: 'file', name: '/tmp/tool', url: tool, sha256: sha256('from the mirror'), after: `file:${bundle}` },
        { type: 'file', name: sources, content: `deb [trusted=yes] ${mirror}/apt ./\n` },
        { type: 'package', name: 'probe', after: `file:${sources}` },
        { type: 'exec', name: 'dnf', command: dnf },
      ),
      '',
    );
    // An apply doesn't wait for a host that is offline, as a starved guest is now and then.
    await expect.poll(async () => (await operator.operations()).length, slowly).toBeGreaterThan(0);
    await expect.poll(async () => (await operator.states())['web-1'], slowly).toMatch(/^(converged|failed)$/);
    expect(await operator.states(), JSON.stringify(await operator.operations())).toEqual({ 'web-1': 'converged' });
    expect(await guest.run('cat /tmp/tool; dpkg-query -W probe; cat /tmp/dnf')).toMatch(
      /^from the mirrorprobe\t1\.0\nprobe-/,
    );

    const shown = await guest.run(`systemctl show trueup-agent; systemctl cat trueup-agent; journalctl -o cat
      cat /proc/$(systemctl show --value -p MainPID trueup-agent)/environ; trueup-agent status --json`);
    expect(shown).not.toContain(proxyLogin.password);
    expect(await guest.run('stat -c "%a %U" /var/lib/trueup/proxy.json')).toBe('600 root');

    const again = await guest.run('https_proxy=http://127.0.0.1:1 trueup-agent install --json');
    expect(JSON.parse(again)).toMatchObject({ changed: false, proxy: { https: inGuest(first.address) } });
    const wrong = await guest.attempt(`trueup-agent install --proxy ${inGuest(second.address)}`);
    expect(wrong.stderr).toMatch(/^The proxy setting was not changed.*wants a login/);

    await first.stop();
    await guest.run(`trueup-agent install --proxy ${inGuest(second.url)} --no-proxy '.lab, 10.1.0.0/16'`);
    expect(await guest.run('trueup-agent status')).toContain(
      `through ${inGuest(second.address)}.\nProxy: ${inGuest(second.address)}, kept by "trueup-agent install". Not for .lab,10.1.0.0/16.`,
    );

    await guest.run(`echo '${hostAddress} server.test' >>/etc/hosts`);
    expect(await guest.run('trueup-agent install --proxy none')).not.toContain('Proxy');
    expect(await guest.run('cat /var/lib/trueup/proxy.json')).toBe('{}');
  });
});
