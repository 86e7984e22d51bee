// The floor: a bare ws server over TLS.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import { serveCalls } from './remote-calls.ts';

let message = '';
const clients: WebSocket[] = [];
let onEcho = (): void => {};

const methods = {
  async listen(cert: string, key: string): Promise<number> {
    const server = createServer({ cert, key });
    new WebSocketServer({ server, clientTracking: false }).on('connection', (client) => {
      clients.push(client);
      client.on('message', (echo: Buffer) => {
        assert.equal(echo.length, message.length);
        onEcho();
      });
    });
    await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }), 'listening');
    return (server.address() as AddressInfo).port;
  },

  /** As `roundTrip`, but with one client at a time, so that no messages pile up in memory. */
  async roundTripsInTurn(bytes: number): Promise<void> {
    message = 'x'.repeat(bytes);
    for (const client of clients) {
      await new Promise<void>((resolve) => {
        onEcho = resolve;
        client.send(message);
      });
    }
  },

  /** Sends that much to each client, and resolves when each has sent it back. */
  roundTrip(bytes: number): Promise<void> {
    message = 'x'.repeat(bytes);
    return new Promise((resolve) => {
      let left = clients.length;
      onEcho = () => --left === 0 && resolve();
      for (const client of clients) client.send(message);
    });
  },
};

export type FloorServer = typeof methods;
serveCalls(methods);
