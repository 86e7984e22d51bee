import { expect, test } from 'vitest';
import { sha256 } from '../digest.ts';
import { decodeJoinToken, encodeJoinToken, newSecret, serversOf } from './join-token.ts';

const url = 'https://trueup.example:8443';
const tokenFor = (others) => encodeJoinToken({ url, fingerprint: sha256('ca'), secret: newSecret(others) });

test.each([0, 1, 32])('a token names %i further servers, in a secret that protocol 1 takes', (count) => {
  const others = Array.from({ length: count }, (_, index) => `https://trueup-${index}.dc.example.test:8443`);
  const token = decodeJoinToken(tokenFor(others));
  expect(serversOf(token)).toEqual([url, ...others]);
  expect(token.secret.length).toBeLessThanOrEqual(256);
});

test('addresses that do not fit are left out whole', () => {
  const others = Array.from({ length: 32 }, (_, index) => `https://${sha256(String(index)).slice(0, 30)}.test`);
  const [, ...kept] = serversOf(decodeJoinToken(tokenFor(others)));
  expect(kept.length).toBeGreaterThan(3);
  expect(kept).toEqual(others.slice(0, kept.length));
});

test('a token that was cut short is said to be none', () => {
  const cut = decodeJoinToken(tokenFor(['https://other.example']).slice(0, -6));
  expect(() => serversOf(cut)).toThrow('That is not a join token.');
});
