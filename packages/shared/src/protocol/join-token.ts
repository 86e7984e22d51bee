// A join token is `trueup1.URL.FINGERPRINT.SECRET`, each part in base64url. Agents of 0.1.0 take no further part, and
// send the secret as it is. So the addresses of further servers are packed into the secret, after its random beginning.
import { randomBytes } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { TrueupError } from '../errors.ts';

export interface JoinToken {
  url: string;
  /** SHA-256 of the authority's DER certificate, in hex. Empty when the system's authorities vouch for the server. */
  fingerprint: string;
  secret: string;
}

const prefix = 'trueup1.';
const randomChars = 32;
/** The longest secret that an enrolment may carry. */
const secretChars = 256;

const notAToken = (): TrueupError =>
  new TrueupError('invalid-token', 'That is not a join token. Make one with "trueup join-token create".');

/** A new secret, which names as many of `otherUrls` as fit. Similar names compress well, so that is usually all. */
export function newSecret(otherUrls: string[]): string {
  const random = randomBytes((randomChars / 4) * 3).toString('base64url');
  if (otherUrls.length === 0) return random;
  const secret = random + deflateRawSync(otherUrls.join(' ')).toString('base64url');
  return secret.length <= secretChars ? secret : newSecret(otherUrls.slice(0, -1));
}

/** The address of the server that made the token, and then those of the others. */
export function serversOf({ url, secret }: JoinToken): string[] {
  if (secret.length <= randomChars) return [url];
  try {
    const packed = Buffer.from(secret.slice(randomChars, secretChars), 'base64url');
    return [url, ...inflateRawSync(packed).toString().split(' ')];
  } catch {
    throw notAToken();
  }
}

export function encodeJoinToken({ url, fingerprint, secret }: JoinToken): string {
  const base64url = (text: string, from: BufferEncoding): string => Buffer.from(text, from).toString('base64url');
  return `${prefix}${base64url(url, 'utf8')}.${base64url(fingerprint, 'hex')}.${secret}`;
}

export function decodeJoinToken(text: string): JoinToken {
  const [, url = '', fingerprint = '', secret] = /^trueup1\.([\w-]+)\.([\w-]{43}|)\.([\w-]+)$/.exec(text.trim()) ?? [];
  const address = Buffer.from(url, 'base64url').toString();
  if (secret === undefined || !URL.canParse(address)) throw notAToken();
  return { url: address, fingerprint: Buffer.from(fingerprint, 'base64url').toString('hex'), secret };
}
