import { buffer } from 'node:stream/consumers';
import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { rootedMachine } from '../providers/rooted-machine.fixture.ts';
import { download } from './http.ts';
import { startWebServer } from './web-server.fixture.ts';

const body = Buffer.alloc(3_000_000, 'release ');
const digest = sha256(body);

const startMirror = () =>
  startWebServer(({ url = '' }, response) => {
    const location = { '/moved': '/tool', '/loop': '/loop', '/local': 'file:///etc/hostname' }[url];
    if (location) response.writeHead(302, { location }).end();
    else if (url === '/tool') response.end(body);
    else if (url === '/other') response.end('something else');
    else if (url === '/cut') response.writeHead(200, { 'content-length': 100 }).write('x', () => response.destroy());
    else if (url === '/stalls') response.write('x');
    else if (url !== '/silent') response.writeHead(404).end();
  });

test('a file is downloaded through a redirect, once, and not for a preview', async () => {
  const [machine, mirror] = [rootedMachine(), await startMirror()];
  const spec = { url: `${mirror.url}/moved`, sha256: digest.toUpperCase(), mode: '0755' };
  expect(await machine.preview('file', '/bin/tool', spec)).toMatchObject({ action: 'create' });
  await machine.converge('file', '/bin/tool', spec);
  expect(sha256(machine.read('/bin/tool'))).toBe(digest);
  expect(mirror.requests).toEqual(['/moved', '/tool']);
});

test.each([
  ['/other', /has the SHA-256 [0-9a-f]{64}, not/],
  ['/missing?token=hush', /\/missing: the server answered 404/],
  ['/loop', /redirects more than 10 times/],
  ['/local', /redirects to a file: address/],
  ['/cut', /Can't download/],
])('a download from %s fails, and the old file stays', async (path, error) => {
  const [machine, mirror] = [rootedMachine({ '/tool': 'old' }), await startMirror()];
  const url = mirror.url.replace('//', '//me:hush@') + path;
  const outcome = await machine.enforce('file', '/tool', { url, sha256: digest, validate: 'touch validated # %s' });
  expect(outcome.error).toMatch(error);
  expect(JSON.stringify(outcome)).not.toContain('hush');
  expect([machine.read('/tool'), machine.list('/')]).toEqual(['old', ['tool']]);
});

test.each(['/silent', '/stalls'])('a server that goes quiet at %s is given up', async (path) => {
  const source = { url: (await startMirror()).url + path, sha256: digest };
  await expect(buffer(download(source, new AbortController().signal, 100))).rejects.toThrow(/went silent/);
});
