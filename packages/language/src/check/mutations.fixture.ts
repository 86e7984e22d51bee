import fc from 'fast-check';

const fragments = [
  ...'{}[]:,-#&*!|>?%@`"\'\\=\t\n\r\0 ',
  ...[
    '{{',
    '}}',
    '{%',
    '- ',
    ': ',
    '\n  ',
    '---\n',
    '<<: ',
    '&a ',
    '*a',
    '!raw ',
    '!replace ',
    '!!int ',
    '? ',
    '[]',
    '{}',
  ],
  ...['__proto__', 'constructor', 'toString', 'null', 'true', 'all', '1e999', '-1', '[1:9]', '\ufeff', '\u202e', '😀'],
];

/** A sound text with a few slips in it, which reaches further into a reader than noise does. Sometimes noise too. */
export function mutationsOf(clean: string) {
  const position = fc.noBias(fc.nat(clean.length));
  const fragment = fc.constantFrom('', ...fragments);
  const splice = fc.tuple(position, fc.nat(12), fragment).map(([at, length, text]) => {
    return (before: string) => before.slice(0, at) + text + before.slice(at + length);
  });
  const wordSwap = fc.tuple(position, fragment).map(([at, text]) => {
    return (before: string) => before.slice(0, at) + before.slice(at).replace(/(?<=[ =\n])[\w./-]+/, () => text);
  });
  const damaged = fc
    .array(fc.oneof(splice, wordSwap), { minLength: 1, maxLength: 3 })
    .map((edits) => Buffer.from(edits.reduce((text, edit) => edit(text), clean)));
  const soup = fc.array(fragment, { maxLength: 30 }).map((parts) => Buffer.from(parts.join('')));
  return fc.oneof(
    { arbitrary: damaged, weight: 8 },
    { arbitrary: soup, weight: 1 },
    { arbitrary: fc.uint8Array(), weight: 1 },
  );
}
