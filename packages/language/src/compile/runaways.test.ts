import { limits } from '@trueup/shared/limits';
import { expect, test } from 'vitest';
import { compileHost, hostOf, loaded, withResources } from './compiler.fixture.ts';
import { createCompiler } from './create-compiler.ts';
import { Runaways } from './runaways.ts';

test('a policy that ran away on many hosts is not paid for on the rest, until some time has passed', async () => {
  let now = 0;
  const runaways = new Runaways({ now: () => now });
  const site = withResources('{ type: file, name: /a, content: plain }');
  const compiler = await loaded(site, [hostOf('a')], createCompiler({ saltKey: 'key', runaways }));
  const runAwayOn = (host: string) => runaways.add({ site: 's', name: 'app', host, message: 'It ran away.' });

  for (let n = 1; n < limits.runawayHosts; n++) runAwayOn(`h${n}`);
  expect(await compileHost(compiler)).toMatchObject([{ outcome: 'rendered' }]);
  runAwayOn('last');
  const message = 'It ran away. That was on h1 and 15 more hosts, so it is not tried here.';
  expect(await compileHost(compiler)).toMatchObject([{ outcome: 'error', message }]);
  now += limits.runawayRetryMs;
  expect(await compileHost(compiler)).toMatchObject([{ outcome: 'rendered' }]);
});
