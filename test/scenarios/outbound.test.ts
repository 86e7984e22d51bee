// The outbound layer against real servers and a real proxy. test/e2e/proxy.long.test.ts has the programs that use it.
import dns from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net, { type AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import tls from 'node:tls';
import { download, getDirectly } from '@trueup/agent/host/http';
import { startWebServer } from '@trueup/agent/host/web-server.fixture';
import { authorityOf, enrolOnce } from '@trueup/agent/identity/enrol';
import { identityFile } from '@trueup/agent/identity/identity-file';
import { request } from '@trueup/agent/transport/http-request';
import { Client } from '@trueup/cli/api/client';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { postMessage } from '@trueup/server/webhooks/message';
import { systemClock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { trustedAuthorities } from '@trueup/shared/outbound/authorities';
import { getFollowing } from '@trueup/shared/outbound/redirects';
import { ConnectionPool } from '@trueup/shared/outbound/route';
import { send } from '@trueup/shared/outbound/send';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import { encodeJoinToken, newSecret } from '@trueup/shared/protocol/join-token';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { freePort } from '../support/guest.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { proxyLogin, proxyNeeds, startTinyproxy } from '../support/tinyproxy.ts';
import { writeFiles } from '../support/trueup-command.ts';

const [company, fleet] = [await createAuthority(Date.now()), await createAuthority(Date.now())];
const names = ['outside.test', 'inside.test'];

/** This process can resolve inside.test, and no other name. */
beforeEach(() => {
  vi.spyOn(dns, 'lookup').mockImplementation((name, options, done = options) => {
    if (name !== 'inside.test' && name !== '127.0.0.1') {
      return process.nextTick(done, Object.assign(new Error('not found'), { code: 'ENOTFOUND' }));
    }
    process.nextTick(done, null, ...(options.all ? [[{ address: '127.0.0.1', family: 4 }]] : ['127.0.0.1', 4]));
  });
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function listening(server: net.Server) {
  const sockets: net.Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (server.address() as AddressInfo).port, sockets };
}

async function keysFrom(authority: typeof company, subjects = [...names, '127.0.0.1']) {
  const { certificate, privateKey } = await createServerCertificate(authority, subjects, Date.now());
  return { cert: certificate, key: privateKey };
}

const secureServer = async (authority: typeof company, subjects?: string[]) =>
  listening(
    https.createServer(await keysFrom(authority, subjects), ({ headers }, response) =>
      response.end(headers['proxy-authorization'] ?? 'hello'),
    ),
  );

const get = async (url: string, options = {}) => text(await send(new URL(url), { silenceMs: 60_000, ...options }));

function trustCompany() {
  const folder = temporaryFolder();
  writeFiles(folder, { 'ca.pem': company.certificate });
  vi.stubEnv('SSL_CERT_FILE', `${folder}/ca.pem`);
}

describe('authorities', () => {
  test.each([
    ['SSL_CERT_FILE', '/ca.pem'],
    ['NODE_EXTRA_CA_CERTS', '/ca.pem'],
    ['SSL_CERT_DIR', ':/nonexistent'],
  ])('a CA in %s counts from when it is there until it goes, and never beside a pinned one', async (name, suffix) => {
    const [folder, url] = [temporaryFolder(), `https://127.0.0.1:${(await secureServer(company)).port}`];
    vi.stubEnv(name, folder + suffix);
    const untrusted = { code: expect.stringMatching(/^UNABLE_TO_VERIFY|SIGNATURE/) };
    await expect(get(url)).rejects.toMatchObject(untrusted);
    expect(trustedAuthorities().find(({ origin }) => origin === name)?.problem).toBeDefined();

    const damaged = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
    writeFiles(folder, { 'ca.pem': `\ufeff${damaged}# Ours\n${company.certificate}`.replaceAll('\n', '\r\n') });
    const pool = new ConnectionPool();
    expect(await get(url, { pool })).toBe('hello');
    await expect(get(url, { pool, ca: fleet.certificate })).rejects.toMatchObject(untrusted);
    expect(trustedAuthorities().at(-1)).toEqual({ origin: 'Node.js', certificates: tls.rootCertificates });

    writeFiles(folder, { 'ca.pem': '' });
    await expect(get(url)).rejects.toMatchObject(untrusted);
  });
});

test("Node's variable turns verification off, but not for a pinned CA or the agent's own server", async () => {
  const url = `https://127.0.0.1:${(await secureServer(company)).port}`;
  const { signal } = new AbortController();
  const whoami = (ca?: string) => new Client({ url, token: 'secret', ca }).download('GET /whoami', {});
  const lenient = [
    () => text(whoami()),
    () => text(download({ url, sha256: sha256('hello') }, signal)),
    () => getDirectly(new URL(url), signal, 250).then(text),
    () => postMessage({ url, headers: {}, body: '' }, signal),
  ];
  for (const ask of lenient) await expect(ask()).rejects.toThrow(/certificate/);
  vi.stubEnv('NODE_TLS_REJECT_UNAUTHORIZED', '0');
  expect(await Promise.all(lenient.map((ask) => ask()))).toEqual(['hello', 'hello', 'hello', 200]);
  await expect(text(whoami(fleet.certificate))).rejects.toThrow(/certificate/);
  await expect(request({ url, ca: '' }, '/', {})).rejects.toThrow(/certificate/);
});

test('a login in a URL follows redirects on its own origin, and reaches no other', async () => {
  const seen: string[] = [];
  const answer = ({ url, headers }, response) => {
    seen.push(`${url} ${Buffer.from(headers.authorization?.slice(6) ?? '', 'base64')}`);
    const location = { '/1': `${own.url}/2`, '/2': '/3', '/3': `${other.url}/4`, '/4': `${own.url}/5` }[url];
    response.writeHead(location ? 302 : 200, location && { location }).end();
  };
  const [own, other] = [await startWebServer(answer), await startWebServer(answer)];
  await getFollowing(new URL(`${own.url.replace('//', '//me:5%@')}/1`), { silenceMs: 60_000 });
  expect(seen).toEqual(['/1 me:5%', '/2 me:5%', '/3 me:5%', '/4 ', '/5 me:5%']);
});

test('neither a join token nor a login follows a redirect, and the error names its target', async () => {
  const other = await startWebServer((_request, response) => response.end('{}'));
  const { url } = await startWebServer((_request, response) =>
    response.writeHead(307, { location: `${other.url}/sign-in?state=1` }).end(),
  );
  const token = encodeJoinToken({ url, fingerprint: '', secret: newSecret([]) });
  const enrolment = { token, name: 'web-1', store: identityFile(temporaryFolder()), clock: systemClock };
  await expect(enrolOnce(enrolment)).rejects.toThrow(`${url} redirects to ${other.url}/sign-in, which`);
  await expect(new Client({ url, token: 'secret' }).call('GET /whoami')).rejects.toThrow(
    `to ${other.url}/sign-in. The`,
  );
  expect(other.requests).toEqual([]);
});

describe('a proxy that is no use', () => {
  const url = 'https://outside.test';

  test.each([
    ['stays silent', () => {}, 'it did not answer in time'],
    ['is something else', (socket) => socket.end('SSH-2.0\r\n'), 'it did not answer like an HTTP proxy'],
  ])('one that %s is named, and its connection is closed', async (_name, answer, cause) => {
    const { port, sockets } = await listening(net.createServer((socket) => answer(socket.resume())));
    vi.stubEnv('HTTPS_PROXY', `me:hush@127.0.0.1:${port}`);
    await expect(get(url, { connectMs: /time/.test(cause) ? 300 : undefined })).rejects.toMatchObject({
      code: 'proxy-unreachable',
      message: `The proxy http://127.0.0.1:${port} (from HTTPS_PROXY) can't be used: ${cause}.`,
    });
    await expect.poll(() => sockets.every(({ closed }) => closed)).toBe(true);
  });

  test("a caller's deadline or signal ends the wait for one", async () => {
    const { port, sockets } = await listening(net.createServer((socket) => socket.resume()));
    vi.stubEnv('https_proxy', `127.0.0.1:${port}`);
    const stop = new AbortController();
    const stopped = expect(get(url, { connectMs: 2 ** 30, signal: stop.signal })).rejects.toThrow();
    await expect.poll(() => sockets.length).toBe(1);
    stop.abort();
    await stopped;
    await expect(get(url, { connectMs: 2 ** 30, deadlineMs: 200 })).rejects.toThrow(/proxy .* did not answer in time/);
    await expect.poll(() => sockets.every(({ closed }) => closed)).toBe(true);
  });

  test.each([
    ['is away', async () => `127.0.0.1:${await freePort()}`, /nothing listens there/],
    ['is SOCKS', async () => 'socks5://127.0.0.1:1', /SOCKS/],
  ])('one that %s is passed by only where that is asked for, and told of', async (_name, proxy, message) => {
    const inside = `https://inside.test:${(await secureServer(fleet)).port}`;
    vi.stubEnv('https_proxy', await proxy());
    const [ca, onBypass] = [fleet.certificate, vi.fn()];
    await expect(get(inside, { ca })).rejects.toThrow(message);
    expect(await get(inside, { ca, onBypass })).toBe('hello');
    expect(onBypass.mock.calls[0][0].message).toMatch(message);
    await expect(get(inside, { ca: company.certificate, onBypass })).rejects.toThrow();
  });

  test("one that answers in the server's place is passed by, also while a host joins", async () => {
    const blockPage = https.createServer(await keysFrom(company, ['proxy.test']), (_request, response) =>
      response.writeHead(503).end('Blocked'),
    );
    const inspector = http.createServer().on('connect', (_request, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      blockPage.emit('connection', socket);
    });
    vi.stubEnv('https_proxy', `127.0.0.1:${(await listening(inspector)).port}`);
    const trust = JSON.stringify({ ca: company.certificate });
    const server = https.createServer(await keysFrom(company), (_request, response) => response.end(trust));
    const url = `https://inside.test:${(await listening(server)).port}`;

    const [authority] = certificatesIn(company.certificate);
    const fingerprint = authority.fingerprint256.replaceAll(':', '').toLowerCase();
    expect(await authorityOf({ url, fingerprint, secret: '' })).toBe(authority.toString());

    trustCompany();
    const onBypass = vi.fn();
    expect(await get(url, { onBypass })).toBe(trust);
    expect(onBypass.mock.calls[0][0].message).toMatch(/^Through the proxy .* for another name/);
  });
});

describeWith(proxyNeeds, 'through tinyproxy', () => {
  test('TLS goes through a tunnel that is used again, plain HTTP is passed on, and loopback goes round', async () => {
    const [proxy, secure] = [await startTinyproxy(names), await secureServer(fleet)];
    const plain = await startWebServer(({ headers }, response) => response.end(headers.authorization));
    vi.stubEnv('all_proxy', proxy.url.replace('-', '%2D'));
    const options = { ca: fleet.certificate, pool: new ConnectionPool() };
    for (const host of ['127.0.0.1', 'outside.test', 'outside.test']) {
      expect(await get(`https://${host}:${secure.port}`, options)).toBe('hello');
    }
    expect(await get(`http://a:b@outside.test:${plain.port}/file?c`)).toBe(`Basic ${btoa('a:b')}`);
    const expected = [`CONNECT outside.test:${secure.port}`, `GET http://outside.test:${plain.port}/file?c`];
    await expect.poll(proxy.requests).toEqual(expected);
  });

  test("each of its refusals is told from the server's faults", async () => {
    const [proxy, { port }] = [await startTinyproxy(names), await secureServer(fleet, ['127.0.0.1'])];
    const wrongLogin = proxy.url.replace(proxyLogin.password, 'hush');
    for (const [setting, url, code, message] of [
      [proxy.address, `https://outside.test:${port}`, 'proxy-login', 'wants a login'],
      [proxy.address, `http://outside.test:${port}`, 'proxy-login', 'wants a login'],
      [wrongLogin, `https://outside.test:${port}`, 'proxy-login', 'refused the login'],
      [proxy.url, 'https://forbidden.test', 'proxy-refused', 'forbids forbidden.test:443'],
      [proxy.url, `https://outside.test:${await freePort()}`, 'proxy-gateway', 'could not connect to outside.test'],
      // The certificate is for the proxy's address, which must not count.
      [proxy.url, `https://outside.test:${port}`, 'ERR_TLS_CERT_ALTNAME_INVALID', 'outside.test'],
    ]) {
      vi.stubEnv('all_proxy', setting);
      const error = await get(url, { ca: fleet.certificate, onBypass: url.startsWith('https') && (() => {}) }).catch(
        (e) => e,
      );
      expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
      expect(error.message).not.toContain('hush');
    }
  });

  test("an https:// proxy needs the system's trust, and the server behind it the pinned CA alone", async () => {
    const proxy = await startTinyproxy(names);
    const behindTls = async (authority: typeof company) => {
      const front = tls.createServer(await keysFrom(authority), (client) => {
        const back = net.connect(proxy.port, '127.0.0.1');
        client
          .on('error', () => {})
          .pipe(back.on('error', () => {}))
          .pipe(client);
      });
      return proxy.url.replace('http:', 'https:').replace(/\d+$/, String((await listening(front)).port));
    };
    const [real, inspected] = [await secureServer(fleet), await secureServer(company)];
    const pinned = { ca: fleet.certificate };
    trustCompany();

    vi.stubEnv('https_proxy', await behindTls(fleet));
    for (const options of [pinned, { unverified: true }]) {
      await expect(get(`https://outside.test:${real.port}`, options)).rejects.toThrow(/can't be used: its certificate/);
    }
    vi.stubEnv('https_proxy', await behindTls(company));
    expect(await get(`https://outside.test:${real.port}`, pinned)).toBe('hello');
    expect(await get(`https://outside.test:${inspected.port}`)).toBe('hello');
    await expect(get(`https://outside.test:${inspected.port}`, pinned)).rejects.toMatchObject({
      code: 'proxy-certificate',
      message: expect.stringContaining("not from the server's own authority"),
    });
  });
});
