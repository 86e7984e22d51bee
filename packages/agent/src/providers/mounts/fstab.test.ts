import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editFstab, type FstabEntry, parseFstab } from './fstab.ts';

const textOf = (...characters: string[]) =>
  fc.string({ unit: fc.constantFrom(...characters), minLength: 1, maxLength: 5 });
const field = textOf('a', 'b', ' ', '\t', '\\', '#', '0', '4', 'é', 'à', ',');
const segment = fc.oneof(fc.constantFrom('a', 'b'), field);
const target = fc.array(segment, { minLength: 1, maxLength: 3 }).map((parts) => `/${parts.join('/')}`);
const entry = fc.record({ device: field, target, fstype: field, options: field }, { noNullPrototype: true });
const otherLine = fc.constantFrom(
  '',
  '  ',
  '# caf\xe9 /a',
  ' #x /a y z',
  '/dev/x none swap sw 0 0',
  'odd',
  'UUID=1\t/other  ext4 rw 0 2\r',
);
const listedLine = fc.constantFrom('x /a ext4 rw 0 2', 'y\t/a/b/ xfs ro', 'z /b/a/a nfs', 'w /a ext4 ro 1 1');
const fstab = fc
  .tuple(fc.array(fc.oneof(otherLine, listedLine)), fc.constantFrom('', '\n'))
  .map(([lines, end]) => Buffer.from(lines.join('\n') + end, 'latin1'));
const changes = fc
  .array(fc.tuple(entry, fc.boolean()))
  .map((pairs) => new Map(pairs.map(([each, present]) => [each.target, present ? each : undefined])));

const holds = (check: (before: Buffer, wanted: Map<string, FstabEntry | undefined>, after: Buffer) => void) =>
  fc.assert(
    fc.property(fstab, changes, (before, wanted) => {
      check(before, wanted, editFstab(before, wanted));
    }),
    { seed: 20_261_225, numRuns: 500 },
  );

const linesOf = (content: Buffer) =>
  content.length === 0 ? [] : content.toString('latin1').replace(/\n$/, '').split('\n');
const targetOf = (line: string) => [...parseFstab(Buffer.from(line, 'latin1')).keys()][0];

test('what was set is read back, from one line of six fields', () => {
  holds((_before, wanted, after) => {
    for (const [path, each] of wanted) {
      expect(parseFstab(after).get(path)).toEqual(each);
      const lines = linesOf(after).filter((line) => targetOf(line) === path);
      expect(lines.map((line) => line.split(/[ \t]/).length)).toEqual(each ? [6] : []);
    }
  });
});

test('every other line stays, byte for byte and in order', () => {
  holds((before, wanted, after) => {
    const others = (content: Buffer) => linesOf(content).filter((line) => !wanted.has(targetOf(line)));
    expect(others(after)).toEqual(others(before));
  });
});

test('a second edit changes nothing', () => {
  holds((_before, wanted, after) => expect(editFstab(after, wanted)).toEqual(after));
});

test('a new entry comes before those below it', () => {
  holds((before, _wanted, after) => {
    const order = linesOf(after).map(targetOf);
    for (const [index, path] of order.entries()) {
      if (path === undefined || parseFstab(before).has(path)) continue;
      expect(order.slice(0, index).filter((earlier) => earlier?.startsWith(`${path}/`))).toEqual([]);
    }
  });
});

test('a changed entry keeps its place, and its dump and pass numbers', () => {
  const changed = { device: '/dev/b', target: '/my data', fstype: 'ext4', options: 'ro' };

  const after = editFstab(Buffer.from('/dev/a /my\\040data/ ext4 rw 1 2\n# end'), new Map([['/my data', changed]]));

  expect(after.toString()).toBe('/dev/b /my\\040data ext4 ro 1 2\n# end\n');
});
