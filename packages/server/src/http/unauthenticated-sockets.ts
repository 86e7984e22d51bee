import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { networkOf } from './peer.ts';

interface Connection {
  key: string;
  network: string;
  socket: Socket;
  /** Counted in ticks, so that time in which the server was stalled doesn't count. */
  ticks: number;
  exchanges: Set<ServerResponse>;
  /** It became a WebSocket, whose session times it. */
  upgraded: boolean;
}

const ticksUntilDropped = 20;

/** A TLS socket is another object than the TCP socket below it, but they have the same ends. */
const keyOf = (socket: Socket): string => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

function isOwedAnAnswer({ exchanges, upgraded }: Connection): boolean {
  return upgraded || [...exchanges].some((response) => response.req.complete && !response.writableEnded);
}

/**
 * The connections that have shown no credential yet. Each has a deadline that trickling bytes doesn't extend. A whole
 * fleet may come from one address, so only their total is limited, and then the address that has most makes room.
 */
export class UnauthenticatedSockets {
  readonly #byKey = new Map<string, Connection>();
  readonly #byNetwork = new Map<string, Set<Connection>>();
  #busiest = new Set<Connection>();
  #cancelTick: Cancel | undefined;

  constructor(
    server: Server,
    private readonly clock: Clock,
    private readonly most: number = limits.unauthenticatedSockets,
  ) {
    server.prependListener('connection', (socket) => this.#add(socket));
    server.prependListener('request', (request, response) => this.#onRequest(request, response));
    server.prependListener('upgrade', ({ socket }) => {
      const connection = this.#byKey.get(keyOf(socket));
      if (connection) connection.upgraded = true;
    });
    server.on('listening', () => this.#scheduleTick());
    server.on('close', () => this.#cancelTick?.());
  }

  /** The peer on this socket has shown a valid credential. */
  markAuthenticated(socket: Socket): void {
    const connection = this.#byKey.get(keyOf(socket));
    if (connection) this.#forget(connection);
  }

  /** One that is still in its TLS handshake is unknown to the HTTP server, and would delay a shutdown. */
  dropIdle(): void {
    for (const connection of this.#byKey.values()) if (!isOwedAnAnswer(connection)) this.#drop(connection);
  }

  #add(socket: Socket): void {
    const network = networkOf(socket.remoteAddress);
    const connection: Connection = {
      key: keyOf(socket),
      network,
      socket,
      ticks: 0,
      exchanges: new Set(),
      upgraded: false,
    };
    const sameNetwork = (this.#byNetwork.get(network) ?? new Set()).add(connection);
    this.#byNetwork.set(network, sameNetwork);
    this.#byKey.set(connection.key, connection);
    socket.once('close', () => this.#forget(connection));
    if (sameNetwork.size > this.#busiest.size) this.#busiest = sameNetwork;
    const [oldest] = this.#byKey.size > this.most ? this.#busiest : [];
    if (oldest) this.#drop(oldest);
  }

  #onRequest({ socket }: IncomingMessage, response: ServerResponse): void {
    const connection = this.#byKey.get(keyOf(socket));
    if (!connection) return;
    if (connection.exchanges.add(response).size > limits.unauthenticatedRequests) this.#drop(connection);
    response.once('finish', () => {
      connection.exchanges.delete(response);
      if (response.req.complete) connection.ticks = 0;
    });
  }

  #forget(connection: Connection): void {
    if (this.#byKey.get(connection.key) === connection) this.#byKey.delete(connection.key);
    const sameNetwork = this.#byNetwork.get(connection.network);
    if (sameNetwork?.delete(connection) && sameNetwork.size === 0) this.#byNetwork.delete(connection.network);
  }

  #drop(connection: Connection): void {
    this.#forget(connection);
    connection.socket.destroy();
  }

  #scheduleTick(): void {
    this.#cancelTick = this.clock.after(limits.unauthenticatedMs / ticksUntilDropped, () => {
      this.#scheduleTick();
      for (const connection of this.#byKey.values()) {
        if (!isOwedAnAnswer(connection) && ++connection.ticks > ticksUntilDropped) this.#drop(connection);
      }
      for (const sameNetwork of this.#byNetwork.values()) {
        if (sameNetwork.size > this.#busiest.size) this.#busiest = sameNetwork;
      }
    });
  }
}
