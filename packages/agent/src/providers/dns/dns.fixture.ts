import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { systemClock } from '@trueup/shared/clock';
import { onTestFinished } from 'vitest';
import { drive } from '../contract/drive.ts';
import { standaloneContext } from '../contract/standalone-context.ts';
import { createDnsRecordProvider } from './dns-record.ts';

/** The provider, with no resolver unless the test gives one. */
export function dnsDriver({ network = {}, skewMs = 0, signal = new AbortController().signal } = {}) {
  const provider = createDnsRecordProvider({ resolvers: () => [], port: 1, timeoutMs: 60_000, ...network });
  const clock = { ...systemClock, now: () => Date.now() + skewMs };
  const context = { ...standaloneContext({ root: '/', stateDir: '/nonexistent' }), clock, signal };
  const run = (mode) => (resources) =>
    drive(provider, context, {
      type: 'dns_record',
      mode,
      resources: resources.map(({ name, ...spec }) => ({ name, spec })),
    });
  return { provider, context, enforce: run('enforce'), preview: run('preview') };
}

export function frame(message: Buffer) {
  return Buffer.concat([Buffer.from([message.length >> 8, message.length]), message]);
}

export function onMessages(socket: Socket, receive: (message: Buffer) => void) {
  let unread = Buffer.alloc(0);
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE(0)) {
      const end = 2 + unread.readUInt16BE(0);
      receive(unread.subarray(2, end));
      unread = unread.subarray(end);
    }
  });
}

/** Listens on loopback until the test ends, and gives the address. */
export async function listen(accept: (socket: Socket) => void) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    accept(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function kindOf(request: Buffer) {
  if (request[2] >> 3 === 5) return request.readUInt16BE(8) > 0 ? 'update' : 'prerequisite';
  return request.readUInt16BE(request.indexOf(0, 12) + 1) === 252 ? 'transfer' : 'query';
}

/** Stands before a real server. It counts requests, and `meddle` may change a reply, or swallow it by giving none. */
export async function relayTo(port: number, meddle = (reply: Buffer, _kind: string, _client: Socket) => reply) {
  const counts = { update: 0, prerequisite: 0, transfer: 0, query: 0 };
  const address = await listen((client) => {
    const kinds = new Map<number, string>();
    const server = connect({ port, host: '127.0.0.1', noDelay: true }).on('close', () => client.end());
    client.on('close', () => server.destroy());
    onMessages(client, (request) => {
      kinds.set(request.readUInt16BE(0), kindOf(request));
      counts[kindOf(request)]++;
      server.write(frame(request));
    });
    onMessages(server, (reply) => {
      const passed = meddle(Buffer.from(reply), kinds.get(reply.readUInt16BE(0)), client);
      if (passed) client.write(frame(passed));
    });
  });
  return { address, counts };
}
