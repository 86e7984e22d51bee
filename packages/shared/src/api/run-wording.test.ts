import { expect, test } from 'vitest';
import { outputLines, paceOf, paramValue, subjectOf } from './run-wording.ts';

test.each([
  [{ type: 'string' }, '007', '007'],
  [{ type: 'string' }, 'true', 'true'],
  [{ type: 'integer' }, '7', 7],
  [{ type: 'integer' }, 'seven', 'seven'],
  [{ type: 'boolean' }, 'false', false],
  [{ type: 'list' }, '["a", 1]', ['a', 1]],
  [{}, '1.10', '1.10'],
  [{ default: 3 }, '4', 4],
  [{ choices: [1, '2'] }, '1', 1],
  [{ choices: [1, '2'] }, '2', '2'],
])('for a parameter %j, %s stands for %j', (param, text, value) => {
  expect(paramValue({ name: 'p', ...param }, text)).toEqual(value);
});

test('a list of arguments is written so that a shell would split it the same way', () => {
  expect(subjectOf({ command: ['echo', 'a b', '', '$HOME'] })).toBe("echo 'a b' '' '$HOME'");
  expect(subjectOf({ command: 'echo $HOME' })).toBe('echo $HOME');
  expect(subjectOf({ task: 'patch', params: { all: true, note: 'a b' } })).toBe("task patch all=true note='a b'");
});

test('the pace names only what makes a difference', () => {
  const terms = { command: 'true', batch: 3, maxFailed: 0, drain: false, timeout: '10m' };

  expect(paceOf(terms, 1)).toBe('As root, for up to 10m.');
  expect(paceOf(terms, 3)).toBe('As root, all at once, for up to 10m each.');
  expect(paceOf({ ...terms, user: 'www' }, 9)).toBe(
    'As www, 3 hosts at a time, for up to 10m each. The first failure stops it.',
  );
  expect(paceOf({ ...terms, maxFailed: 9 }, 9)).toMatch(/each\. Failures don't stop it\.$/);
  expect(paceOf({ ...terms, spread: 'zone' }, 3)).toMatch(/^As root, one zone at a time, for /);
});

test('a carriage return is dropped only at the end of a line', () => {
  expect(outputLines('a\r\n\r\nb\rc\n')).toEqual(['a', '', 'b\rc']);
});
