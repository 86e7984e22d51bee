import { limits } from '@trueup/shared/limits';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { errorsOf, meaningOf, siteOf, warningsOf, webTier, withResources } from '../check/site.fixture.ts';

const dataOf = (written) => siteOf(written).data.value;
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

describe('a site saved another way means the same', () => {
  const template = 'a = {{ 1 }}\nb = ü\n';
  const clean = meaningOf(siteOf({ 'site.yaml': webTier, 'templates/a.j2': template }));

  test.each([
    ['a BOM', (text) => `\ufeff${text}`],
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['CR', (text) => text.replaceAll('\n', '\r')],
    ['UTF-16', (text) => utf16(`\ufeff${text}`)],
    ['UTF-16 with no BOM', utf16],
    ['UTF-16, big-endian', (text) => utf16(`\ufeff${text}`).swap16()],
  ])('with %s', (_name, save) => {
    expect(meaningOf(siteOf({ 'site.yaml': save(webTier), 'templates/a.j2': save(template) }))).toBe(clean);
  });

  test.each([
    ['tabs in comments', `#\tnote\n${webTier.replace('groups:', 'groups:\t#\tnote')}`],
    ['document marks', `%YAML 1.1\n---\n${webTier}...\n`],
    ['several documents', webTier.replace('\ngroups:', '\n---\n---\ngroups:')],
    ['wider indentation', webTier.replace(/^ +/gm, '$&$&').replaceAll('- type', '-   type')],
  ])('with %s', (_name, text) => {
    expect(meaningOf(siteOf({ 'a.YML': text, 'empty.yaml': '', 'b.json': '', 'templates/a.j2': template }))).toBe(
      clean,
    );
  });

  test('as JSON, indented with tabs', () => {
    const json = '{\n\t"data": {\n\t\t"a":1.10,\n\t\t"b": [true, null, "\\ud83d\\ude00\\/"]\n\t}\n}';
    expect(dataOf({ 'site.json': json })).toEqual({ a: '1.10', b: [true, null, '😀/'] });
  });

  test('with anchors and merge keys', () => {
    const text = 'x-a: &a { p: 1, q: 1 }\nx-b: &b { q: 2, r: 2 }\ndata: { m: { p: 0, <<: [*a, *b] }, n: *b }';
    expect(dataOf(text)).toEqual({ m: { p: 0, q: 1, r: 2 }, n: { q: 2, r: 2 } });
  });
});

// Stored revisions are parsed again after an upgrade, and stricter parsers refuse these or read them otherwise.
test.each([
  ['a bracket that closes under its key', '[\n    1,\n  ]', [1]],
  ['a control character in a block', '|\n    \x1b[1mhello', '\x1b[1mhello\n'],
  ['a control character in quotes', '"\x1b"', '\x1b'],
  ['an empty line after an escaped line break', '"x\\\n\n    y"', 'x y'],
])('%s is read as it always was', (_name, written, value) => {
  expect(dataOf(`data:\n  a: ${written}\n`).a).toEqual(value);
});

test("the library's debugging variables print nothing", () => {
  vi.stubEnv('LOG_TOKENS', '1').stubEnv('LOG_STREAM', 'stdout');
  onTestFinished(() => void vi.unstubAllEnvs().restoreAllMocks());
  const printers = [vi.spyOn(console, 'log'), vi.spyOn(console, 'dir')];
  expect(dataOf('data: { a: 1 }')).toEqual({ a: 1 });
  for (const printer of printers) expect(printer).not.toHaveBeenCalled();
  expect(process.env.LOG_STREAM).toBe('stdout');
});

test('scalars in data keep what was typed', () => {
  const kept = ['2.10', '1:20.3', '007', '1.0', '0o17', '1e3', '+1', '.inf', '2024-01-02', '12345678901234567890'];
  expect(dataOf(`data: { a: [${kept.join(', ')}] }`).a).toEqual(kept);
  expect(dataOf('data: { a: [80, -1.5, True, false, ~, "1", !!str 2, !!int "3"], 010: b }')).toEqual({
    a: [80, -1.5, true, false, null, '1', '2', 3],
    '010': 'b',
  });
});

test('yes, no and templates stay text in data, with a warning unless marked', () => {
  const text = 'data:\n  country: NO\n  a: "{{ b }}"\n  c: "no"\n  d: !raw "{{ e }}"';
  expect(dataOf(text)).toEqual({ country: 'NO', a: '{{ b }}', c: 'no', d: '{{ e }}' });
  expect(warningsOf(text)).toEqual([
    'site.yaml:2:12  NO stays text in data. Write false for a boolean, or "NO" for the text.',
    expect.stringContaining('site.yaml:3:6  Data is never rendered'),
  ]);
});

