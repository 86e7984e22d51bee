import { connect, type Socket } from 'node:net';
import type { Cancel, Clock } from '@trueup/shared/clock';
import { formatDuration } from '@trueup/shared/duration';
import { codeOf } from '@trueup/shared/errors';
import type { ServerAddress } from '@trueup/shared/resources/dns-values';
import { DnsError, malformed } from './dns-error.ts';

interface Exchange {
  /** Takes one message. True when it was the last. */
  receive(message: Buffer): boolean;
  resolve(): void;
  reject(error: unknown): void;
}

/** DNS over one TCP connection (RFC 7766): requests are pipelined, and replies may come in any order. */
export class Connection {
  readonly #socket: Socket;
  readonly #clock: Clock;
  readonly #exchanges = new Map<number, Exchange>();
  #unread: Buffer = Buffer.alloc(0);
  #lastId: number;
  #timeoutMs = 0;
  #cancelTimeout: Cancel | undefined;
  /** Why it ended. */
  failure: DnsError | undefined;
  /** How many requests were answered in full. */
  answered = 0;

  constructor(address: ServerAddress, clock: Clock) {
    this.#clock = clock;
    this.#lastId = Math.floor(clock.random() * 0xffff);
    this.#socket = connect({ ...address, noDelay: true })
      .on('data', (chunk) => this.#read(chunk))
      .on('error', (error) => this.#lose(`The connection failed (${codeOf(error) ?? error.message}).`))
      .on('close', () => this.#lose('The server closed the connection before it answered.'));
  }

  freeId(): number {
    do this.#lastId = (this.#lastId + 1) & 0xffff;
    while (this.#exchanges.has(this.#lastId));
    return this.#lastId;
  }

  /** Fails when `timeoutMs` pass with no request answered in full, so a trickle of bytes holds nothing up. */
  exchange(message: Buffer, timeoutMs: number, receive: Exchange['receive']): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#exchanges.set(message.readUInt16BE(0), { receive, resolve, reject });
      this.#timeoutMs = timeoutMs;
      if (this.#exchanges.size === 1) this.#restartTimeout();
      if (!this.#socket.writableCorked) {
        this.#socket.cork();
        process.nextTick(() => this.#socket.uncork());
      }
      this.#socket.write(Buffer.concat([Buffer.from([message.length >>> 8, message.length]), message]));
    });
  }

  close(failure: DnsError): void {
    if (this.failure) return;
    this.failure = failure;
    this.#cancelTimeout?.();
    this.#socket.destroy();
    for (const exchange of this.#exchanges.values()) exchange.reject(failure);
    this.#exchanges.clear();
  }

  #lose(message: string): void {
    if (!this.failure) this.close(new DnsError('dns-lost', message));
  }

  #restartTimeout(): void {
    this.#cancelTimeout?.();
    if (this.#exchanges.size === 0) return;
    const ms = this.#timeoutMs;
    this.#cancelTimeout = this.#clock.after(ms, () => this.#lose(`No reply came within ${formatDuration(ms)}.`));
  }

  #read(chunk: Buffer): void {
    const bytes = this.#unread.length === 0 ? chunk : Buffer.concat([this.#unread, chunk]);
    const answeredBefore = this.answered;
    let at = 0;
    while (at + 2 <= bytes.length && !this.failure) {
      const end = at + 2 + bytes.readUInt16BE(at);
      if (end > bytes.length) break;
      this.#deliver(bytes.subarray(at + 2, end));
      at = end;
    }
    this.#unread = bytes.subarray(at);
    if (this.answered > answeredBefore) this.#restartTimeout();
  }

  #deliver(message: Buffer): void {
    const id = message.length < 2 ? -1 : message.readUInt16BE(0);
    const exchange = this.#exchanges.get(id);
    if (!exchange) {
      this.close(malformed('it answers nothing that was asked'));
      return;
    }
    try {
      if (!exchange.receive(message)) return;
      exchange.resolve();
    } catch (error) {
      exchange.reject(error);
    }
    this.#exchanges.delete(id);
    this.answered++;
  }
}
