import fc from 'fast-check';
import { expect, test } from 'vitest';
import { requiredTexts } from './required-texts.ts';

test.each([
  ['^port=', ['port=']],
  ['^#?\\s*Port\\b', ['Port']],
  ['^10\\.0\\.0\\.1\\s+web$', ['10.0.0.1', 'web']],
  ['colou?r{0,2}s+', ['colo', 's']],
  ['^(a|b)[)|]rest', ['rest']],
  ['one|other', []],
  ['\\x41bc', []],
])('%s needs %j', (pattern, texts) => expect(requiredTexts(pattern)).toEqual(texts));

test('whatever a pattern matches has its required texts', () => {
  const atom = fc.constantFrom(...'a b 1 ab . \\. \\d \\x61 \\141 [ab] [^] [\\]a] { } ] (a|b) (?:ab) (?!b)'.split(' '));
  const repeat = fc.constantFrom('', '', '', '?', '*', '+', '+?', '{0}', '{0,1}', '{2}', '{,1}', '|');
  const pattern = fc.array(fc.tuple(atom, repeat), { maxLength: 4 }).map((pieces) => pieces.flat().join(''));
  const letters = ['', ...'ab1.{]'];
  const texts = letters.flatMap((a) => letters.flatMap((b) => letters.map((c) => a + b + c)));
  const property = fc.property(pattern, (source) => {
    const expression = new RegExp(source);
    const required = requiredTexts(source);
    return texts.every((text) => !expression.test(text) || required.every((part) => text.includes(part)));
  });
  fc.assert(property, { seed: 7, numRuns: 2000 });
});
