// What the link needs of the network. web-socket.ts and blob-download.ts are the real ones; the simulation has its own.
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import type { Socket, SocketListener } from '@trueup/shared/protocol/transport';
import type { Endpoint } from './http-request.ts';

/** How a connection came about. With neither field, it is direct and was meant to be. */
export interface LinkRoute {
  /** The address of the proxy that carries it. */
  proxy?: string | undefined;
  /** It is direct because the proxy failed so. */
  bypassed?: Error;
}

export interface DialListener extends SocketListener {
  onRoute?(route: LinkRoute): void;
  /** Called when any bytes arrive, so that a large message on a slow line doesn't count as silence. */
  onActivity(): void;
}

/** Returns at once, and calls the listener only later. The server speaks first, and a failure comes as `onClose`. */
export type Dial = (endpoint: Endpoint, listener: DialListener) => Socket;

export interface DownloadSource extends Endpoint {
  token: string;
}

/** Resolves when all the blobs are on disk, verified and durable. A catalog's are safe from garbage collection until the next catalog's download. */
export type Download = (
  blobs: BlobRef[],
  source: DownloadSource,
  signal: AbortSignal,
  purpose?: 'catalog' | 'run',
) => Promise<void>;
