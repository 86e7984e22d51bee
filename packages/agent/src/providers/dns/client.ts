import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { ServerAddress } from '@trueup/shared/resources/dns-values';
import { Connection } from './connection.ts';
import { DnsError, malformed } from './dns-error.ts';
import { parseReply, type Reply } from './reply.ts';
import type { Request } from './request.ts';
import { ReplyVerifier, type TsigKey, unsignedReply } from './tsig.ts';
import { flagBits, longestMessage, updateOpcode } from './wire.ts';

export interface ClientOptions {
  /** Addresses of one server, or of servers that give the same answers. They are tried in turn. */
  addresses: ServerAddress[];
  key: TsigKey | undefined;
  timeoutMs: number;
  clock: Clock;
  signal: AbortSignal;
}

/** An update may wait for a disk, and for the zone to be signed. */
const updateTimeoutFactor = 3;

function checkAnswers(request: Request, { flags, question }: Reply): void {
  const sameOpcode = ((flags ^ request.bytes.readUInt16BE(2)) & flagBits.opcode) === 0;
  if (!sameOpcode || (question && (question.name !== request.name || question.type !== request.type))) {
    throw malformed('it answers another question');
  }
  if (flags & flagBits.truncated) throw malformed('it is truncated');
}

/**
 * Maps with a bounded number of queries under way. p-limit queues a promise for every item at once, which makes
 * reading 10,000 names about a third slower.
 */
export async function mapQueries<Item, Result>(items: Item[], ask: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results = new Array<Result>(items.length);
  const waiting = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of waiting) results[index] = await ask(item);
  };
  await Promise.all(Array.from({ length: limits.dnsQueriesAtOnce }, worker));
  return results;
}

/** Signs requests, verifies replies, and connects again when a connection is lost. */
export class DnsClient {
  readonly #options: ClientOptions;
  readonly #onAbort = (): void => this.close();
  #connection: Connection | undefined;
  /** Connections in a row that ended with nothing answered. */
  #unanswered = 0;
  #addressIndex = 0;
  #givenUp: DnsError | undefined;

  constructor(options: ClientOptions) {
    this.#options = options;
    if (options.signal.aborted) this.close();
    else options.signal.addEventListener('abort', this.#onAbort);
  }

  /** The most bytes that a request may have before it is signed. */
  get room(): number {
    return longestMessage - (this.#options.key?.overhead ?? 0);
  }

  /** Every request here is idempotent, so one whose reply is lost is sent again. */
  async ask(request: Request): Promise<Reply> {
    for (;;) {
      const connection = this.#connect();
      let answer: Reply | undefined;
      try {
        await this.#exchange(connection, request, (reply) => {
          answer = reply;
          return true;
        });
      } catch (error) {
        if (error !== connection.failure) throw error;
      }
      if (answer) return answer;
    }
  }

  /** For a reply of many messages, tried once. What `receive` saw is authentic only when this resolves. */
  async stream(request: Request, receive: (reply: Reply) => boolean): Promise<void> {
    const connection = this.#connect();
    try {
      await this.#exchange(connection, request, receive);
    } catch (error) {
      // More of the reply may be on its way.
      connection.close(new DnsError('dns-lost', 'The transfer was given up.'));
      throw error;
    }
  }

  close(): void {
    this.#options.signal.removeEventListener('abort', this.#onAbort);
    this.#givenUp ??= new DnsError('dns-lost', 'The agent is stopping.');
    this.#connection?.close(this.#givenUp);
  }

  #connect(): Connection {
    const { addresses, clock } = this.#options;
    const last = this.#connection;
    if (this.#givenUp) throw this.#givenUp;
    if (last && !last.failure) return last;
    if (last?.answered) this.#unanswered = 0;
    else if (last) {
      this.#addressIndex++;
      if (++this.#unanswered >= Math.max(limits.dnsConnectionAttempts, addresses.length)) this.#givenUp = last.failure;
    }
    const address = addresses[this.#addressIndex % addresses.length];
    if (this.#givenUp || !address) throw this.#givenUp ?? new DnsError('dns-lost', 'There is no address to ask.');
    this.#connection = new Connection(address, clock);
    return this.#connection;
  }

  #exchange(connection: Connection, request: Request, receive: (reply: Reply) => boolean): Promise<void> {
    const { key, clock, timeoutMs } = this.#options;
    request.bytes.writeUInt16BE(connection.freeId(), 0);
    const signature = key?.sign(request.bytes, clock.now());
    const verifier = key && signature && new ReplyVerifier(key, signature.mac);
    const isUpdate = (request.bytes.readUInt16BE(2) & flagBits.opcode) === updateOpcode;
    return connection.exchange(
      signature?.signed ?? request.bytes,
      timeoutMs * (isUpdate ? updateTimeoutFactor : 1),
      (bytes) => {
        const reply = parseReply(bytes);
        const authentic = verifier?.check(reply, clock.now()) ?? true;
        checkAnswers(request, reply);
        const done = receive(reply);
        if (done && !authentic) throw unsignedReply(reply);
        return done;
      },
    );
  }
}
