import { expect, test } from 'vitest';
import { judgeCertificate, judgeClock, judgeDisk, judgeUsage } from './judge.ts';

const day = 86_400_000;

test.each([
  [59_000, 'ok', 'within a minute'],
  [-90_000, 'warning', "1m30s behind the server's"],
  [3 * day, 'warning', "3d ahead of the server's"],
])('a clock that is %i ms ahead is %s', (aheadMs, status, message) => {
  expect(judgeClock(aheadMs)).toMatchObject({ status, message: expect.stringContaining(message) });
});

test.each([
  [365, 15, 'ok'],
  [365, 13, 'warning'],
  [6, 2, 'ok'],
  [6, 0.5, 'warning'],
])('a certificate for %i days with %f left is %s', (days, left, status) => {
  const certificate = { issuer: 'CN=CA', notBefore: 0, notAfter: days * day };
  expect(judgeCertificate(certificate, (days - left) * day).status).toBe(status);
});

test('what runs low is a warning, and what is used up has failed', () => {
  const verdicts = ['ok', 'warning', 'failed'];
  expect([2 ** 30, 2 ** 28, 4096].map((bytes) => judgeDisk('/var', bytes).status)).toEqual(verdicts);
  expect([79, 80, 100].map((used) => judgeUsage('files', { what: 'files', used, most: 100 }, '').status)).toEqual(
    verdicts,
  );
});
