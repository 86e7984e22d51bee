import { once } from 'node:events';
import { appendFileSync, chmodSync, existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { systemClock } from '@trueup/shared/clock';
import { examineServer } from '@trueup/shared/doctor/examine-server';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import { encodeJoinToken } from '@trueup/shared/protocol/join-token';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { file, siteOf } from '../support/sites.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, thisBuild, trueupIn, writeFiles } from '../support/trueup-command.ts';

const day = 86_400_000;
const [authority, stranger] = [await createAuthority(Date.now() - 200 * day), await createAuthority(Date.now())];

/** What is not in order, but for the disk and inotify, which depend on the machine that runs the tests. */
const troubleIn = (findings) =>
  findings
    .filter(({ status, check }) => status !== 'ok' && !['disk', 'inotify'].includes(check))
    .map(({ status, check, message, advice = '' }) => `${status} ${check}: ${message} ${advice}`);
const troubleOf = ({ stdout }) => troubleIn(JSON.parse(stdout).findings);
const like = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

/** Answers as a server does to whoever has no token, but takes no WebSocket. */
async function standIn({
  signer = authority,
  name = '127.0.0.1',
  madeAt = Date.now(),
  now = Date.now(),
  status = 200,
  ready = 'ok\n',
}) {
  const { certificate, privateKey } = await createServerCertificate(signer, [name], madeAt);
  const server = createServer({ cert: certificate, key: privateKey }, ({ url }, response) => {
    const body = url === '/readyz' ? ready : JSON.stringify({ ca: signer.certificate });
    response.writeHead(status, { date: new Date(now).toUTCString() }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const inAMonth = Date.now() + 30 * day;

test.each([
  [
    'another authority',
    { signer: stranger },
    [/^failed certificate: It is from CN=.* not the authority that is pinned.* Log in\.$/],
  ],
  [
    'another name',
    { name: 'other.test' },
    [/^failed certificate: It is not for 127.0.0.1, but for other.test. .*--url/],
  ],
  ['a certificate that has expired', { madeAt: Date.now() - 100 * day }, [/^failed certificate: .* Renew/]],
  ['a certificate that soon will', { madeAt: Date.now() - 85 * day }, [/^warning certificate: It expires in 4d/]],
  [
    'a clock that is far behind',
    { madeAt: inAMonth, now: inAMonth },
    [/^failed certificate: It is valid from .* Set the clock/, /^warning clock: .* 29d23h behind/],
  ],
  ['a fault that leaves it ready', { ready: 'ok\nNo log.\n' }, [/^warning ready: The server is ready, .* No log/]],
  ['a balancer with no server behind it', { status: 502 }, [/^failed ready: .*HTTP 502/]],
])('the way to a server with %s', async (_name, server, expected) => {
  const target = { url: await standIn(server), ca: authority.certificate, whenUntrusted: 'Log in.' };
  expect(troubleIn(await examineServer(target, systemClock))).toEqual(like(...expected));
});

test('a host that has not joined learns that WebSockets are not passed, or that the token is for another server', async () => {
  const [url, root] = [await standIn({}), temporaryFolder()];
  const examine = async ({ certificate }, ...flags: string[]) => {
    const fingerprint = certificatesIn(certificate)[0].fingerprint256.replaceAll(':', '');
    const token = encodeJoinToken({ url, fingerprint, secret: 'secret' });
    return troubleOf(
      await runProgram([
        thisBuild.agent,
        'doctor',
        '--join',
        token,
        '--name',
        'web',
        '--root',
        root,
        '--json',
        ...flags,
      ]),
    );
  };
  expect(await examine(authority)).toEqual(like(/^failed websocket: .* pass WebSockets/));
  expect(await examine(stranger)).toEqual(like(/^failed certificate: .* not the one that made this join token/));
  expect(await examine(authority, '--proxy', 'socks5://a:1')).toEqual(like(/^failed proxy: --proxy names a SOCKS/));
  expect(await examine(stranger, '--proxy', '127.0.0.1:1', '--no-proxy', 'a')).toEqual(like(/^failed certificate/));
  expect(existsSync(`${root}/var`)).toBe(false);
});

test('both doctors find nothing wrong with a fleet that works, and then name what breaks', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const [host, { folder, server }] = [fleet.host('web-1'), fleet];
  await fleet.apply(siteOf(file('/motd', 'hello')));

  const healthy = await host.command('doctor', '--json');
  expect([healthy.code, troubleOf(healthy)]).toEqual([0, []]);
  expect(JSON.parse(healthy.stdout).findings.map(({ check }) => check)).toEqual(
    expect.arrayContaining(['agent', 'files', 'certificate', 'clock', 'websocket', 'disk', 'inotify', 'tools']),
  );
  expect(await fleet.trueup.text('doctor')).toMatch(/ok +token +It is accepted, as admin/);
  expect(await fleet.events('type=host.clone')).toEqual([]);

  const { token } = await fleet.trueup.json('token', 'create', 'ci', '--role', 'runner', '--task', 'scale');
  writeFiles(folder, { 'runner.json': JSON.stringify({ ...server.config, token }) });
  chmodSync(`${folder}/runner.json`, 0o600);
  const asRunner = await trueupIn({ env: { TRUEUP_CONFIG: `${folder}/runner.json` } }).run('doctor', '--json');
  expect([asRunner.code, troubleOf(asRunner)]).toEqual([0, []]);

  writeFiles(folder, { 'stale.json': JSON.stringify({ ...server.config, token: 'revoked' }) });
  chmodSync(`${folder}/stale.json`, 0o644);
  const env = { TRUEUP_CONFIG: `${folder}/stale.json`, SSL_CERT_FILE: `${folder}/none.pem` };
  const stale = await trueupIn({ env }).run('doctor', '--json');
  expect([stale.code, troubleOf(stale)]).toEqual([
    1,
    like(
      /^warning trust: .*none.pem \(from SSL_CERT_FILE\)/,
      /^warning login: Every user/,
      /^failed token: .*trueup login/,
    ),
  ]);

  await Promise.all([host.stop(), server.stop()]);
  // Whoever opens a journal with a torn end writes it anew.
  appendFileSync(`${host.stateDir}/journal/journal`, 'torn');
  const state = () =>
    ['identity.json', 'journal/journal'].map((name) => readFileSync(`${host.stateDir}/${name}`, 'utf8'));
  const before = state();
  const stopped = await host.command('doctor');
  expect([stopped.code, stopped.stdout]).toEqual([
    1,
    expect.stringMatching(
      /failed +agent +It is not running.\n +Run "systemctl start.*nothing listens there.*2 checks failed/s,
    ),
  ]);
  expect(state()).toEqual(before);
});
