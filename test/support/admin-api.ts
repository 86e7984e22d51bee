import { request } from 'node:https';
import { buffer } from 'node:stream/consumers';

export interface AdminConfig {
  url: string;
  token: string;
  ca: string;
}

export interface Exchange {
  method?: string;
  headers?: Record<string, string>;
  /** Bytes and text go as they are, and anything else as JSON. */
  body?: unknown;
  /** `false` makes a new connection, with a full handshake. */
  agent?: false;
}

/** One HTTPS request. A JSON reply is parsed. */
export function exchange(
  { url, ca }: Omit<AdminConfig, 'token'>,
  path: string,
  { method, headers, body, agent }: Exchange = {},
) {
  const isRaw = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
  const send = new Promise<import('node:http').IncomingMessage>((resolve, reject) => {
    request(
      `${url}${path}`,
      { ca, method, agent, headers: { ...(!isRaw && { 'content-type': 'application/json' }), ...headers } },
      resolve,
    )
      .on('error', reject)
      .end(isRaw ? body : JSON.stringify(body));
  });
  return send.then(async (response) => {
    const bytes = await buffer(response);
    const isJson = /[/+]json/.test(response.headers['content-type'] ?? '');
    return {
      status: response.statusCode,
      headers: response.headers,
      bytes,
      body: isJson ? JSON.parse(bytes.toString()) : bytes.toString(),
    };
  });
}

/** The admin API as `curl` would use it. `call('GET /hosts')` insists on success; `send` doesn't. */
export function adminApi(config: AdminConfig) {
  const send = (line: string, body?: unknown, headers: Record<string, string> = {}) => {
    const [method, path] = line.split(' ');
    return exchange(config, `/api/v1${path}`, {
      method,
      body,
      headers: { authorization: `Bearer ${config.token}`, ...headers },
    });
  };
  const call = async (line: string, body?: unknown, headers?: Record<string, string>) => {
    const reply = await send(line, body, headers);
    if (reply.status !== 200)
      throw new Error(`${line} answered ${reply.status}: ${JSON.stringify(reply.body, null, 1)}`);
    return reply.body;
  };
  return { send, call, as: (token: string) => adminApi({ ...config, token }) };
}
