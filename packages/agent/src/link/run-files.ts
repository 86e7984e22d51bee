import { backoff, type Clock, sleep } from '@trueup/shared/clock';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { Download, DownloadSource } from '../transport/transport.ts';

/** Tries on one connection, after which the run fails. */
const downloadTries = 5;
/** How often a download looks for a new connection. */
const reconnectMs = 1000;

/** Downloads the files of orders. A server has heard that the host holds them, so this goes on across connections. */
export class RunFiles {
  #connection: { source: DownloadSource; ended: AbortSignal } | undefined;
  readonly #stopped = new AbortController();

  constructor(
    private readonly download: Download,
    private readonly clock: Clock,
  ) {}

  get isStopped(): boolean {
    return this.#stopped.signal.aborted;
  }

  attach(source: DownloadSource, ended: AbortSignal): void {
    this.#connection = { source, ended };
  }

  stop(): void {
    this.#stopped.abort();
  }

  async fetch({ blobs, providers = [] }: RenderedPolicy, cancelled: AbortSignal): Promise<void> {
    const wanted = [...blobs, ...providers.map(({ program }) => program)];
    if (wanted.length === 0) return;
    const unwanted = AbortSignal.any([cancelled, this.#stopped.signal]);
    for (let failures = 0; ; unwanted.throwIfAborted()) {
      const connection = this.#connection;
      if (!connection || connection.ended.aborted) {
        failures = 0;
        await sleep(this.clock, reconnectMs, unwanted);
        continue;
      }
      try {
        return await this.download(wanted, connection.source, AbortSignal.any([unwanted, connection.ended]), 'run');
      } catch (error) {
        if (++failures === downloadTries && !connection.ended.aborted) throw error;
        await sleep(this.clock, backoff(this.clock, failures, 500, 10_000), unwanted);
      }
    }
  }
}
