import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { expect, onTestFinished, test } from 'vitest';
import { createAuthority, createServerCertificate } from '../trust/certificates.ts';
import { networkOf } from './peer.ts';
import { UnauthenticatedSockets } from './unauthenticated-sockets.ts';

const authority = await createAuthority(Date.now());
const { certificate, privateKey } = await createServerCertificate(authority, ['127.0.0.1'], Date.now());

/** A server that never answers. Whoever asks for /login is authenticated. */
async function startServer(most?: number) {
  const seen = { connections: 0, requests: 0 };
  const server = createServer({ cert: certificate, key: privateKey }, (request) => {
    seen.requests++;
    if (request.url === '/login') unauthenticated.markAuthenticated(request.socket);
  }).on('connection', () => seen.connections++);
  let timer = { ms: 0, callback: () => {} };
  const after = (ms, callback) => {
    timer = { ms, callback };
    return () => {};
  };
  const unauthenticated = new UnauthenticatedSockets(server, { ...systemClock, after }, most);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const to = { port: server.address().port, host: '127.0.0.1', ca: authority.certificate };
  const kept = (socket) => {
    onTestFinished(() => void socket.destroy());
    return socket.on('error', () => {}).resume();
  };
  return {
    seen,
    tcp: (localAddress = '127.0.0.1') => kept(connect({ ...to, localAddress })),
    async tls(text: string) {
      const socket = kept(connectTls(to));
      await once(socket, 'secureConnect');
      socket.write(text);
      return socket;
    },
    pass(ms: number) {
      for (let left = ms; left > 0; left -= timer.ms) timer.callback();
    },
  };
}

test('an unauthenticated connection that idles or trickles is dropped in time, but not one that has authenticated or owed an answer', async () => {
  const { seen, tcp, tls, pass } = await startServer();
  const post = (path: string) => `POST ${path} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n`;
  const slow = [tcp(), await tls(''), await tls('GET / HTTP/1.1\r\nHo'), await tls(post('/'))];
  const patient = [await tls(post('/login')), await tls('GET / HTTP/1.1\r\nHost: a\r\n\r\n')];
  await expect.poll(() => seen).toEqual({ connections: 6, requests: 3 });

  pass(limits.unauthenticatedMs * 0.9);
  slow[2].write('s');
  slow[3].write('x');
  pass(limits.unauthenticatedMs * 0.2);

  await expect.poll(() => slow.map(({ closed }) => closed)).toEqual([true, true, true, true]);
  expect(patient.map(({ closed }) => closed)).toEqual([false, false]);
});

test('when there are too many unauthenticated connections, the address that has most makes room', async () => {
  const { seen, tcp } = await startServer(4);
  const other = tcp('127.0.0.2');
  await expect.poll(() => seen.connections).toBe(1);

  const flood = Array.from({ length: 20 }, () => tcp());

  await expect.poll(() => flood.filter(({ closed }) => !closed)).toHaveLength(3);
  expect(other.closed).toBe(false);
});

test('an unauthenticated connection cannot queue requests without end', async () => {
  const { tls } = await startServer();

  const socket = await tls('GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(limits.unauthenticatedRequests + 1));

  await expect.poll(() => socket.closed).toBe(true);
});

test('addresses count by IPv4 address or IPv6 /64', () => {
  expect(['::ffff:192.0.2.1', '2001:db8::1', '2001:0DB8:0:0:1:2:3:4', '::1'].map(networkOf)).toEqual([
    '192.0.2.1',
    '2001:db8:0:0::/64',
    '2001:db8:0:0::/64',
    '0:0:0:0::/64',
  ]);
});
