import { expect, test } from 'vitest';
import { chooseProxy } from './keep-proxy.ts';

const both = (url: string, no_proxy = '') => ({ http_proxy: url, https_proxy: url, no_proxy });
const kept = both('http://old:1', '.corp');
const shell = { HTTPS_PROXY: 'shell:2', NO_PROXY: 'a, b' };

test.each([
  ['nothing', {}, undefined, {}, undefined],
  ['a second install', {}, kept, undefined, kept],
  ['the variables', {}, undefined, shell, { https_proxy: 'http://shell:2', no_proxy: 'a,b' }],
  ['the flag over them', { proxy: 'me:p@ss@new:3' }, undefined, shell, both('http://me:p%40ss@new:3', 'a,b')],
  ['a variable that names SOCKS', {}, undefined, { all_proxy: 'socks5://a:1' }, undefined],
  ['another proxy', { proxy: 'new:3' }, kept, undefined, both('http://new:3', '.corp')],
  ['another list', { noProxy: '' }, kept, undefined, both('http://old:1')],
  ['none', { proxy: 'none' }, kept, shell, {}],
  ['none, and then a second install', {}, {}, undefined, {}],
])('what is kept after %s', (_name, flags, before, environment, after) => {
  expect(chooseProxy(flags, before, environment)).toEqual(after);
});

test('what would not work is refused before it is kept', () => {
  expect(() => chooseProxy({ noProxy: 'a' })).toThrow('needs --proxy');
  expect(() => chooseProxy({ proxy: 'socks5://a:1' })).toThrow('--proxy names a SOCKS proxy');
});
