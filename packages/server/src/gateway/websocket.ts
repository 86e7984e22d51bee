import type { Server } from 'node:http';
import { limits } from '@trueup/shared/limits';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { WebSocket, WebSocketServer } from 'ws';
import { refusal } from '../workflows/connections.ts';
import type { Gateway } from './gateway.ts';

const messageTooBig = 1009;
const closeGraceMs = 2000;

/** ws closes on an oversized message before it says so. This is the last moment to send a typed refusal. */
class AgentSocket extends WebSocket {
  onOversized: (() => void) | undefined;

  override close(code?: number, data?: string | Buffer): void {
    if (code === messageTooBig) this.onOversized?.();
    super.close(code, data);
  }
}

function attach(gateway: Gateway, socket: AgentSocket): void {
  let closing: NodeJS.Timeout | undefined;
  const session = gateway.accept({
    send(text) {
      // An agent that never reads must not fill the server's memory.
      if (socket.bufferedAmount > limits.serverMessageBytes) socket.terminate();
      else socket.send(text);
    },
    close() {
      closing = setTimeout(() => socket.terminate(), closeGraceMs).unref();
      socket.close();
    },
  });
  socket.onOversized = () =>
    session.refuse(refusal('oversized', `A message can have ${limits.agentMessageBytes} bytes at most.`), true);
  socket.on('message', (data) => session.onMessage(data.toString()));
  socket.on('error', () => session.hangUp());
  socket.on('close', () => {
    clearTimeout(closing);
    session.onClose();
  });
}

export function acceptWebSockets(server: Server, gateway: Gateway): void {
  const sockets = new WebSocketServer({
    noServer: true,
    path: agentPaths.connect,
    clientTracking: false,
    maxPayload: limits.agentMessageBytes,
    WebSocket: AgentSocket,
  });
  server.on('upgrade', (request, raw, head) =>
    sockets.handleUpgrade(request, raw, head, (socket) => attach(gateway, socket)),
  );
}
