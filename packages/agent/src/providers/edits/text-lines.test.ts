import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { lineEdit } from './line.ts';
import { TextLines } from './text-lines.ts';

test('after any changes, the indexes find what a scan finds', () => {
  const word = fc.constantFrom('', 'abc', 'abcabc', 'xabcd', 'bcd');
  const change = fc.record({
    at: fc.nat(),
    count: fc.nat(2),
    added: fc.option(fc.array(word, { maxLength: 3 })),
    word,
  });
  const property = fc.property(fc.array(word), fc.array(change, { minLength: 80 }), (texts, changes) => {
    const lines = new TextLines(Buffer.from(texts.map((text) => `${text}\n`).join('')));
    const scan = (fits: (text: string) => boolean) => texts.flatMap((text, at) => (fits(text) ? [at] : []));
    for (const { count, added, word, ...place } of changes) {
      const at = place.at % (texts.length + 1);
      const gone = texts.splice(at, count, ...(added ?? []));
      if (added) lines.splice(at, count, added);
      else lines.remove(gone.map((_text, offset) => at + offset));
      const contains = (text: string) => text.includes(word);
      expect(lines.positionsWhere(contains, [word])).toEqual(scan(contains));
      expect(lines.positionsOf(word)).toEqual(scan((text) => text === word));
    }
  });
  fc.assert(property, { seed: 7, numRuns: 10 });
});

test('thousands of lines with a match each look at few lines of their file', () => {
  const keys = Array.from({ length: 4000 }, (_, n) => `key${n}`);
  const lines = new TextLines(Buffer.from(keys.map((key) => `# ${key} = old\n`).join('')));
  const enforce = (key: string) => {
    const edit = lineEdit({ path: '/f', line: `${key} = new`, match: `^#?\\s*${key}\\s*=` });
    edit.enforce(lines, edit.claimed(lines));
  };
  for (const key of keys.slice(0, -10)) enforce(key);
  const looks = vi.spyOn(lines, 'textAt');
  for (const key of keys.slice(-10)) enforce(key);
  expect(looks.mock.calls.length).toBeLessThan(10 * 50);
  expect(lines.toBuffer().toString()).toBe(keys.map((key) => `${key} = new\n`).join(''));
});
