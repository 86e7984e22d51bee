import type { Socket as TcpSocket } from 'node:net';
import { limits } from '@trueup/shared/limits';
import { agentPaths } from '@trueup/shared/protocol/transport';
import WebSocket from 'ws';
import { addressOf, HttpRefusal, timedOut, tlsOptions } from './http-request.ts';
import type { Dial } from './transport.ts';

/** An address that drops packets is given up early. A server that is only slow gets the handshake's longer timeout. */
const connectMs = 10_000;
const closeMs = 1000;

export const dialWebSocket: Dial = ({ url, ca }, listener) => {
  let cause: Error | undefined;
  let tcp: TcpSocket | undefined;
  const fail = (error: Error): void => {
    cause ??= error;
    socket.terminate();
  };
  const socket = new WebSocket(addressOf(url, agentPaths.connect), {
    ...tlsOptions(ca),
    rejectUnauthorized: true,
    maxPayload: limits.serverMessageBytes,
    perMessageDeflate: false,
    finishRequest(request) {
      request.once('socket', (made) => {
        tcp = made;
      });
      request.end();
    },
  });
  let timer = setTimeout(() => tcp?.connecting && fail(timedOut()), connectMs);

  socket.on('unexpected-response', (_request, response) => fail(new HttpRefusal(url, response)));
  socket.on('open', () => {
    clearTimeout(timer);
    tcp?.on('data', () => listener.onActivity());
  });
  socket.on('message', (data) => listener.onMessage(data.toString()));
  socket.on('error', (error) => {
    cause ??= error;
  });
  socket.on('close', () => {
    clearTimeout(timer);
    listener.onClose(cause);
  });

  return {
    send(text) {
      if (socket.readyState === WebSocket.OPEN) socket.send(text);
    },
    close() {
      if (socket.readyState === WebSocket.CLOSED) return;
      clearTimeout(timer);
      timer = setTimeout(() => socket.terminate(), closeMs);
      socket.close(1000);
    },
  };
};
