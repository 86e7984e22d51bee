import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isMap, isSeq, parseAllDocuments, stringify } from 'yaml';
import { readSimpleYaml } from './simple-yaml.ts';

/** All that the tree reader takes from a node. */
function shapeOf(node) {
  const common = { start: node?.range[0], tag: node?.tag, anchor: node?.anchor };
  if (isMap(node)) return { ...common, map: node.items.map(({ key, value }) => [shapeOf(key), shapeOf(value)]) };
  if (isSeq(node)) return { ...common, list: node.items.map(shapeOf) };
  return { ...common, source: node?.source, type: node?.type };
}

/** True if the text is simple. Then the library must read it alike, and find no error. */
function agreesWithLibrary(text) {
  const simple = readSimpleYaml(text);
  if (!simple) return false;
  const documents = parseAllDocuments(text, { schema: 'failsafe', uniqueKeys: false });
  expect(documents.map(({ contents, errors }) => [shapeOf(contents), errors])).toEqual([[shapeOf(simple), []]]);
  return true;
}

const usual = `---
# A comment
data: { port: 80, names: [a b, 'it''s', "x\\ny\\u00e9"], url: http://h:1/#top }

policies:
  web:   # another
    target:
    - group: web
      when: facts.os.id == 'debian' and a[0] > -1
    resources:
      - type: file
        "name": /etc/motd
        content: |
          # Grüße 🙂
            indented

          last

      -   - nested
          - |-
            bare
      - { type: exec,
          name: run, }
`;

test.each([usual, JSON.stringify({ a: [1, { b: null }], c: {} }), JSON.stringify({ a: [true, { b: 'c' }] }, null, 2)])(
  'usual YAML and JSON is read without the library, as the library reads it: %#',
  (text) => expect(agreesWithLibrary(text)).toBe(true),
);

test.each([
  'a: &x 1\nb: *x\n',
  'a: !raw x\n',
  'a: one\n  two\n',
  'a: "one\n  two"\n',
  'a: >\n  folded\n',
  'a:\nb: 1\n',
  'a: b: c\n',
  'a: {{ b }}\n',
  'a: 1\n---\nb: 2\n',
  'a: 1\r\n',
  'a:\n\tb: 1\n',
  `${'['.repeat(100_000)}${']'.repeat(100_000)}`,
  '',
])('anything else is left to the library: %#', (text) => expect(readSimpleYaml(text)).toBeUndefined());

const numRuns = Number(process.env.YAML_RUNS ?? 3000);
const pieces = [
  ...' \n:-#,[]{}"\'\\|>&*!?%@`a1é\u00a0\u2028',
  ': ',
  '- ',
  '\n  ',
  '\n    ',
  ' #',
  '|\n',
  'k: ',
  '\n\n',
  '---',
];
const scrap = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));
const edits = fc.array(fc.record({ at: fc.nat(), cut: fc.nat(3), put: scrap }), { maxLength: 2 });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.constantFrom('a', 'b c', 'x\ny\n', 7), scrap),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(fc.constantFrom('k', 'a b', 'c:d', '#'), tie('value'), { maxKeys: 3 }),
  ),
}));
const styles = fc.record({ indentSeq: fc.boolean(), collectionStyle: fc.constantFrom('any', 'flow') });
const texts = fc.oneof(
  fc.constant(usual),
  fc.tuple(value, styles).map(([each, style]) => stringify(each, style)),
  fc.tuple(value, fc.nat(2)).map(([each, indent]) => JSON.stringify(each, null, indent)),
);

test('whatever it reads of a text with slips in it, the library reads alike', () => {
  let simple = 0;
  const slip = (text, { at, cut, put }) => {
    const start = at % (text.length + 1);
    return text.slice(0, start) + put + text.slice(start + cut);
  };
  fc.assert(
    fc.property(texts, edits, (text, slips) => {
      if (agreesWithLibrary(slips.reduce(slip, text))) simple++;
    }),
    { seed: 1, numRuns },
  );
  expect(simple).toBeGreaterThan(numRuns / 5);
});
