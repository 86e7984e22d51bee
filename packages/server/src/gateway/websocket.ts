import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { limits } from '@trueup/shared/limits';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { WebSocket, WebSocketServer } from 'ws';
import type { UnauthenticatedSockets } from '../http/unauthenticated-sockets.ts';
import { refusal } from '../sessions/connections.ts';
import type { Gateway } from './gateway.ts';
import { oversizedHello, type Session } from './session.ts';

const messageTooBig = 1009;
const closeGraceMs = 2000;
/** For frame headers, and for the start of the next message, which one read can bring along. */
const slackBytes = 256 * 1024;
const oversized = refusal('oversized', `A message can have ${limits.agentMessageBytes} bytes at most.`);

/** ws closes on an oversized message before it says so. This is the last moment to send a typed refusal. */
class AgentSocket extends WebSocket {
  onOversized: (() => void) | undefined;

  override close(code?: number, data?: string | Buffer): void {
    if (code === messageTooBig) this.onOversized?.();
    super.close(code, data);
  }
}

/** ws would buffer an unauthenticated peer's message up to a host's limit, and parse frames that belong to no message for ever. */
function deliverMessages(socket: AgentSocket, raw: Socket, session: Session, isClosing: () => boolean): void {
  let bytes = 0;
  raw.prependListener('data', (chunk: Buffer) => {
    bytes += chunk.length;
    session.onActivity();
    if (bytes <= (session.peer && !isClosing() ? limits.agentMessageBytes : limits.helloBytes) + slackBytes) return;
    session.refuse(session.peer ? oversized : oversizedHello, true);
    socket.pause();
  });
  const deliver = (text: string): void => {
    const onWire = bytes;
    bytes = 0;
    session.onMessage(text, onWire);
  };
  socket.on('message', (data) => isClosing() || deliver(data.toString()));
  // A proxy may send these. To a host's rate they are messages, and an unauthenticated peer has no use for them.
  for (const frame of ['ping', 'pong'] as const) {
    socket.on(frame, () => isClosing() || (session.peer ? deliver('{"type":"heartbeat"}') : session.hangUp()));
  }
}

function attach(gateway: Gateway, unauthenticated: UnauthenticatedSockets, socket: AgentSocket, raw: Socket): void {
  let closing: NodeJS.Timeout | undefined;
  let isUnauthenticated = true;
  // The session sends its challenge before it is returned.
  let session: Session | undefined;
  session = gateway.accept({
    send(text) {
      if (isUnauthenticated && session?.peer) {
        isUnauthenticated = false;
        unauthenticated.markAuthenticated(raw);
      }
      // An agent that never reads must not fill the server's memory.
      if (socket.bufferedAmount > limits.serverMessageBytes) socket.terminate();
      else socket.send(text);
    },
    close() {
      closing = setTimeout(() => socket.terminate(), closeGraceMs).unref();
      socket.close();
    },
  });
  socket.onOversized = () => session.refuse(oversized, true);
  deliverMessages(socket, raw, session, () => closing !== undefined);
  socket.on('error', () => session.hangUp());
  socket.on('close', () => {
    clearTimeout(closing);
    session.onClose();
  });
}

export function acceptWebSockets(server: Server, gateway: Gateway, unauthenticated: UnauthenticatedSockets): void {
  const sockets = new WebSocketServer({
    noServer: true,
    path: agentPaths.connect,
    clientTracking: false,
    maxPayload: limits.agentMessageBytes,
    WebSocket: AgentSocket,
  });
  server.on('upgrade', (request, raw, head) =>
    sockets.handleUpgrade(request, raw, head, (socket) => attach(gateway, unauthenticated, socket, request.socket)),
  );
}
