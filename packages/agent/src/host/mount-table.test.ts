import { expect, test } from 'vitest';
import { changedMountPoints, parseMountInfo } from './mount-table.ts';

const tableOf = (...mounts: string[]) =>
  parseMountInfo(Buffer.from(mounts.map((mount) => `${mount} - tmpfs tmpfs rw\n`).join('')));

test('a mount point changes when it is covered, mounted anew, added or gone, and not by a remount', () => {
  const covered = '2 1 0:2 / /covered rw';
  const before = tableOf('1 1 0:1 / /same rw', covered, '3 1 0:3 / /anew rw', '4 1 0:4 / /gone rw');
  const after = tableOf(
    '1 1 0:1 / /same ro',
    covered,
    '5 2 0:5 / /covered rw',
    '6 1 0:3 / /anew rw',
    '7 1 0:7 / /a\\040b rw',
  );

  expect(changedMountPoints(before, after)).toEqual(['/covered', '/anew', '/gone', '/a b']);
});
