import { X509Certificate } from 'node:crypto';
import { sha256 } from '../digest.ts';

/** The certificates in a PEM text. One that can't be parsed is left out. */
export function certificatesIn(pem: string): X509Certificate[] {
  return pem
    .split('-----BEGIN CERTIFICATE-----')
    .slice(1)
    .flatMap((rest) => {
      try {
        return [new X509Certificate(`-----BEGIN CERTIFICATE-----${rest}`)];
      } catch {
        return [];
      }
    });
}

/** It parses no certificate, so it is cheap enough for every connection and every reply. */
export function fingerprintsIn(pem: string): string[] {
  const bodies = pem.matchAll(/-----BEGIN CERTIFICATE-----([^-]*)-----END/g);
  return [...bodies].map(([, body = '']) => sha256(Buffer.from(body, 'base64')));
}

/** `fingerprint` is as in a join token. */
export function certificateWithFingerprint(pem: string, fingerprint: string): X509Certificate | undefined {
  return certificatesIn(pem).find((certificate) => sha256(certificate.raw) === fingerprint);
}
