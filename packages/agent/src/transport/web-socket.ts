import type { Socket as TcpSocket } from 'node:net';
import { limits } from '@trueup/shared/limits';
import { type ProxyError, timedOut } from '@trueup/shared/outbound/failures';
import { routeTo } from '@trueup/shared/outbound/route';
import { agentPaths } from '@trueup/shared/protocol/transport';
import WebSocket from 'ws';
import { addressOf, HttpRefusal } from './http-request.ts';
import type { Dial } from './transport.ts';

/** An address that drops packets is given up early. A server that is only slow gets the handshake's longer timeout. */
const connectMs = 10_000;
const closeMs = 1000;

export const dialWebSocket: Dial = ({ url, ca }, listener) => {
  const opening = new AbortController();
  let bypassed: ProxyError | undefined;
  const onBypass = (failure: ProxyError): void => {
    bypassed = failure;
  };
  const { proxy, options } = routeTo(new URL(url), { ca, connectMs, onBypass, signal: opening.signal });
  let cause: Error | undefined;
  let tcp: TcpSocket | undefined;
  const fail = (error: Error): void => {
    cause ??= error;
    socket.terminate();
  };
  const socket = new WebSocket(addressOf(url, agentPaths.connect), {
    ...(options as WebSocket.ClientOptions),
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
    listener.onRoute?.(bypassed ? { bypassed } : { proxy: proxy?.address });
    tcp?.on('data', () => listener.onActivity());
  });
  socket.on('message', (data) => listener.onMessage(data.toString()));
  socket.on('error', (error) => {
    cause ??= error;
  });
  socket.on('close', () => {
    clearTimeout(timer);
    opening.abort();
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