test.each([
  [withResources('type: file\n        name: {{ item }}'), /^site.yaml:6:15 .* in quotes: name: "\{\{ item \}\}"$/],
  [withResources('type: file\n        name: {{ item }}/a'), /^site.yaml:6:.* in quotes: name: "\{\{ item \}\}\/a"$/],
  [withResources('{ type: file, name: /a/{{ item }} }'), /^site.yaml:5:.* Put the whole value in quotes/],
  ['data:\n\ta: 1', /^site.yaml:2:1 .*tabs as indentation/],
  ['data:\n\u00a0\u00a0a: 1', /^site.yaml:2:1 .*invisible space/],
  ['data:\n\ta: 1\n  b: 2\n  c: 3\n  d: 4', /^site.yaml:2:1 .*tabs as indentation/],
  ['data:\n  a:\u00a01\n  b: 2', /^site.yaml:2:1 .*no-break space/],
  ['x-a: { b:\u00a01 }', /^site.yaml:1:8 .*no-break space/],
  ['```yaml\ndata: {}\n```', /^site.yaml:1:1 .*Markdown fence/],
  [{ 'a.json': '// note\n{\n  "data": {}\n}' }, /^a.json:1:1 .*has no comments/],
  ['data:\n  a: b: c', /^site.yaml:2:.*holds ": " in quotes/],
  ['data:\n  a: "\\d+"', /^site.yaml:2:.*Use single quotes/],
  ['data:\n  a: “b”', /^site.yaml:2:6 .*curly quote/],
  ['data:\n  a: 1\n  a: 2', /^site.yaml:3:3 .*defined twice, here and at site.yaml:2:3/],
  ['data: { a: !repalce {} }', /The tag "!repalce" is unknown. Did you mean "!replace"\?/],
  ['data: { a: !!binary aGk= }', /The tag .*binary" is unknown/],
  ['data: { a: !replace [1] }', /goes on a map/],
  ['data: { a: *b }', /The alias "\*b" has no finished anchor/],
  ['data: &a { a: *a }', /The alias "\*a" has no finished anchor/],
  ['data: { <<: 1 }', /merges a map/],
  ['data: { [a]: 1 }', /A key must be text/],
  ['data: { __proto__: { a: 1 } }', /"__proto__" is reserved/],
  ['data: { a: 1 }\n<<<<<<< HEAD\nhosts: {}', /^site.yaml:2:.*merge conflict/],
  [Buffer.from('data:\n  a: Gr\xfc\xdfe', 'latin1'), /^site.yaml:2:1 .*not valid UTF-8/],
  [{ 'a.json': '{ "data": { // note\n "a": 1 } }' }, /^a.json:1:.*has no comments/],
  ['"\\e[31m": 1', /has no key "\\u001b\[31m"/],
])('%#: the cause is named', (written, error) => {
  expect(errorsOf(written)).toEqual([expect.stringMatching(error)]);
});

describe('limits', () => {
  const doubling = (levels: number, copies: number) =>
    Array.from({ length: levels }, (_, n) => `x-${n + 1}: &a${n + 1} [${Array(copies).fill(`*a${n}`)}]`).join('\n');

  test.each([
    ['brackets', `data: ${'['.repeat(100_000)}`, 'nested more than'],
    ['dashes', `${'- '.repeat(100_000)}a`, 'nested more than'],
    ['nesting through aliases', `x-0: &a0 1\n${doubling(100, 1)}`, 'nested more than'],
    ['aliases that multiply', `x-0: &a0 1\n${doubling(30, 9)}`, 'with its aliases written out'],
    ['aliases of long text', `x-0: &a0 ${'a'.repeat(100_000)}\n${doubling(4, 9)}`, 'with its aliases written out'],
    ['lines', '\n'.repeat(limits.siteFileLines + 1), 'lines'],
    ['size', Buffer.alloc(limits.siteYamlBytes + 1, '#'), 'bytes of YAML'],
  ])('refuse %s', (_name, text, message) => {
    expect(errorsOf(text)).toEqual([expect.stringContaining(message)]);
  });

  test('allow the deepest nesting, in both styles', () => {
    const levels = limits.siteDepth - 2;
    const expected = JSON.parse(`${'['.repeat(levels)}1${']'.repeat(levels)}`);
    expect(dataOf(`data:\n  a: ${JSON.stringify(expected)}\n`).a).toEqual(expected);
    expect(dataOf(`data:\n  a:\n  ${'- '.repeat(levels)}1\n`).a).toEqual(expected);
  });

  test('allow one anchor to be used many times', () => {
    expect(dataOf(`x-a: &a { b: 1 }\ndata: { c: [${Array(2000).fill('*a')}] }`).c).toHaveLength(2000);
  });
});
