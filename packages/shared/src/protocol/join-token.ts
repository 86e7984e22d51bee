import { TrueupError } from '../errors.ts';

export interface JoinToken {
  url: string;
  /** SHA-256 of the authority's DER certificate, in hex. Empty when the system's authorities vouch for the server. */
  fingerprint: string;
  secret: string;
}

const prefix = 'trueup1.';

export function encodeJoinToken({ url, fingerprint, secret }: JoinToken): string {
  const base64url = (text: string, from: BufferEncoding): string => Buffer.from(text, from).toString('base64url');
  return `${prefix}${base64url(url, 'utf8')}.${base64url(fingerprint, 'hex')}.${secret}`;
}

export function decodeJoinToken(text: string): JoinToken {
  const [, url = '', fingerprint = '', secret] = /^trueup1\.([\w-]+)\.([\w-]{43}|)\.([\w-]+)$/.exec(text.trim()) ?? [];
  const address = Buffer.from(url, 'base64url').toString();
  if (secret === undefined || !URL.canParse(address)) {
    throw new TrueupError('invalid-token', 'That is not a join token. Make one with "trueup join-token create".');
  }
  return { url: address, fingerprint: Buffer.from(fingerprint, 'base64url').toString('hex'), secret };
}
