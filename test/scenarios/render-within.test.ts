import { compileHost, loaded } from '@trueup/language/compile/compiler.fixture';
import { expect, test } from 'vitest';
import { renderWithin } from '../../packages/cli/src/sites/time-limits.ts';

test('a regular expression that runs away is stopped', async () => {
  const content = `{{ '${'a'.repeat(60)}!' | regex_search('^(a+)+$') }}`;
  const resources = [{ type: 'file', name: '/a', content }];
  const compiler = await loaded(JSON.stringify({ policies: { app: { target: 'all', resources } } }));
  expect(() => renderWithin(1000, () => compileHost(compiler))).toThrow(/took more than 1s.*backtracks/);
});
