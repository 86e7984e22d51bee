import { expect, test } from 'vitest';
import { platformFault } from './platform.ts';

test('another system, and a chroot without /proc, are refused with the reason', () => {
  expect(platformFault('darwin', false)).toMatch(/Linux machines only, and this one runs darwin/);
  expect(platformFault('linux', false)).toMatch(/needs \/proc/);
  expect(platformFault('linux', true)).toBeUndefined();
});
