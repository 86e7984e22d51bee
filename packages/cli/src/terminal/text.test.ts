import fc from 'fast-check';
import { expect, test } from 'vitest';
import { table } from './table.ts';
import { hanging, red, render, renderJson } from './text.ts';

const hostile = fc.string({ unit: fc.constantFrom(...'a \x1b\x07\x08\r\n\x7f\x9b\u202e\u2028[2J"\\é') });
const actsOnTerminal = /[\p{Cc}\u202e\u2028]/u;

test('no text can drive the terminal or start a line of its own', () => {
  fc.assert(fc.property(hostile, (text) => !actsOnTerminal.test(render(red([text]), false))));
  expect(render('a\x1b[2Jb\r\n\tc', true)).toBe('a\\u001b[2Jb\\r\\n\tc');
});

test('JSON is as harmless, and parses to the same value', () => {
  fc.assert(
    fc.property(hostile, (text) => {
      expect(renderJson({ text })).not.toMatch(actsOnTerminal);
      expect(JSON.parse(renderJson({ text }, 2))).toEqual({ text });
    }),
  );
});

test("a message's further lines are indented", () => {
  const lines = hanging('web-1  ', 'failed\n3 hosts converged.\n').map((line) => render(line, false));
  expect(lines).toEqual(['web-1  failed', '    3 hosts converged.']);
});

test('columns line up whatever their colours, and an empty one is left out', () => {
  const rows = [
    { name: 'a', state: red('failed') },
    { name: 'web-100', state: 'ok' },
  ];
  const lines = table(rows, { STATE: (row) => row.state, NOTE: () => '', HOST: (row) => row.name });
  expect(lines.map((line) => render(line, false))).toEqual(['STATE   HOST', 'failed  a', 'ok      web-100']);
  expect(render(lines[1], true)).toBe('\x1b[31mfailed\x1b[39m  a');
});
