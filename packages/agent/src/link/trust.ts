import { X509Certificate } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { Trust } from '@trueup/shared/protocol/messages';
import { checkServerUrl } from './identity.ts';

function certificatesIn(pem: string): X509Certificate[] {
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

/** That one certificate alone, written anew: nothing else in an unverified answer may come to be trusted. */
export function certificateWithFingerprint(pem: string, fingerprint: string): string | undefined {
  return certificatesIn(pem)
    .find((certificate) => sha256(certificate.raw) === fingerprint)
    ?.toString();
}

/** Storing a trust that can't be used would cut the host off for good. */
export function checkTrust({ urls, ca }: Trust): void {
  urls.forEach(checkServerUrl);
  if (ca !== '' && certificatesIn(ca).length === 0) {
    throw new TrueupError('invalid-trust', "The server's list of authorities holds no certificate.");
  }
}
