import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../../../../test/support/requirements.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { isAnyLocked, powerOf, readBootId } from './power.ts';

test('nothing can reboot the machine from under --root', () => {
  expect(
    powerOf({ root: temporaryFolder(), run: () => Promise.reject(new Error('Nothing may run.')) }),
  ).toBeUndefined();
});

test('the boot id fits the protocol, and stays the same', () => {
  expect(readBootId('/')).toMatch(/^[0-9a-f-]{36}-\d{1,20}$/);
  expect(readBootId('/')).toBe(readBootId('/'));
});

describeWith(['flock'], 'a lock', () => {
  test('is seen for as long as another process holds it', async () => {
    const [lock, missing] = ['lock', 'missing'].map((name) => path.join(temporaryFolder(), name));
    writeFileSync(lock, '');
    expect(await isAnyLocked([missing, lock])).toBe(false);
    const holder = spawn('flock', [lock, 'cat']);
    onTestFinished(() => void holder.stdin.end());
    await expect.poll(() => isAnyLocked([missing, lock])).toBe(true);
    holder.stdin.end();
    await expect.poll(() => isAnyLocked([lock])).toBe(false);
  });
});
