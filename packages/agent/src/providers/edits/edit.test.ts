import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { keyEdit } from './authorized-key.ts';
import { blockEdit } from './block.ts';
import { type Edit, formerLines, restore } from './edit.ts';
import { lineEdit } from './line.ts';
import { type Splice, TextLines } from './text-lines.ts';

const settings = { seed: 7, numRuns: 400 };
const some = fc.constantFrom;
const optional = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined });

const word = some('', ' ', 'a', 'b', '#a', 'k=1', 'k=2', 'é', '.*');
const keys = ['ssh-rsa AAAAB3one=', 'ssh-ed25519 AAAAC3two'];
const options = some('restrict', 'command="a, \\"b\\""', `command="${keys[0]}"`);
const keyLine = fc
  .tuple(some('', '# '), optional(options), some(...keys), some('', ' me', ' "x'))
  .map(([comment, option, key, name]) => `${comment}${option ? `${option} ` : ''}${key}${name}`);

const withBlock = fc
  .tuple(fc.array(word), optional(fc.array(word)), fc.array(word))
  .map(([above, body, below]) => [
    ...above,
    ...(body ? ['# BEGIN trueup x', ...body, '# END trueup x'] : []),
    ...below,
  ]);

const fileOf = (texts: fc.Arbitrary<string[]>) =>
  fc.tuple(texts, some('\n', '\r\n'), fc.boolean()).map(([lines, newline, ended]) => {
    const content = lines.map((line) => line + newline).join('');
    return ended ? content : content.replace(/\r?\n$/, '');
  });

const pattern = optional(some('^k=', 'a', '^$', 'nowhere'));

const subjects: Record<string, fc.Arbitrary<[string, Edit]>> = {
  line: fc.tuple(
    fileOf(fc.array(word)),
    fc
      .record({ path: some('/f'), line: word, match: pattern, insert_after: pattern, insert_before: pattern })
      .map(lineEdit),
  ),
  block: fc.tuple(
    fileOf(withBlock),
    fileOf(fc.array(word)).map((content) => blockEdit('x', { path: '/f', content })),
  ),
  authorized_key: fc.tuple(
    fileOf(fc.array(fc.oneof(word, keyLine))),
    fc.record({ key: some(...keys), options: optional(fc.array(options, { maxLength: 2 })) }).map(keyEdit),
  ),
};

const parse = (content: string | Buffer) => new TextLines(Buffer.from(content));
const textsOf = (lines: TextLines) => lines.textsAt(lines.positionsWhere(() => true));
const othersOf = (lines: TextLines, edit: Edit) => textsOf(lines).filter((_, at) => !edit.claimed(lines).includes(at));

function replay(texts: string[], splices: Splice[]) {
  for (const { at, removed, added } of splices) expect(texts.splice(at, removed.length, ...added)).toEqual(removed);
  return texts;
}

test('any bytes come back as they were', () => {
  const bytes = fc.array(some(10, 13, 32, 97, 0xc3, 0xa9, 0xff, 0xef, 0xbb, 0xbf)).map((list) => Buffer.from(list));
  fc.assert(
    fc.property(bytes, (content) => parse(content).toBuffer().equals(content)),
    settings,
  );
});

describe.each(Object.entries(subjects))('any %s edit of any file', (_type, subject) => {
  function holds(check: (before: TextLines, after: TextLines, edit: Edit, splices: Splice[]) => void) {
    const property = fc.property(subject, ([content, edit]) => {
      const lines = parse(content);
      const splices = edit.enforce(lines, edit.claimed(lines));
      check(parse(content), parse(lines.toBuffer()), edit, splices);
    });
    fc.assert(property, settings);
  }

  test('is there afterwards, and changes nothing the second time', () =>
    holds((_before, after, edit) => {
      expect(edit.claimed(after)).not.toEqual([]);
      expect(edit.enforce(after, edit.claimed(after))).toEqual([]);
    }));

  test('keeps all other lines, in order', () =>
    holds((before, after, edit) => expect(othersOf(after, edit)).toEqual(othersOf(before, edit))));

  test('keeps the kind of line end', () =>
    holds((before, after) => {
      const crlf = before.toBuffer().includes('\r\n');
      expect(after.toBuffer().toString()).not.toMatch(crlf ? /(?<!\r)\n/ : /\r/);
    }));

  test('does what its diff says', () =>
    holds((before, after, _edit, splices) => expect(replay(textsOf(before), splices)).toEqual(textsOf(after))));

  test('leaves only the other lines when it is absent', () =>
    holds((before, after, edit) => {
      after.remove(edit.claimed(after));
      expect(textsOf(parse(after.toBuffer()))).toEqual(othersOf(before, edit));
    }));

  test('is undone by its inverse', () =>
    holds((before, after, edit) => {
      const former = formerLines(before, edit.claimed(before));
      restore(after, edit.claimed(after), former);
      expect(textsOf(parse(after.toBuffer()))).toEqual(textsOf(before));
      expect(restore(after, edit.claimed(after), former)).toEqual([]);
    }));
});
