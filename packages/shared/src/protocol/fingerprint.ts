import { X509Certificate } from 'node:crypto';
import { sha256 } from '../digest.ts';

/** Those that can be read. */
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

/** `fingerprint` is as in a join token. */
export function certificateWithFingerprint(pem: string, fingerprint: string): X509Certificate | undefined {
  return certificatesIn(pem).find((certificate) => sha256(certificate.raw) === fingerprint);
}
