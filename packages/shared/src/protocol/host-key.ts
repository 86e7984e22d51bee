import { createPublicKey, generateKeyPairSync, sign, verify } from 'node:crypto';

export interface HostKey {
  /** The raw Ed25519 key in base64url. */
  publicKey: string;
  /** PKCS #8 PEM. */
  privateKey: string;
}

// With the prefix, a server can't get the host to sign text that would be valid for another purpose.
const signedText = (nonce: string): Buffer => Buffer.from(`trueup hello\0${nonce}`);

export function generateHostKey(): HostKey {
  const pair = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { type: 'spki', format: 'der' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  return { publicKey: pair.publicKey.subarray(-32).toString('base64url'), privateKey: pair.privateKey };
}

export function isHostPublicKey(text: string): boolean {
  return /^[\w-]{43}$/.test(text);
}

export function signChallenge(privateKey: string, nonce: string): string {
  return sign(null, signedText(nonce), privateKey).toString('base64url');
}

export function verifyChallenge(publicKey: string, nonce: string, signature: string): boolean {
  if (!isHostPublicKey(publicKey)) return false;
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: publicKey } });
  return verify(null, signedText(nonce), key, Buffer.from(signature, 'base64url'));
}
