import { expect, test } from 'vitest';
import { proxyVariablesFor, withoutProxyPassword } from './host-proxy.ts';

const agents = { HTTPS_PROXY: 'me:p@ss@proxy:3128', no_proxy: 'corp' };

test.each([
  [{}, agents, ['https_proxy', 'HTTPS_PROXY', 'no_proxy', 'NO_PROXY']],
  [{ NO_PROXY: 'mine' }, agents, ['https_proxy', 'HTTPS_PROXY']],
  [{ HTTPS_PROXY: 'mine:1' }, agents, []],
  [{ http_proxy: '' }, agents, []],
  [{}, { ...agents, no_proxy: '*' }, []],
  [{}, { no_proxy: 'corp' }, []],
  [{}, { all_proxy: 'socks5://proxy' }, []],
])('a command with %j, of an agent with %j, gets %j', (own, variables, names) => {
  expect(Object.keys(proxyVariablesFor(own, variables))).toEqual(names);
});

test('the password is hidden in a URL, escaped or not, and other text is left alone', () => {
  const text = `${proxyVariablesFor({}, agents).https_proxy} me:p@ss@proxy p@ss`;
  expect(withoutProxyPassword(text, agents)).toBe('http://me:***@proxy:3128 me:***@proxy p@ss');
});
