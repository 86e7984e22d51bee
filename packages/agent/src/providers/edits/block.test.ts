import { expect, test } from 'vitest';
import { rootedMachine } from '../rooted-machine.fixture.ts';

const [begin, end] = ['# BEGIN trueup app', '# END trueup app'];
const longerName = `${begin}2\nother\n${end}2\n`;

test.each([
  ['a new block', 'a', { content: 'x\ny' }, `a\n${begin}\nx\ny\n${end}\n`],
  ['a block in the middle', `a\n${begin}\nold\n${end}\nb\n`, { content: 'x\n' }, `a\n${begin}\nx\n${end}\nb\n`],
  ['indented markers', `  ${begin}\n  ${end}\n`, { content: 'x' }, `  ${begin}\nx\n  ${end}\n`],
  ['CRLF', 'a\r\n', { content: 'x\ny\n' }, `a\r\n${begin}\r\nx\r\ny\r\n${end}\r\n`],
  ['no content', '', { content: '' }, `${begin}\n${end}\n`],
  ['a block with a longer name', longerName, { content: 'x' }, `${longerName}${begin}\nx\n${end}\n`],
  ['XML', '', { content: 'x', comment: '<!--' }, '<!-- BEGIN trueup app -->\nx\n<!-- END trueup app -->\n'],
  ['absent', `a\n${begin}\nx\n${end}\nb\n`, { state: 'absent' }, 'a\nb\n'],
])('with %s', async (_title, before, spec, after) => {
  const machine = rootedMachine({ '/f': before });
  await machine.converge('block', 'app', { path: '/f', ...spec });
  expect(machine.read('/f')).toBe(after);
});

test.each([
  [`${begin}\nx\nprecious\n`, `"${end}" is missing`],
  [`precious\nx\n${end}\n`, `"${begin}" is missing`],
  [`${begin}\nprecious\n${begin}\nx\n${end}\n`, `"${begin}" more than once`],
  [`${end}\nprecious\n${begin}\n`, `"${end}" before`],
])('broken markers are a failure that names the marker, and nothing is lost (%#)', async (before, error) => {
  const machine = rootedMachine({ '/f': before });
  for (const spec of [{ content: 'new' }, { state: 'absent' }]) {
    expect((await machine.enforce('block', 'app', { path: '/f', ...spec })).error).toContain(error);
  }
  expect(machine.read('/f')).toBe(before);
});
