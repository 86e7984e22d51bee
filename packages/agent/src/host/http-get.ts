import type { IncomingMessage } from 'node:http';
import { TrueupError } from '@trueup/shared/errors';
import { productVersion } from '@trueup/shared/version';

/** Without credentials and query, which may be secret. */
export function displayUrl(url: string | URL): string {
  return String(url)
    .replace(/^(\w+:\/\/)[^/]*@/, '$1')
    .replace(/[?#].*/s, '');
}

export interface GetOptions {
  signal: AbortSignal;
  /** How long the server may be silent, before or during the answer. */
  silenceMs: number;
}

/** One request on a connection of its own. Node's `fetch` would cost memory, unpack bodies and refuse some ports. */
export async function httpGet(url: URL, { signal, silenceMs }: GetOptions): Promise<IncomingMessage> {
  const { get } = await (url.protocol === 'http:' ? import('node:http') : import('node:https'));
  return new Promise((resolve, reject) => {
    let response: IncomingMessage | undefined;
    const headers = { 'user-agent': `trueup-agent/${productVersion}`, accept: '*/*' };
    const request = get(url, { agent: false, headers, signal, timeout: silenceMs }, (answer) => {
      response = answer;
      resolve(answer);
    });
    request.on('error', reject);
    request.on('timeout', () => (response ?? request).destroy(new TrueupError('timeout', 'the server went silent')));
  });
}
