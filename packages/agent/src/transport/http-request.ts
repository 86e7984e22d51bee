import type { IncomingMessage } from 'node:http';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { isUntrusted, networkCause, ProxyError } from '@trueup/shared/outbound/failures';
import { displayUrl } from '@trueup/shared/outbound/login';
import { redirectOf } from '@trueup/shared/outbound/redirects';
import type { ConnectionPool } from '@trueup/shared/outbound/route';
import { send } from '@trueup/shared/outbound/send';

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
  direct?: boolean;
  agent?: ConnectionPool;
  signal?: AbortSignal;
}

const silenceMs = 30_000;

/** Keeps the path of the server's address, which a proxy may need. */
export function addressOf(url: string, path: string): string {
  return url.replace(/\/+$/, '') + path;
}

export async function request({ url, ca }: Endpoint, path: string, options: RequestOptions): Promise<IncomingMessage> {
  const { body, headers, unverified, direct, agent, signal } = options;
  return send(new URL(addressOf(url, path)), {
    ca,
    unverified,
    direct,
    method: body ? 'POST' : 'GET',
    headers: { ...(body && { 'content-type': 'application/json' }), ...headers },
    body: body && JSON.stringify(body),
    silenceMs,
    pool: agent,
    signal,
    // The link goes the same way, and reports it.
    onBypass: () => {},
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

function describeStatus(url: string, response: IncomingMessage): string {
  const target = redirectOf(url, response);
  if (!target) return `${url} answered with HTTP status ${response.statusCode}.`;
  return `${url} redirects to ${printable(displayUrl(target))}, which an agent doesn't follow. Start the server with its real address as --url.`;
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
      typeof detail === 'string' ? printable(detail) : describeStatus(url, response),
    );
    this.status = response.statusCode ?? 0;
    this.retryAfterMs = Number(response.headers['retry-after']) * 1000 || undefined;
  }
}

/** Why a server could not be reached, in one sentence. */
export function unreachable(url: string, error: unknown, now: number): TrueupError {
  if (error instanceof TrueupError && !(error instanceof ProxyError)) return error;
  const code = codeOf(error) ?? '';
  if (code === 'CERT_NOT_YET_VALID' || code === 'CERT_HAS_EXPIRED') {
    const state = code === 'CERT_HAS_EXPIRED' ? 'has expired' : 'is not valid yet';
    const time = new Date(now).toISOString();
    return new TrueupError(
      'clock',
      `The certificate of ${url} ${state} by this host's clock, which says ${time}: check the clock.`,
    );
  }
  if (isUntrusted(error)) {
    return new TrueupError('untrusted', `The certificate of ${url} is not from an authority that this host trusts.`);
  }
  const advice = code === 'ERR_TLS_CERT_ALTNAME_INVALID' ? ', so start the server with this address as --url' : '';
  return new TrueupError('unreachable', `Can't reach the server at ${url}: ${networkCause(error)}${advice}.`, {
    cause: error,
  });
}
