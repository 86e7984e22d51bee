import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type JsonObject } from '@trueup/shared/json';
import { ProxyError } from '@trueup/shared/outbound/failures';
import { displayUrl } from '@trueup/shared/outbound/login';
import { DetailedError } from '../terminal/report-error.ts';

/** The server's refusal. `details` holds what its problem document adds, such as `errors` or `plan`. */
export class ApiError extends DetailedError {
  constructor(
    readonly status: number,
    code: string,
    message: string,
    override readonly details: JsonObject = {},
  ) {
    super(code, message, details);
  }
}

export function problemError(url: string, httpStatus: number, problem: unknown): ApiError {
  if (!isJsonObject(problem) || typeof problem.detail !== 'string') {
    return new ApiError(httpStatus, 'bad-answer', `${url} did not answer like a Trueup server (HTTP ${httpStatus}).`);
  }
  const { type: _type, title: _title, status, code, detail, ...details } = problem;
  const message =
    httpStatus === 401
      ? `${url} refused the token: it is wrong, expired or revoked. Store another with "trueup login".`
      : detail;
  return new ApiError(Number(status ?? httpStatus), String(code), message, details);
}

export function redirectError(url: string, httpStatus: number, target: URL): ApiError {
  const message = `${url} redirects to ${displayUrl(target)}. The token is not sent there: if that is the server, log in with its address.`;
  return new ApiError(httpStatus, 'bad-answer', message);
}

const networkCauses: Record<string, string> = {
  ECONNREFUSED: 'nothing listens there. Is "trueup server" running?',
  ECONNRESET: 'the connection broke before the answer was complete.',
  EPIPE: 'the connection broke before the answer was complete.',
  ENOTFOUND: 'its name is not known.',
  EAI_AGAIN: 'its name could not be looked up.',
  EHOSTUNREACH: 'there is no route to it.',
  ENETUNREACH: 'there is no route to it.',
  ETIMEDOUT: 'it did not answer in time.',
  EPROTO: 'it does not speak TLS.',
};

function certificateCause(code: string): string | undefined {
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return 'its certificate is for another name. Use the address that the server was given with --url.';
  }
  if (code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID') {
    return "its certificate is not valid at this time. Check this machine's clock.";
  }
  if (!/CERT|SIGNATURE/.test(code)) return undefined;
  return `its certificate is not from the authority that you trust. Run "trueup login" with this server's admin.json, or with --ca.`;
}

export function connectionError(url: string, error: unknown): TrueupError {
  if (error instanceof ProxyError) {
    const code = error.code === 'proxy-certificate' ? 'untrusted-server' : 'unreachable';
    return new TrueupError(code, `Can't reach the server at ${url}: ${error.reason}.`, { cause: error });
  }
  if (error instanceof TrueupError) return error;
  const code = codeOf(error) ?? '';
  const untrusted = certificateCause(code);
  if (untrusted) return new TrueupError('untrusted-server', `Can't trust the server at ${url}: ${untrusted}`);
  const cause = networkCauses[code] ?? `${messageOf(error).trim()}.`;
  return new TrueupError('unreachable', `Can't reach the server at ${url}: ${cause}`);
}

/** Whether the same call may work in a moment, as it does once a server has restarted. */
export function isTransient(error: unknown): boolean {
  return codeOf(error) === 'unreachable' || (error instanceof ApiError && [429, 502, 503, 504].includes(error.status));
}
