import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { networkOf } from './peer-address.ts';

interface Stranger {
  key: string;
  network: string;
  socket: Socket;
  /** Counted in ticks, so that time in which the server was stalled is not held against it. */
  ticks: number;
  exchanges: Set<ServerResponse>;
  /** It became a WebSocket, whose session times it. */
  upgraded: boolean;
}

const ticksOfPatience = 20;

/** A TLS socket is another object than the TCP socket below it, but they have the same ends. */
const keyOf = (socket: Socket): string => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

function isOwedAnAnswer({ exchanges, upgraded }: Stranger): boolean {
  return upgraded || [...exchanges].some((response) => response.req.complete && !response.writableEnded);
}

/**
 * The connections that have shown no credential yet. Each has a deadline that trickling bytes doesn't extend. A whole
 * fleet may come from one address, so only their total is limited, and then the address that has most makes room.
 */
export class Strangers {
  readonly #byKey = new Map<string, Stranger>();
  readonly #byNetwork = new Map<string, Set<Stranger>>();
  #busiest = new Set<Stranger>();
  #cancelTick: Cancel | undefined;

  constructor(
    server: Server,
    private readonly clock: Clock,
    private readonly most: number = limits.strangerSockets,
  ) {
    server.prependListener('connection', (socket) => this.#add(socket));
    server.prependListener('request', (request, response) => this.#onRequest(request, response));
    server.prependListener('upgrade', ({ socket }) => {
      const stranger = this.#byKey.get(keyOf(socket));
      if (stranger) stranger.upgraded = true;
    });
    server.on('listening', () => this.#scheduleTick());
    server.on('close', () => this.#cancelTick?.());
  }

  /** The peer on this socket has shown a valid credential. */
  vouchFor(socket: Socket): void {
    const stranger = this.#byKey.get(keyOf(socket));
    if (stranger) this.#forget(stranger);
  }

  /** One that is still in its TLS handshake is unknown to the HTTP server, and would hold up a shutdown. */
  dropIdle(): void {
    for (const stranger of this.#byKey.values()) if (!isOwedAnAnswer(stranger)) this.#drop(stranger);
  }

  #add(socket: Socket): void {
    const network = networkOf(socket.remoteAddress);
    const stranger: Stranger = { key: keyOf(socket), network, socket, ticks: 0, exchanges: new Set(), upgraded: false };
    const neighbours = (this.#byNetwork.get(network) ?? new Set()).add(stranger);
    this.#byNetwork.set(network, neighbours);
    this.#byKey.set(stranger.key, stranger);
    socket.once('close', () => this.#forget(stranger));
    if (neighbours.size > this.#busiest.size) this.#busiest = neighbours;
    const [oldest] = this.#byKey.size > this.most ? this.#busiest : [];
    if (oldest) this.#drop(oldest);
  }

  #onRequest({ socket }: IncomingMessage, response: ServerResponse): void {
    const stranger = this.#byKey.get(keyOf(socket));
    if (!stranger) return;
    if (stranger.exchanges.add(response).size > limits.strangerRequests) this.#drop(stranger);
    response.once('finish', () => {
      stranger.exchanges.delete(response);
      if (response.req.complete) stranger.ticks = 0;
    });
  }

  #forget(stranger: Stranger): void {
    if (this.#byKey.get(stranger.key) === stranger) this.#byKey.delete(stranger.key);
    const neighbours = this.#byNetwork.get(stranger.network);
    if (neighbours?.delete(stranger) && neighbours.size === 0) this.#byNetwork.delete(stranger.network);
  }

  #drop(stranger: Stranger): void {
    this.#forget(stranger);
    stranger.socket.destroy();
  }

  #scheduleTick(): void {
    this.#cancelTick = this.clock.after(limits.strangerMs / ticksOfPatience, () => {
      this.#scheduleTick();
      for (const stranger of this.#byKey.values()) {
        if (!isOwedAnAnswer(stranger) && ++stranger.ticks > ticksOfPatience) this.#drop(stranger);
      }
      for (const neighbours of this.#byNetwork.values()) {
        if (neighbours.size > this.#busiest.size) this.#busiest = neighbours;
      }
    });
  }
}
