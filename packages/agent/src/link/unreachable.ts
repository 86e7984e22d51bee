import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';

const causes: Record<string, string> = {
  ECONNREFUSED: 'nothing listens there',
  ECONNRESET: 'the connection was cut',
  EHOSTUNREACH: 'there is no route to it',
  ENETUNREACH: 'there is no route to it',
  ENOTFOUND: 'its name does not resolve',
  EAI_AGAIN: 'its name does not resolve',
  ETIMEDOUT: 'it did not answer in time',
  EPROTO: 'it does not speak TLS',
  ERR_TLS_CERT_ALTNAME_INVALID: 'its certificate is for another name, so start the server with this address as --url',
};

const untrusted = /^(UNABLE_TO_(VERIFY|GET_ISSUER)|SELF_SIGNED|DEPTH_ZERO|CERT_SIGNATURE)/;

/** Why a server could not be reached, in one sentence. */
export function unreachable(url: string, error: unknown, now: number): TrueupError {
  if (error instanceof TrueupError) return error;
  const code = codeOf(error) ?? '';
  if (code === 'CERT_NOT_YET_VALID' || code === 'CERT_HAS_EXPIRED') {
    const state = code === 'CERT_HAS_EXPIRED' ? 'has expired' : 'is not valid yet';
    const time = new Date(now).toISOString();
    return new TrueupError(
      'clock',
      `The certificate of ${url} ${state} by this host's clock, which says ${time}: check the clock.`,
    );
  }
  if (untrusted.test(code)) {
    return new TrueupError('untrusted', `The certificate of ${url} is not from an authority that this host trusts.`);
  }
  return new TrueupError('unreachable', `Can't reach the server at ${url}: ${causes[code] ?? messageOf(error)}.`);
}
