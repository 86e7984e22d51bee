import type { Cancel, Clock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { timedOut } from '@trueup/shared/outbound/failures';
import { decodeMessage, type Undecodable } from '@trueup/shared/protocol/decode';
import type { AgentMessage, AgentMessages, ServerMessage, ServerMessages } from '@trueup/shared/protocol/messages';
import { protocolVersions, type Socket } from '@trueup/shared/protocol/transport';
import { validators } from '@trueup/shared/protocol/validators';
import { type Endpoint, HttpRefusal, printable, unreachable } from '../transport/http-request.ts';
import type { Dial } from '../transport/transport.ts';
import { Heartbeat } from './heartbeat.ts';

export interface CloseReason {
  code: string;
  message: string;
  retryAfterMs?: number | undefined;
  /** The server has decommissioned this host. */
  receipt?: string | undefined;
}

/** The messages that a connection passes on. It handles the handshake, probes and refusals itself. */
export type SessionMessage = Exclude<ServerMessage, { type: 'challenge' | 'welcome' | 'probe' | 'refusal' }>;

export interface ConnectionOptions {
  endpoint: Endpoint;
  /** Another server may answer, so this one gets less time to do so. */
  hasAlternative: boolean;
  dial: Dial;
  clock: Clock;
  log: Log;
  hello(nonce: string): AgentMessages['hello'];
  onWelcome(welcome: ServerMessages['welcome']): void;
  onMessage(message: SessionMessage): void;
  onUndecodable(undecodable: Undecodable): void;
  /** Called once. */
  onEnd(reason: CloseReason): void;
}

const { renderedPolicy: _policy, enrolReply: _reply, ...messageValidators } = validators;
const validatorOf = new Map(Object.entries(messageValidators));

/** Long, because a server is slow while a whole fleet reconnects, and starting over would only add to its load. */
const handshakeMs = 60_000;
const firstTryMs = 15_000;
const shortestHeartbeatMs = 20;
/** The highest epoch that the schema of `hello` allows. */
const highestEpoch = 2 ** 48;

/** One connection: the handshake, heartbeats, and a typed refusal for whatever can't be read. */
export class Connection {
  readonly endpoint: Endpoint;
  readonly #cancelDeadline: Cancel;
  #socket: Socket | undefined;
  #heartbeat: Heartbeat | undefined;
  #phase: 'dialled' | 'greeted' | 'welcomed' | 'ended' = 'dialled';

  constructor(private readonly options: ConnectionOptions) {
    this.endpoint = options.endpoint;
    const patienceMs = options.hasAlternative ? firstTryMs : handshakeMs;
    this.#cancelDeadline = options.clock.after(patienceMs, () => this.#lost(timedOut()));
  }

  open(): void {
    try {
      this.#socket = this.options.dial(this.endpoint, {
        onMessage: (text) => this.#receive(text),
        onActivity: () => this.#heartbeat?.heard(),
        onClose: (cause) => this.#lost(cause),
      });
    } catch (error) {
      this.#lost(error);
    }
  }

  send(message: AgentMessage): void {
    this.sendText(JSON.stringify(message));
  }

  sendText(text: string): void {
    if (this.#phase === 'ended') return;
    this.#heartbeat?.sent();
    this.#socket?.send(text);
  }

  refuse(code: string, message: string, request?: string): void {
    this.options.log.warn({ code }, `Refused a message from the server: ${printable(message)}`);
    this.send({ type: 'refusal', code, message: message.slice(0, limits.messageChars), request });
  }

  end(reason: CloseReason): void {
    if (this.#phase === 'ended') return;
    this.#phase = 'ended';
    this.#cancelDeadline();
    this.#heartbeat?.stop();
    this.#socket?.close();
    this.options.onEnd(reason);
  }

  #lost(cause: unknown): void {
    const { url } = this.endpoint;
    if (cause === undefined) {
      this.end({ code: 'closed', message: `The connection to ${url} was closed.` });
      return;
    }
    const { code, message } = unreachable(url, cause, this.options.clock.now());
    this.end({ code, message, retryAfterMs: cause instanceof HttpRefusal ? cause.retryAfterMs : undefined });
  }

  #receive(text: string): void {
    if (this.#phase === 'ended') return;
    this.#heartbeat?.heard();
    try {
      const decoded = decodeMessage<ServerMessage>(text, validatorOf);
      if ('message' in decoded) this.#dispatch(decoded.message);
      else this.#refuseUndecodable(decoded);
    } catch (error) {
      this.end({ code: 'internal', message: `A message from the server could not be handled: ${messageOf(error)}` });
    }
  }

  #refuseUndecodable(undecodable: Undecodable): void {
    const { code, problem, unchecked } = undecodable;
    // Two peers must not refuse each other's refusals for ever.
    if (unchecked?.type === 'refusal') return;
    const request = unchecked?.request;
    this.refuse(code, problem, typeof request === 'string' && /^[\w-]{1,64}$/.test(request) ? request : undefined);
    if (this.#phase === 'welcomed') this.options.onUndecodable(undecodable);
    else if (code === 'malformed') this.end({ code, message: printable(problem) });
  }

  #dispatch(message: ServerMessage): void {
    if (message.type === 'refusal') this.#refused(message);
    else if (message.type === 'probe') this.send({ type: 'alive', request: message.request });
    else if (message.type === 'challenge' && this.#phase === 'dialled') {
      this.#phase = 'greeted';
      this.send(this.options.hello(message.nonce));
    } else if (message.type === 'welcome' && this.#phase === 'greeted') this.#welcomed(message);
    else if (message.type !== 'challenge' && message.type !== 'welcome' && this.#phase === 'welcomed') {
      this.options.onMessage(message);
    } else if (message.type !== 'heartbeat' && message.type !== 'changed') {
      this.refuse('unexpected', `A ${message.type} message is out of place here.`);
    }
  }

  #refused({ code, message, retryAfterMs, receipt }: ServerMessages['refusal']): void {
    const sentence = `The server refused this host: ${printable(message)}`;
    // The order can't be taken back, so it counts only as the answer to a hello, from a server that TLS has vouched for.
    const isOrder =
      code === 'decommissioned' && this.#phase === 'greeted' && new URL(this.endpoint.url).protocol === 'https:';
    // An older server skips a message type that it doesn't know. After any other refusal, only reconnecting is safe.
    if (code === 'unknown-message' && this.#phase === 'welcomed') this.options.log.warn({ code }, sentence);
    else this.end({ code, message: sentence, retryAfterMs, receipt: isOrder ? receipt : undefined });
  }

  #welcomed(welcome: ServerMessages['welcome']): void {
    if (!protocolVersions.includes(welcome.protocol) || welcome.epoch > highestEpoch) {
      const message = `This agent can't work with protocol ${welcome.protocol} at epoch ${welcome.epoch}.`;
      this.refuse('unexpected', message);
      this.end({ code: 'unsupported-protocol', message });
      return;
    }
    this.#phase = 'welcomed';
    this.#cancelDeadline();
    this.#heartbeat = new Heartbeat({
      clock: this.options.clock,
      intervalMs: Math.max(shortestHeartbeatMs, welcome.heartbeatMs),
      onIdle: () => this.send({ type: 'heartbeat' }),
      onPeerSilent: () => this.end({ code: 'silent', message: `${this.endpoint.url} was silent for two heartbeats.` }),
    });
    this.options.onWelcome(welcome);
  }
}
