import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { createSecureContext, type SecureContext } from 'node:tls';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';

export interface Endpoint {
  url: string;
  /** PEM certificates. Empty for the system's own authorities. */
  ca: string;
}

export interface RequestOptions {
  headers?: Record<string, string>;
  /** Sent as JSON, with POST. */
  body?: object;
  unverified?: boolean;
  agent?: http.Agent;
  signal?: AbortSignal;
}

const idleTimeoutMs = 30_000;

// The last TLS context is cached, because making one costs more than a handshake does.
let latest: { ca: string; context: SecureContext } | undefined;

export function tlsOptions(ca: string): { secureContext: SecureContext } {
  if (latest?.ca !== ca) latest = { ca, context: createSecureContext(ca === '' ? {} : { ca }) };
  return { secureContext: latest.context };
}

/** Keeps the path of the server's address, which a proxy may need. */
export function addressOf(url: string, path: string): string {
  return url.replace(/\/+$/, '') + path;
}

export function timedOut(): Error {
  return Object.assign(new Error('timed out'), { code: 'ETIMEDOUT' });
}

export function clientFor(url: string): typeof http | typeof https {
  return new URL(url).protocol === 'http:' ? http : https;
}

export function request({ url, ca }: Endpoint, path: string, options: RequestOptions): Promise<IncomingMessage> {
  const { body, headers, unverified, agent = false, signal } = options;
  return new Promise((resolve, reject) => {
    const sent = clientFor(url).request(addressOf(url, path), {
      ...tlsOptions(ca),
      method: body ? 'POST' : 'GET',
      headers: { ...(body && { 'content-type': 'application/json' }), ...headers },
      rejectUnauthorized: !unverified,
      timeout: idleTimeoutMs,
      agent,
      signal,
    });
    sent.on('timeout', () => sent.destroy(timedOut()));
    sent.on('error', reject);
    sent.on('response', resolve);
    sent.end(body && JSON.stringify(body));
  });
}

/** Undefined if the body is not JSON, or is too long. */
export async function readJson(response: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > limits.enrolReplyBytes) return undefined;
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}

/** Text from the network, made safe for a terminal. */
export function printable(text: string): string {
  return text.slice(0, 1000).replace(/\p{Cc}/gu, ' ');
}

/** An HTTP response with an error status. */
export class HttpRefusal extends TrueupError {
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  /** `problem` is the body: an RFC 9457 document, if a Trueup server sent it. */
  constructor(url: string, response: IncomingMessage, problem?: unknown) {
    const { code, detail } = isJsonObject(problem) ? problem : {};
    super(
      typeof code === 'string' ? printable(code) : 'http-status',
      typeof detail === 'string' ? printable(detail) : `${url} answered with HTTP status ${response.statusCode}.`,
    );
    this.status = response.statusCode ?? 0;
    this.retryAfterMs = Number(response.headers['retry-after']) * 1000 || undefined;
  }
}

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
