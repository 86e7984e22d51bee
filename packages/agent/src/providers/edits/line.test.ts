import { readFileSync, statSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { rootedMachine } from '../rooted-machine.fixture.ts';

test.each([
  ['new text that no longer fits its match', 'a\nold\nb\n', { line: 'new', match: '^old' }, 'a\nnew\nb\n'],
  ['several matches', 'k=1\nx\nk=2\n', { line: 'k=3', match: '^k=' }, 'k=3\nx\n'],
  ['a match beside the line', 'k=1\nx\nk=3\n', { line: 'k=3', match: '^k=' }, 'x\nk=3\n'],
  ['an anchor, and the line elsewhere', 'x\n[a]\n', { line: 'x', insert_after: '^\\[a' }, 'x\n[a]\n'],
  ['the last anchor above', 'a\na\nb\n', { line: 'x', insert_after: 'a' }, 'a\na\nx\nb\n'],
  ['the first anchor below', 'b\na\na\n', { line: 'x', insert_before: 'a' }, 'b\nx\na\na\n'],
  ['an anchor that is missing', 'b\n', { line: 'x', insert_before: 'a' }, 'b\nx\n'],
  ['only a commented copy', '#x\n# x\n', { line: 'x' }, '#x\n# x\nx\n'],
  ['text that looks like a pattern', 'ab\n', { line: '.* $&', match: 'a' }, '.* $&\n'],
  ['CRLF', 'a\r\nk=1\r\n', { line: 'k=2', match: '=1$' }, 'a\r\nk=2\r\n'],
  ['CRLF and no final newline', 'a\r\nb', { line: 'x' }, 'a\r\nb\r\nx\r\n'],
  ['no final newline', 'a', { line: 'x' }, 'a\nx\n'],
  ['a last line without newline', 'a\nk=1', { line: 'k=2', match: '^k' }, 'a\nk=2'],
  ['a byte order mark', '\uFEFFk=1\n', { line: 'k=2', match: '^k' }, '\uFEFFk=2\n'],
  ['removing every copy', 'x\na\nx\nx', { line: 'x', state: 'absent' }, 'a\n'],
])('with %s', async (_title, before, spec, after) => {
  const machine = rootedMachine({ '/f': before });
  await machine.converge('line', 'x', { path: '/f', ...spec });
  expect(machine.read('/f')).toBe(after);
});

test('bytes that are not UTF-8 are kept, and a binary file is refused', async () => {
  const machine = rootedMachine({ '/f': Buffer.from('caf\xe9\n', 'latin1'), '/utf16': Buffer.from('a\n', 'utf16le') });
  await machine.converge('line', 'x', { path: '/f', line: 'thé' });
  expect(readFileSync(machine.real('/f')).toString('latin1')).toBe('caf\xe9\nth\xc3\xa9\n');
  expect((await machine.enforce('line', 'x', { path: '/utf16', line: 'x' })).error).toMatch(/not text/);
});

test('a link stays a link, and the file keeps its mode', async () => {
  const machine = rootedMachine({ '/real/f': 'a\n' });
  machine.sh('chmod 640 real/f; ln -s /real/f link');
  await machine.batch('line', { x: { path: '/link', line: 'x' }, y: { path: '/real/f', line: 'y' } });
  expect([machine.sh('readlink link'), machine.read('/real/f'), machine.modeOf('/real/f')]).toEqual([
    '/real/f\n',
    'a\nx\ny\n',
    '640',
  ]);
});

test('a missing file is made only on request, and is no failure where the line is to be absent', async () => {
  const machine = rootedMachine();
  expect((await machine.enforce('line', 'x', { path: '/d/f', line: 'x' })).error).toMatch(/Set "create: true"/);
  expect(await machine.enforce('line', 'x', { path: '/d/f', line: 'x', state: 'absent', create: true })).toEqual({});
  expect(machine.list('/')).toEqual([]);
  await machine.converge('line', 'x', { path: '/d/f', line: 'x', create: true });
  expect(machine.read('/d/f')).toBe('x\n');
});

test('a preview is a plan when an earlier step makes the file', async () => {
  const machine = rootedMachine({}, { planned: (thing) => thing === 'path:/f' });
  expect(await machine.preview('line', 'x', { path: '/f', line: 'x' })).toMatchObject({ action: 'create' });
});

test('a revert puts back what was replaced, among what others have written since', async () => {
  const machine = rootedMachine({ '/f': 'a\n#Port 22\nb\nPort 2222\n' });
  const { inverse = {}, diff } = await machine.converge('line', 'x', { path: '/f', line: 'Port 1', match: 'Port' });
  expect(diff).toBe('--- /f\n+++ /f\n@@ -2,1 +2,1 @@\n-#Port 22\n+Port 1\n@@ -4,1 +3,0 @@\n-Port 2222');
  machine.write('/f', `top\n${machine.read('/f')}end\n`);
  await machine.converge('line', 'x', inverse);
  expect(machine.read('/f')).toBe('top\na\n#Port 22\nb\nPort 2222\nend\n');
});

describe('many edits of one file', () => {
  test('are one write, and each sees the ones before it', async () => {
    const machine = rootedMachine({ '/f': '' });
    const edit = { path: '/f', validate: 'test -s %s' };
    const lines = Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`n${n}`, { ...edit, line: `${n}` }]));
    const outcomes = await machine.batch('line', { ...lines, late: { ...edit, line: 'x', insert_after: '^0$' } });
    expect(outcomes.filter(({ action, error }) => action !== 'create' || error)).toEqual([]);
    expect(machine.read('/f')).toMatch(/^0\nx\n1\n.*\n1999\n$/s);
    expect(machine.commands.map(({ argv }) => argv[0])).toEqual(['/bin/sh', 'cp']);
  });

  test('the one that the validator rejects fails alone', async () => {
    const machine = rootedMachine({ '/f': '' });
    const specs = ['a', 'b', 'bad', 'c', 'd'].map((line) => [line, { path: '/f', line, validate: '! grep bad %s' }]);
    const outcomes = await machine.batch('line', Object.fromEntries(specs));
    expect(outcomes.map(({ error }) => error !== undefined)).toEqual([false, false, true, false, false]);
    expect(machine.read('/f')).toBe('a\nb\nc\nd\n');
  });

  test('none is written when all are in place', async () => {
    const machine = rootedMachine({ '/f': 'a\nb\n' });
    const { ino } = statSync(machine.real('/f'));
    expect(await machine.batch('line', { a: { path: '/f', line: 'a' }, b: { path: '/f', line: 'b' } })).toEqual([
      {},
      {},
    ]);
    expect(statSync(machine.real('/f')).ino).toBe(ino);
  });
});

test('further matches that go are named as a removal, and the one that is replaced is not', async () => {
  const machine = rootedMachine({ '/one': 'k=1\n', '/three': 'k=1\nk=2\nx\nk=3\n' });
  const preview = (path: string) => machine.preview('line', 'x', { path, line: 'k=0', match: '^k=' });
  expect((await preview('/one')).removes).toBeUndefined();
  expect(await preview('/three')).toMatchObject({ action: 'update', removes: ['2 other lines of /three'] });
});
