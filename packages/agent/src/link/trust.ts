import { TrueupError } from '@trueup/shared/errors';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import type { Trust } from '@trueup/shared/protocol/messages';

export function checkServerUrl(url: string): void {
  if (!URL.canParse(url) || !['https:', 'http:'].includes(new URL(url).protocol)) {
    throw new TrueupError('invalid-url', `${JSON.stringify(url.slice(0, 200))} is not an http or https address.`);
  }
}

/** Storing a trust that can't be used would cut the host off for good. */
export function checkTrust({ urls, ca }: Trust): void {
  urls.forEach(checkServerUrl);
  if (ca !== '' && certificatesIn(ca).length === 0) {
    throw new TrueupError('invalid-trust', "The server's list of authorities holds no certificate.");
  }
}
