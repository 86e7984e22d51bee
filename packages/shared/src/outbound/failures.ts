// Why a request failed, in plain words. Callers put a sentence of their own around these.
import { codeOf, messageOf, TrueupError } from '../errors.ts';

export type ProxyFault =
  /** The variable's value can't be used. */
  | 'invalid-proxy'
  /** It can't be reached or trusted, or it stays silent. */
  | 'proxy-unreachable'
  /** It wants a login, or another one. */
  | 'proxy-login'
  /** Its rules forbid the destination. */
  | 'proxy-refused'
  /** It could not reach the destination. */
  | 'proxy-gateway'
  /** What answered through it has a certificate from an unknown authority. */
  | 'proxy-certificate';

/** The request never reached its server, because of the proxy. The message never holds the proxy's login. */
export class ProxyError extends TrueupError {
  constructor(
    override readonly code: ProxyFault,
    /** The message as a clause, to follow "Can't reach X: ". */
    readonly reason: string,
    options?: ErrorOptions,
  ) {
    super(code, `${reason.replace(/^t(?=he |hrough )/, 'T')}.`, options);
  }
}

export function timedOut(message = 'timed out'): Error {
  return Object.assign(new Error(message), { code: 'ETIMEDOUT' });
}

/** Whether a certificate was refused because no trusted authority signed it. */
export function isUntrusted(error: unknown): boolean {
  return /^(UNABLE_TO_(VERIFY|GET_ISSUER)|SELF_SIGNED|DEPTH_ZERO|CERT_SIGNATURE)/.test(codeOf(error) ?? '');
}

const causes: Record<string, string> = {
  ECONNREFUSED: 'nothing listens there',
  ECONNRESET: 'the connection was cut',
  EPIPE: 'the connection was cut',
  EHOSTUNREACH: 'there is no route to it',
  ENETUNREACH: 'there is no route to it',
  ENOTFOUND: 'its name does not resolve',
  EAI_AGAIN: 'its name does not resolve',
  ETIMEDOUT: 'it did not answer in time',
  EPROTO: 'it does not speak TLS',
  ERR_SSL_WRONG_VERSION_NUMBER: 'it does not speak TLS',
  ERR_SSL_PACKET_LENGTH_TOO_LONG: 'it does not speak TLS',
  ERR_TLS_CERT_ALTNAME_INVALID: 'its certificate is for another name',
  CERT_HAS_EXPIRED: "its certificate has expired by this machine's clock",
  CERT_NOT_YET_VALID: "its certificate is not valid yet by this machine's clock",
};

/** A clause to follow "Can't reach X: ". */
export function networkCause(error: unknown): string {
  if (error instanceof ProxyError) return error.reason;
  if (isUntrusted(error)) return 'its certificate is not from an authority that this machine trusts';
  // A connection to a name with several addresses fails once for each.
  const first: unknown = error instanceof AggregateError ? error.errors[0] : error;
  return causes[codeOf(first) ?? ''] ?? messageOf(first).trim();
}
