import { X509Certificate } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { createAuthority, createServerCertificate } from './certificates.ts';
import { readOutsideTls } from './outside-tls.ts';
import { ServerTls } from './server-tls.ts';

const dayMs = 86_400_000;
const [authority, other] = [await createAuthority(Date.now()), await createAuthority(Date.now())];
const own = await createServerCertificate(authority, ['a'], Date.now());
const folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
afterAll(() => rmSync(folder, { recursive: true }));

function stored(name: string, text: string) {
  writeFileSync(path.join(folder, name), text);
  return path.join(folder, name);
}

const ownFiles = { tlsCert: stored('cert', own.certificate), tlsKey: stored('key', own.privateKey) };

test('a server that runs for a year renews its certificate, and never shows one that is about to expire', async () => {
  let now = Date.now();
  const shown: string[] = [];
  const tls = new ServerTls({}, { now: () => now }, ['a']);
  const issuer = { authority: { current: authority }, trust: () => ({ ca: '' }) };
  await tls.serve({ setSecureContext: ({ cert }) => shown.push(cert) }, issuer);

  for (let day = 1; day <= 365; day++) {
    now += dayMs;
    await tls.update();
    expect(Date.parse(new X509Certificate(shown.at(-1)).validTo) - now).toBeGreaterThan(59 * dayMs);
  }
  expect(shown).toHaveLength(13);
});

test.each([
  [{ tlsCert: ownFiles.tlsCert }, /together/],
  [{ ...ownFiles, plainHttp: true }, /not both/],
  [{ ...ownFiles, tlsKey: path.join(folder, 'none') }, /--tls-key .* can't be read/],
  [{ ...ownFiles, tlsCert: ownFiles.tlsKey }, /holds no PEM certificate/],
  [{ ...ownFiles, tlsKey: stored('other-key', other.privateKey) }, /not the key/],
  [{ ...ownFiles, tlsCa: stored('other', other.certificate) }, /No root .* vouches/],
  [{ tlsCa: ownFiles.tlsCert }, /holds no root/],
])('TLS files that agents could not connect with are refused (%#)', (flags, message) => {
  expect(() => readOutsideTls(flags, Date.now())).toThrow(message);
});

test('an expired certificate is refused, and a key in the file of authorities is not handed out', () => {
  expect(() => readOutsideTls(ownFiles, Date.now() + 1000 * dayMs)).toThrow(/valid only/);
  const tlsCa = stored('both', authority.certificate + authority.privateKey);
  expect(readOutsideTls({ ...ownFiles, tlsCa }, Date.now()).ca).toBe(authority.certificate);
  expect(readOutsideTls(ownFiles, Date.now())).toMatchObject({ ca: '', anchor: '' });
});
