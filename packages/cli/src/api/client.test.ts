import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from './client.ts';
import { readText } from './exchange.ts';
import { followEvents } from './follow-events.ts';
import { followed } from './follow-servers.ts';
import { longExchange } from './long-exchange.ts';

// What a real server does is tested end to end. These are answers that it gives only at scale, or through a proxy.
async function clientOf(answer) {
  const server = createServer((request, response) => answer(new URL(request.url, 'http://x').searchParams, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return new Client({ url: `http://127.0.0.1:${server.address().port}/`, token: 'token' });
}

test('a list follows its cursor to the end, or stops at the number asked for', async () => {
  const client = await clientOf((query, response) => {
    const from = Number(query.get('cursor'));
    const hosts = [from, from + 1].slice(0, Number(query.get('limit')));
    response.end(JSON.stringify({ hosts, nextCursor: from < 4 ? `${from + 2}` : undefined }));
  });
  expect(await client.list('GET /hosts', {}, (page) => page.hosts)).toEqual([0, 1, 2, 3, 4, 5]);
  expect(await client.list('GET /hosts', {}, (page) => page.hosts, 3)).toEqual([0, 1, 2]);
});

test.each(['', '.', '..'])('the name "%s" never reaches another route', async (host) => {
  const client = await clientOf((_query, response) => response.end('{}'));
  await expect(client.call('DELETE /hosts/:host', { params: { host } })).rejects.toThrow('is not a valid host.');
});

test.each([200, 302, 502])('a web page with status %i is one sentence', async (status) => {
  const client = await clientOf((_query, response) => response.writeHead(status).end('<html>'));
  await expect(client.call('GET /hosts')).rejects.toThrow(`did not answer like a Trueup server (HTTP ${status}).`);
});

test('a stream that is refused is asked for again, and its follower hears why, and of events that are gone', async () => {
  let asked = 0;
  const refusal = JSON.stringify({ status: 429, code: 'rate-limited', detail: 'Too many.' });
  const client = await clientOf((_query, response) => {
    if (++asked <= 2) response.writeHead(429).end(refusal);
    else response.write(': missed\n\ndata: {"id":9}\n\n');
  });
  const heard = [];
  const stop = new AbortController();
  const listener = { onLost: ({ message }) => heard.push(message), onMissed: () => heard.push('missed') };
  for await (const { id } of followEvents(client, { after: 7 }, stop.signal, listener))
    if (heard.push(id)) stop.abort();
  expect(heard).toEqual(['Too many.', 'missed', 9]);
});

test('a stream that breaks in the middle of an event resumes after the last whole one', async () => {
  const asked = [];
  const client = await clientOf((query, response) => {
    asked.push(query.get('after'));
    if (asked.length === 1) response.end(': hello\r\n\r\nid: 8\r\ndata: {"id":\r\ndata: 8}\r\n\r\ndata: {"id":9}\n');
    else if (asked.length === 2) response.writeHead(503).end();
    else response.write('data: {"id":9}\n\n');
  });
  const seen = [];
  const stop = new AbortController();
  for await (const { id } of followEvents(client, { after: 7 }, stop.signal)) if (seen.push(id) === 2) stop.abort();
  expect({ seen, asked }).toEqual({ seen: [8, 9], asked: ['7', '8', '8'] });
});

test('a write whose answer is lost is not sent to another server', async () => {
  const seen = [];
  const serverOf = (name) =>
    clientOf((_query, response) => {
      seen.push(`${response.req.method} ${name}`);
      if (name === 'away') response.writeHead(503).end();
      else if (response.req.method === 'GET') response.end('{}');
      else response.destroy();
    });
  const [url, ...otherUrls] = (await Promise.all(['away', 'next', 'last'].map(serverOf))).map(
    ({ config }) => config.url,
  );
  const client = new Client({ url, otherUrls, token: 'token' });
  await expect(client.call('DELETE /hosts/:host', { params: { host: 'web' } })).rejects.toThrow("Can't reach");
  expect(seen).toEqual(['GET away', 'GET next', 'DELETE next']);
});

test('a refusal is not taken to another server, and when none answers each is named', async () => {
  const refusing = await clientOf((_query, response) => response.writeHead(403).end('{"detail":"No."}'));
  const otherUrls = ['http://127.0.0.1:1'];
  await expect(new Client({ ...refusing.config, otherUrls }).call('GET /hosts')).rejects.toThrow(/^No\.$/);
  await expect(new Client({ url: 'http://127.0.0.1:2', otherUrls, token: 'token' }).call('GET /hosts')).rejects.toThrow(
    /127\.0\.0\.1:2: .*\n.*127\.0\.0\.1:1: /,
  );
});

const [a, b, c] = ['https://a.test', 'https://b.test', 'https://c.test'];
test.each([
  ['learns of a new server', { url: `${a}/` }, [b, a], { url: `${a}/`, otherUrls: [b] }],
  ['drops one that is gone', { url: a, otherUrls: [b] }, [a], { url: a }],
  ['moves on when its own is gone', { url: a, otherUrls: [b] }, [c, b], { url: b, otherUrls: [c] }],
  ['stays as it is when only the order differs', { url: a, otherUrls: [c, b] }, [b, a, c], undefined],
  ['is not led around its tunnel', { url: 'https://localhost:9000' }, [a, b], undefined],
  ['is not led to plain HTTP', { url: a }, [a, 'http://b.test', 'nonsense'], undefined],
])('a login %s', (_name, login, offered, expected) => {
  expect(followed(login, offered)).toEqual(expected);
});

test('a login keeps a server that has not been heard from, and gains none', () => {
  expect(followed({ url: a, otherUrls: [b] }, [b], [a, c])).toBeUndefined();
  expect(followed({ url: a, otherUrls: [b] }, [a, c], [b])).toEqual({ url: a, otherUrls: [b, c] });
});

const write = { method: 'POST', path: '/slow', patienceMs: 0 };

test.each([
  ['before it answers', () => {}],
  ['in the middle of its answer', (_query, response) => response.req.method === 'POST' && response.write('half')],
])('a write ends when its server freezes %s', async (_when, answer) => {
  const { config } = await clientOf(answer);
  await expect(longExchange(config, write, 200).then((response) => readText(config, response))).rejects.toThrow(
    'has answered nothing for 200ms. It may have done what was asked',
  );
});

test('a slow write goes on for as long as its server answers anything', async () => {
  const asked = [];
  const { config } = await clientOf((_query, response) => {
    if (asked.push(response) > 1) response.writeHead(404).end();
    if (asked.length === 7) asked[0].end('done');
  });
  expect(await readText(config, await longExchange(config, write, 2000))).toBe('done');
});
