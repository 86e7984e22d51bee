import { expect, test } from 'vitest';
import { startWebServer } from '../../host/web-server.fixture.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';

test('each check of a batch has its own verdict', async () => {
  const { url, port } = await startWebServer((request, response) => {
    if (request.url === '/endless') response.write('x');
    else if (request.url !== '/silent') response.writeHead(Number(request.url?.slice(1))).end();
  });
  const closed = await startWebServer(() => {});
  closed.stop();
  const outcomes = await rootedMachine().batch('check', {
    a: { command: ['true'] },
    b: { http: `${url}/302` },
    c: { http: `${url}/endless`, timeout: '2m' },
    d: { tcp: `${port}` },
    e: { tcp: `localhost:${port}` },
    f: { command: 'echo why; false' },
    g: { http: `${url}/503` },
    h: { http: `${url}/silent`, timeout: '100ms' },
    i: { tcp: `${closed.port}` },
    j: { tcp: '99999' },
    k: { http: 'http://' },
  });
  expect(outcomes.slice(0, 5)).toEqual([{}, {}, {}, {}, {}]);
  expect(outcomes.slice(5).map(({ error }) => error)).toEqual([
    'The command exited with status 1:\nwhy',
    `${url}/503 answered 503 Service Unavailable.`,
    `Can't reach ${url}/silent: no answer within 100ms.`,
    `Can't reach ${closed.port}: connection refused (ECONNREFUSED).`,
    expect.stringMatching(/^Can't reach 99999: .*65536/),
    "Can't reach http://: Invalid URL.",
  ]);
});

test('it tries again until it holds, and no further', async () => {
  const machine = rootedMachine();
  const command = 'echo >> tries; test $(wc -l < tries) -ge 2';
  expect(await machine.enforce('check', 'x', { command, retries: 5 })).toEqual({});
  expect(machine.read('/tries')).toBe('\n\n');
});

test('a shutdown ends the retries', async () => {
  const shutdown = new AbortController();
  const server = await startWebServer(() => shutdown.abort());
  const machine = rootedMachine({}, { signal: shutdown.signal });
  expect((await machine.enforce('check', 'x', { http: server.url, retries: 1000 })).error).toMatch(/Can't reach/);
  expect(server.requests).toHaveLength(1);
});
