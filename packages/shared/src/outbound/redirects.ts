// Only downloads follow redirects. A request with a token or a signature goes to the address that was given, or nowhere.
import type { IncomingMessage } from 'node:http';
import { limits } from '../limits.ts';
import { type SendOptions, send } from './send.ts';

const redirects = new Set([301, 302, 303, 307, 308]);

/** Where an answer redirects to, if it does. */
export function redirectOf(from: string | URL, { statusCode = 0, headers }: IncomingMessage): URL | undefined {
  if (!redirects.has(statusCode) || !headers.location) return undefined;
  return URL.parse(headers.location, String(from)) ?? undefined;
}

/** The login of the first URL goes to that URL's origin, however a redirect spells it, and to no other. */
export function withLoginOf(first: URL, next: URL): URL {
  if (next.origin !== first.origin || next.username !== '') return next;
  return Object.assign(new URL(next), { username: first.username, password: first.password });
}

/** A GET that follows redirects. Every origin on the way gets the headers, so they must hold no secret. */
export async function getFollowing(first: URL, options: SendOptions): Promise<{ url: URL; response: IncomingMessage }> {
  let url = first;
  for (let hops = 0; hops <= limits.downloadRedirects; hops++) {
    const response = await send(url, options);
    const next = redirectOf(url, response);
    if (!next) return { url, response };
    response.destroy();
    if (!/^https?:$/.test(next.protocol)) throw new Error(`it redirects to a ${next.protocol} address`);
    url = withLoginOf(first, next);
  }
  throw new Error(`it redirects more than ${limits.downloadRedirects} times`);
}
