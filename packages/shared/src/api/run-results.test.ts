import { expect, test } from 'vitest';
import { RunResults } from './run-results.ts';

const host = (name, rest = {}) => ({ name, status: 'succeeded', exitCode: 0, stdout: 'ok\n', stderr: '', ...rest });
const namesIn = (results) => results.groups().map(({ hosts }) => hosts.join());

test('equal results are grouped whenever they came, the largest group first and failures last', () => {
  const results = new RunResults([host('e', { status: 'failed', exitCode: 1 }), host('d', { endedAt: '2026' })]);
  results.add([host('a', { stdout: 'other' }), host('f', { status: 'timed-out' }), host('b'), host('c')]);

  expect(namesIn(results)).toEqual(['b,c,d', 'a', 'f', 'e']);
});

test.each([
  { stdout: 'ok' },
  { stdout: '', stderr: 'ok\n' },
  { stdout: 'o', stderr: 'k\n' },
  { exitCode: 1 },
  { message: 'Late.' },
  { steps: [{ resource: 'package_upgrade:all', status: 'changed', diff: 'curl 1 -> 2' }] },
])('a result that differs by %j stands apart', (difference) => {
  expect(namesIn(new RunResults([host('a'), host('b', difference), host('c')]))).toEqual(['a,c', 'b']);
});

test('outputs whose hashes are equal stay apart', () => {
  const colliding = [host('a', { stdout: 'costarring' }), host('b', { stdout: 'liquid' })];
  expect(namesIn(new RunResults(colliding))).toEqual(['a', 'b']);
});

test("a late result replaces its host's earlier one", () => {
  const results = new RunResults([host('a'), host('b', { status: 'unknown', drained: true })]);
  expect(results.drained()).toEqual(['b']);
  results.add([host('b')]);

  expect([namesIn(results), results.drained()]).toEqual([['a,b'], []]);
});

test('a host that was cancelled before it began is not grouped with one that was cut short', () => {
  const cancelled = { status: 'cancelled', exitCode: null, stdout: '' };
  const results = new RunResults([host('a', cancelled), host('b', { ...cancelled, startedAt: '2026' })]);

  expect(results.groups().map(({ outcome }) => outcome.began)).toEqual([false, true]);
});
