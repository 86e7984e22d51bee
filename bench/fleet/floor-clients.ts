// The floor's clients. Like the agents, they check the server's certificate and share one TLS context.
import { once } from 'node:events';
import { secureContextFor } from '@trueup/shared/outbound/authorities';
import pLimit from 'p-limit';
import { WebSocket } from 'ws';
import { handshakesAtOnce } from './paced-dial.ts';
import { serveCalls } from './remote-calls.ts';

const methods = {
  async connect(count: number, port: number, ca: string): Promise<void> {
    const trust = { secureContext: secureContextFor(ca) };
    await pLimit(handshakesAtOnce).map(Array.from({ length: count }), async () => {
      const socket = new WebSocket(`wss://127.0.0.1:${port}`, { ...trust, perMessageDeflate: false });
      socket.on('message', (data, binary) => socket.send(data, { binary }));
      await once(socket, 'open');
    });
  },
};

export type FloorClients = typeof methods;
serveCalls(methods);
