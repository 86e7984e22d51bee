import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { identityPath } from '@trueup/agent/identity/identity-file';
import { copyJournal } from '@trueup/agent/installer/journal-copy';
import { encodeLine } from '@trueup/agent/journal/journal-format';
import { journalFolder } from '@trueup/agent/journal/state-folder';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import { decodeJoinToken, encodeJoinToken } from '@trueup/shared/protocol/join-token';
import { expect, onTestFinished, test } from 'vitest';
import { agentProcess, startFleet } from '../support/fleet.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, trueupPath } from '../support/trueup-command.ts';

const motd = `policies:
  base:
    target: all
    resources:
      - { type: file, name: /etc/motd, content: "rack {{ facts.custom.rack | default('none') }}" }
`;

async function refusalOf(...args: string[]) {
  const { code, stdout, stderr } = await runProgram([`${trueupPath}-agent`, ...args]);
  expect([code, stdout, stderr.split('\n').length], stderr).toEqual([1, '', 2]);
  return stderr;
}

test('a hold that is set on the host shows on the server, outlives the agent, and ends with resume', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  const status = async () => JSON.parse((await host.command('status', '--json')).stdout);
  await fleet.apply(motd);
  host.setFacts({ rack: 'b2' });
  await expect.poll(() => host.read('/etc/motd')).toBe('rack b2');

  const misspelt = await host.command('pause', '--for', '1h', '--resource', 'file:/etc/mtod');
  expect([misspelt.code, misspelt.stderr]).toEqual([1, expect.stringContaining('has no resource "file:/etc/mtod"')]);
  const paused = await host.command('pause', '--for', '1h', '--reason', 'incident \x1b[2J\u202e');
  expect(paused.stdout).toMatch(/^The host is paused for .*: incident \\x1b\[2J\\u202e\n$/);
  host.write('/etc/motd', 'by hand');
  await expect.poll(fleet.states).toEqual({ 'web-1': 'paused' });
  await expect.poll(status).toMatchObject({ connected: true, policies: [{ resources: [{ status: 'drifted' }] }] });

  expect((await host.stop())?.code).toBe(0);
  expect(await status()).toMatchObject({ running: false, holds: [{ reason: 'incident \x1b[2J\u202e' }] });
  await host.command('resume');
  expect(host.read('/etc/motd')).toBe('by hand');
  expect((await host.command('check')).stdout).toContain('update file:/etc/motd: succeeded');
  expect(host.read('/etc/motd')).toBe('rack b2');

  host.start();
  await expect.poll(() => fleet.operations()).toContainEqual(expect.objectContaining({ cause: 'drift' }));
  await fleet.trueup.text('hosts', 'pause', 'web-1', '--for', '1h', '--reason', 'audit');
  await expect.poll(async () => (await host.command('resume')).stdout).toContain('on the server: audit');
});

test('joining with a bad token or from a bad place gets one sentence, and a later try still works', async () => {
  const fleet = await startFleet();
  const token = await fleet.joinToken({ uses: 1 });
  const altered = (change: object) => encodeJoinToken({ ...decodeJoinToken(token), ...change });
  // Too deep for the path of a socket.
  const host = agentProcess(`${fleet.folder}/${'deep'.repeat(40)}`, 'web-1', token);
  const joining = (...args: string[]) =>
    refusalOf('run', '--root', host.root, '--state-dir', host.stateDir, '--name', 'web-1', ...args);

  expect(await joining()).toMatch(/has not joined a server/);
  expect(await joining('--join', 'nonsense')).toMatch(/not a join token/);
  expect(await joining('--join', altered({ secret: 'wrong' }))).toMatch(/token/);
  expect(await joining('--join', altered({ fingerprint: 'ab'.repeat(32) }))).toMatch(/not the one that made/);
  expect(await joining('--join', token, '--state-dir', '/proc/trueup')).toMatch(/Can't write to the state folder/);

  host.start();
  await fleet.untilConnected(['web-1']);
  expect(statSync(identityPath(host.stateDir)).mode & 0o777).toBe(0o600);
  expect((await host.command('status')).stdout).toContain(`Connected to ${fleet.config.url}`);
  expect(await joining('--join', 'ignored once enrolled')).toMatch(/Another Trueup process/);

  // As if the reply to the enrolment had been lost: the token is used up, but the same key may ask again.
  await host.kill();
  const { name, key, digestKey } = JSON.parse(readFileSync(identityPath(host.stateDir), 'utf8'));
  writeFileSync(identityPath(host.stateDir), JSON.stringify({ name, key, digestKey }));
  await host.start().shows('Connected to the server.');

  await fleet.server.stop();
  const elsewhere = ['--root', `${fleet.folder}/other`, '--join', token];
  expect(await refusalOf('run', ...elsewhere)).toMatch(/Can't reach the server at .*: nothing listens there/);
});

/** A server of the test's own, whose certificate is from `signer`, and which offers `offered` as its authorities. */
async function joinThrough(signer, offered: string, now: number) {
  const { certificate, privateKey } = await createServerCertificate(signer, ['127.0.0.1'], now);
  const requests: unknown[] = [];
  const server = createServer({ cert: certificate, key: privateKey }, (request, response) => {
    requests.push(request.method);
    response.end(JSON.stringify({ urls: [], ca: offered }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const fingerprint = certificatesIn(offered)[0].fingerprint256.replaceAll(':', '');
  const token = encodeJoinToken({ url, fingerprint, secret: 'secret' });
  return { refusal: await refusalOf('run', '--root', temporaryFolder(), '--name', 'a', '--join', token), requests };
}

test("a server that shows the token's authority beside its own never hears the secret", async () => {
  const [real, other] = [await createAuthority(Date.now()), await createAuthority(Date.now())];
  expect(await joinThrough(other, real.certificate + other.certificate, Date.now())).toEqual({
    refusal: expect.stringContaining('not from an authority that this host trusts'),
    requests: ['GET'],
  });
});

test("a host whose clock is far behind the server's is told so", async () => {
  const later = Date.now() + 30 * 86_400_000;
  const authority = await createAuthority(later);
  expect((await joinThrough(authority, authority.certificate, later)).refusal).toMatch(/not valid yet .* clock/);
});

test('a command where no agent has joined says so, and leaves nothing behind', async () => {
  const root = temporaryFolder();
  expect(await refusalOf('status', '--root', root)).toMatch(/No agent has joined/);
  expect(existsSync(`${root}/var`)).toBe(false);

  mkdirSync(`${root}/state`);
  writeFileSync(identityPath(`${root}/state`), '{"name"');
  expect(await refusalOf('check', '--root', root, '--state-dir', `${root}/state`)).toMatch(/identity.json is damaged/);
});

test('after a fallback, a journal that the rejected release upgraded gives way to the copy from before', async () => {
  const fleet = await startFleet({ hosts: ['web-1'] });
  const host = fleet.host('web-1');
  await fleet.apply(motd);
  await Promise.all([host.stop(), fleet.server.stop()]);
  await copyJournal(host.stateDir);
  writeFileSync(`${journalFolder(host.stateDir)}/journal`, encodeLine({ format: 999 }));
  host.remove('/etc/motd');

  host.start();
  await expect.poll(() => host.read('/etc/motd')).toBe('rack none');
});
