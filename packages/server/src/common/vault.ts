import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from 'node:crypto';

const nonceBytes = 12;
const tagBytes = 16;

/** Everything that rests on the master key, which is kept outside the store. */
export class Vault {
  readonly #masterKey: Uint8Array;
  readonly #sealingKey: Buffer;
  readonly #signingKey: Buffer;

  constructor(masterKey: Uint8Array) {
    this.#masterKey = masterKey;
    this.#sealingKey = this.keyFor('sealing');
    this.#signingKey = this.keyFor('signing');
  }

  /** For a backup, which is of no use without it. */
  exportKey(): string {
    return Buffer.from(this.#masterKey).toString('base64');
  }

  keyFor(purpose: string): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#masterKey, '', `trueup ${purpose}`, 32));
  }

  /** AES-256-GCM, as base64 of nonce, tag and ciphertext. */
  seal(text: string): string {
    const nonce = randomBytes(nonceBytes);
    const cipher = createCipheriv('aes-256-gcm', this.#sealingKey, nonce);
    const ciphertext = Buffer.concat([cipher.update(text, 'utf8'), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), ciphertext]).toString('base64');
  }

  open(sealed: string): string {
    const bytes = Buffer.from(sealed, 'base64');
    const decipher = createDecipheriv('aes-256-gcm', this.#sealingKey, bytes.subarray(0, nonceBytes));
    decipher.setAuthTag(bytes.subarray(nonceBytes, nonceBytes + tagBytes));
    return Buffer.concat([decipher.update(bytes.subarray(nonceBytes + tagBytes)), decipher.final()]).toString();
  }

  sign(text: string): string {
    return createHmac('sha256', this.#signingKey).update(text).digest('base64url');
  }
}
