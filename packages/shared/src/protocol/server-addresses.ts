// What agents and `trueup` have in common when several servers share a store.
import type { TrueupError } from '../errors.ts';

/** The addresses that may stand in for `url`. A client that began with TLS is never sent to plain HTTP. */
export function alternativesTo(url: string, urls: string[]): string[] {
  const schemes = url.startsWith('http:') ? /^https?:\/\// : /^https:\/\//;
  return [...new Set(urls)].filter((other) => other !== url && schemes.test(other) && URL.canParse(other));
}

/** The first server's failure, with a line added for each of the others. */
export function allFailed(failures: TrueupError[]): TrueupError {
  return failures.reduce((first, { message }) => Object.assign(first, { message: `${first.message}\n${message}` }));
}
