import { hash, randomBytes } from 'node:crypto';

export function sha256(content: string | Uint8Array): string {
  return hash('sha256', content, 'hex');
}

export function randomId(): string {
  return randomBytes(12).toString('hex');
}
