import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { productVersion } from '@trueup/shared/version';
import { reasonOf } from './system-error.ts';

/** Without credentials and query, which may be secret. */
export function displayUrl(url: string | URL): string {
  return String(url)
    .replace(/^(\w+:\/\/)[^/]*@/, '$1')
    .replace(/[?#].*/s, '');
}

interface GetOptions {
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

const redirects = new Set([301, 302, 303, 307, 308]);

async function openDownload(first: string, options: GetOptions): Promise<IncomingMessage> {
  let url = new URL(first);
  for (let hops = 0; hops <= limits.downloadRedirects; hops++) {
    const response = await httpGet(url, options);
    const { statusCode = 0, statusMessage, headers } = response;
    if (statusCode === 200) return response;
    response.destroy();
    if (!redirects.has(statusCode) || !headers.location) {
      throw new Error(`the server answered ${statusCode} ${statusMessage}`);
    }
    url = new URL(headers.location, url);
    if (!/^https?:$/.test(url.protocol)) throw new Error(`it redirects to a ${url.protocol} address`);
  }
  throw new Error(`it redirects more than ${limits.downloadRedirects} times`);
}

/** The body, as it arrives. It throws at the end if the digest is wrong, so use nothing of it before then. */
export async function* download(
  { url, sha256 }: { url: string; sha256: string },
  stop: AbortSignal,
  silenceMs: number = limits.downloadSilenceMs,
): AsyncGenerator<Uint8Array> {
  const deadline = AbortSignal.timeout(limits.downloadMs);
  const hash = createHash('sha256');
  let size = 0;
  try {
    for await (const chunk of await openDownload(url, { signal: AbortSignal.any([stop, deadline]), silenceMs })) {
      size += chunk.length;
      if (size > limits.downloadBytes) throw new Error(`it has more than ${limits.downloadBytes} bytes`);
      hash.update(chunk);
      yield chunk;
    }
  } catch (error) {
    const reason = deadline.aborted ? 'it took too long' : reasonOf(error);
    throw new TrueupError('download-failed', `Can't download ${displayUrl(url)}: ${reason}.`, { cause: error });
  }
  const digest = hash.digest('hex');
  if (digest === sha256.toLowerCase()) return;
  throw new TrueupError(
    'wrong-digest',
    `${displayUrl(url)} has the SHA-256 ${digest}, not ${sha256}. It was not used.`,
  );
}
