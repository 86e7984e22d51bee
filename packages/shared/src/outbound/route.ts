// outbound/ is the one way out for HTTP: the agent's link and downloads, `trueup`, and webhooks. This file decides how a
// URL is reached, from the proxy variables (proxy-settings.ts) and the trusted authorities (authorities.ts), and gives
// that as options for node:http or ws. send.ts makes a request with them, and failures.ts words what went wrong.
import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { limits } from '../limits.ts';
import { secureContextFor } from './authorities.ts';
import { ProxyError } from './failures.ts';
import { type HttpProxy, proxyFor } from './proxy-settings.ts';

export interface RouteOptions {
  /** PEM text of the only authorities to trust. Without it, the system's are trusted. */
  ca?: string | undefined;
  /** Accepts any certificate, for an answer that is checked in another way. */
  unverified?: boolean | undefined;
  /** Without a `ca`, NODE_TLS_REJECT_UNAUTHORIZED=0 turns verification off, as it does for Node itself. */
  allowsOptOut?: boolean | undefined;
  /** Uses no proxy, whatever the variables say. */
  direct?: boolean | undefined;
  /**
   * With this, a direct connection is tried when the proxy fails, and this is called if that works. It is for Trueup's
   * own server, which a proxy variable that was meant for the internet must not cut off.
   */
  onBypass?: ((failure: ProxyError) => void) | undefined;
  /** Without one, the request has a connection of its own. */
  pool?: ConnectionPool | undefined;
  /** For the connection, a proxy's answer and the TLS handshake. */
  connectMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

interface ProxiedOptions extends http.ClientRequestArgs {
  open?(): Promise<Socket>;
}

export interface Route {
  proxy?: HttpProxy | undefined;
  /** The proxy is to be sent the request itself, with the whole URL. Otherwise it only carries bytes. */
  isForwarded: boolean;
  options: ProxiedOptions & ConnectionOptions;
}

function newAgent(url: URL, proxy: HttpProxy | undefined, options?: http.AgentOptions): http.Agent {
  const agent = new (url.protocol === 'https:' ? https : http).Agent(options);
  if (!proxy) return agent;
  return Object.assign(agent, {
    createConnection({ open }: ProxiedOptions, done: (error: unknown, socket?: Socket) => void): void {
      open?.().then((socket) => done(null, socket), done);
    },
  });
}

/** Keeps connections open between requests. Idle ones don't keep the process alive. */
export class ConnectionPool {
  readonly #agents = new Map<string, http.Agent>();

  constructor(private readonly options: http.AgentOptions = {}) {}

  agentFor(url: URL, proxy: HttpProxy | undefined): http.Agent {
    const key = `${url.protocol} ${proxy?.address}`;
    const options = { keepAlive: true, timeout: limits.idleConnectionMs, ...this.options };
    const agent = this.#agents.get(key) ?? newAgent(url, proxy, options);
    this.#agents.set(key, agent);
    return agent;
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }
}

function chooseProxy(url: URL, { direct, onBypass }: RouteOptions): HttpProxy | undefined {
  try {
    return direct ? undefined : proxyFor(url);
  } catch (failure) {
    if (!onBypass || !(failure instanceof ProxyError)) throw failure;
    onBypass(failure);
    return undefined;
  }
}

function trustOf(url: URL, { ca = '', unverified, allowsOptOut }: RouteOptions): ConnectionOptions {
  if (url.protocol !== 'https:') return {};
  if (unverified) return { rejectUnauthorized: false };
  // Node reads its variable only if `rejectUnauthorized` is left out.
  const strictness = allowsOptOut && ca === '' ? {} : { rejectUnauthorized: true };
  // A pool tells connections apart by `ca`, and doesn't look at the context.
  return { ca: ca || undefined, secureContext: secureContextFor(ca), ...strictness };
}

/** `url` is http or https, also for a WebSocket. Throws a `ProxyError` if a proxy variable can't be used. */
export function routeTo(url: URL, options: RouteOptions = {}): Route {
  const { pool, onBypass, signal, connectMs = limits.connectMs } = options;
  const proxy = chooseProxy(url, options);
  const trust = trustOf(url, options);
  if (!proxy) return { isForwarded: false, options: { ...trust, agent: pool?.agentFor(url, undefined) } };
  // Most proxies allow no tunnel to port 80. But a request that is written for a proxy can't take the direct way.
  const isForwarded = url.protocol === 'http:' && !onBypass;
  const open = async (): Promise<Socket> => {
    const { connectThrough, connectToProxy } = await import('./through-proxy.ts');
    return (isForwarded ? connectToProxy : connectThrough)(proxy, { url, trust, connectMs, signal, onBypass });
  };
  const agent = (isForwarded ? undefined : pool?.agentFor(url, proxy)) ?? newAgent(url, proxy);
  return { proxy, isForwarded, options: { ...trust, agent, open } };
}
