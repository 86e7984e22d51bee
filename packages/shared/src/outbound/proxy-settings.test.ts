import { expect, test } from 'vitest';
import { basicLogin } from './login.ts';
import { noProxyForPrograms } from './no-proxy-for-programs.ts';
import { parseProxy, proxyFor, urlWithLogin } from './proxy-settings.ts';

test.each([
  ['proxy.example:3128', 'http://proxy.example:3128'],
  [' "HTTP://Proxy.Example:3128/"\r\n', 'http://proxy.example:3128'],
  ['https://proxy.example', 'https://proxy.example:443'],
  ['proxy.example', 'http://proxy.example:80'],
  ['me:pw@[2001:db8::1]:8080', 'http://[2001:db8::1]:8080'],
])('%j is the proxy %s', (text, address) => {
  expect(parseProxy(text, 'https_proxy').address).toBe(address);
});

test.each([
  ['me:p@ss:w/o#r?d', 'me:p@ss:w/o#r?d'],
  ['me:p%40ss%25', 'me:p@ss%'],
  ['CORP\\kim:100% sure', 'CORP\\kim:100% sure'],
  ['kim@corp.example:pä$$', 'kim@corp.example:pä$$'],
  ['me:$&$1', 'me:$&$1'],
  ['token', 'token:'],
])('the login %s is sent as %s, also by a program that is given it', (written, sent) => {
  const proxy = parseProxy(`http://${written}@proxy.example:3128`, 'https_proxy');
  const header = `Basic ${Buffer.from(sent).toString('base64')}`;
  expect([proxy.address, basicLogin(proxy)]).toEqual(['http://proxy.example:3128', header]);
  expect(basicLogin(new URL(urlWithLogin(proxy)))).toBe(header);
});

test.each([
  ['socks5h://me:hush@proxy.example:1080', /^ALL_PROXY names a SOCKS proxy/],
  ['ftp://proxy.example', /names no HTTP proxy/],
  ['http://me:hush', /is not an address like/],
  ['http://proxy.example/hush.pac', /is not an address like/],
  ['http://proxy.example:99999', /is not an address like/],
])('%s is refused, and not repeated', (text, message) => {
  const choose = () => proxyFor(new URL('https://a.example'), { ALL_PROXY: text });
  expect(choose).toThrow(message);
  expect(choose).not.toThrow(/hush/);
  expect(proxyFor(new URL('https://a.example'), { ALL_PROXY: text, no_proxy: 'a.example' })).toBeUndefined();
});

test.each([
  ['https', { https_proxy: 'a', HTTPS_PROXY: 'b', all_proxy: 'c' }, 'https_proxy'],
  ['https', { https_proxy: ' ', HTTPS_PROXY: 'b', all_proxy: 'c' }, 'HTTPS_PROXY'],
  ['https', { http_proxy: 'a', ALL_PROXY: 'c' }, 'ALL_PROXY'],
  ['https', { http_proxy: 'a' }, undefined],
  ['http', { https_proxy: 'a', HTTP_PROXY: 'b' }, 'HTTP_PROXY'],
  ['http', { http_proxy: 'a', NO_PROXY: 'example' }, undefined],
])('%s with %j goes by %s', (scheme, variables, source) => {
  expect(proxyFor(new URL(`${scheme}://a.example`), variables)?.source).toBe(source);
});

test.each([
  ['', 'localhost a.localhost 127.0.0.1 127.9.9.9 [::1] [::ffff:127.0.0.1] 169.254.169.254', 'a.example 10.0.0.1'],
  ['corp.example', 'corp.example a.b.corp.example CORP.example.', 'mycorp.example corp.example.org'],
  [' .corp.example , *.Lab.example.;x ', 'corp.example a.corp.example a.lab.example x', 'example'],
  ['a.example *', 'b.example 10.0.0.1', ''],
  ['a.example:8443,b.example:443', 'a.example:8443 b.example', 'a.example b.example:8443'],
  ['10.0.0.0/8,192.168.1.7,172.16.*', '10.2.3.4:81 192.168.1.7 172.16.0.1', '11.0.0.1 192.168.1.70 172.160.0.1'],
  ['fd00::/8 2001:db8:0::1 [2001:db8::2]:8443', '[fd12::1] [2001:db8::1] [2001:db8::2]:8443', '[2001:db8::2]'],
  ['https://a.example/', 'a.example', 'b.example'],
  ['0.1,10.0.0.0/33,10.0.0.0/x,.,<local>', '', '10.0.0.1 a.example'],
])('no_proxy=%j covers %s, and not %s', (no_proxy, direct, proxied) => {
  const hosts = `${direct} ${proxied}`.split(' ').filter(Boolean);
  const through = hosts.filter((host) => proxyFor(new URL(`https://${host}`), { https_proxy: 'proxy', no_proxy }));
  expect(through.join(' ')).toBe(proxied);
});

test('other programs get the list in the spelling that they share, and with loopback', () => {
  expect(noProxyForPrograms('*.Corp.example; 10.1.*, [fd00::1] localhost')).toBe(
    '.corp.example,10.1.0.0/16,fd00::1,localhost,127.0.0.1,127.0.0.0/8,::1,169.254.169.254',
  );
  expect(noProxyForPrograms('a.example, *')).toBe('*');
});
