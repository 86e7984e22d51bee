import type { Clock } from '@trueup/shared/clock';
import { randomId } from '@trueup/shared/digest';
import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { AgentMessage, AgentMessages, ServerMessage } from '@trueup/shared/protocol/messages';
import type { Socket, SocketListener } from '@trueup/shared/protocol/transport';
import type { Incoming, Recorded } from '../checkpoints/checkpoints.ts';
import type { Batcher } from '../common/batcher.ts';
import type { HostQuestion, HostReply } from '../common/host-channel.ts';
import type { Metrics } from '../common/metrics.ts';
import type { RunMessage } from '../runs/exchange.ts';
import { type Connections, type Refused, refusal } from '../sessions/connections.ts';
import type { Fetch, Fetched, Pull, Pulled } from '../sessions/pulls.ts';
import type { HostRates } from './host-rates.ts';
import { readMessage } from './read-message.ts';

/** An agent that keeps sending what the server can't use is hung up on. */
const refusalsBeforeClose = 10;
const storedMessages = new Set(['checkpoint', 'refusal', 'run-report']);

export const oversizedHello = refusal('oversized', `A hello can have ${limits.helloBytes} bytes at most.`);

export interface SessionDeps {
  clock: Clock;
  log: Log;
  metrics: Pick<Metrics, 'refusals'>;
}

/** What a session uses of the gateway. */
export interface SessionOwner {
  deps: SessionDeps;
  rates: HostRates;
  connections: Connections;
  pulls: Batcher<Pull, Pulled>;
  fetches: Batcher<Fetch, Fetched>;
  checkpoints: Batcher<Incoming, Recorded>;
  runs: Batcher<RunMessage, ServerMessage[]>;
  register(session: Session, host: string, epoch: number): void;
  forget(session: Session): void;
  notice(host: string, code: string, message: string): void;
}

/** One agent's connection: it checks each message, passes it to a workflow, and sends the answer. */
export class Session implements SocketListener {
  /** Set once the host has proved who it is. */
  peer: { host: string; enrolment: string; connection: string } | undefined;
  /** An agent of 0.1.0 refuses every message about runs. */
  takesRuns = false;
  /** Counted in the gateway's own ticks, so that time in which the server was stalled doesn't count against it. */
  silentTicks = 0;
  /** The newest checkpoint of this connection that the store has accepted. */
  storedSeq = 0;
  readonly #gateway: SessionOwner;
  readonly #socket: Socket;
  readonly #nonce = randomId();
  #questions: Map<string, (answer: HostReply) => void> | undefined;
  #greeting = false;
  #askedForKey = false;
  #working = 0;
  #refusals = 0;
  #closed = false;

  constructor(gateway: SessionOwner, socket: Socket) {
    this.#gateway = gateway;
    this.#socket = socket;
    this.send({ type: 'challenge', nonce: this.#nonce });
  }

  /** The server owes it an answer, so its silence means nothing. */
  get awaitsWelcome(): boolean {
    return this.#greeting && !this.peer;
  }

  /** Some bytes arrived. A large message on a slow line is not silence. */
  onActivity(): void {
    if (this.peer) this.silentTicks = 0;
  }

  /** `bytes` is what it took on the wire, with its frames. */
  onMessage(text: string, bytes = text.length): void {
    if (this.#closed) return;
    this.onActivity();
    const read = this.#read(text, bytes);
    if ('refused' in read) {
      this.refuse(read.refused, read.refused.code !== 'unknown-message');
      return;
    }
    this.#working++;
    this.#handle(read.message)
      .catch((err: unknown) => {
        this.#gateway.deps.log.error({ err, host: this.peer?.host }, 'A message of an agent could not be handled.');
        this.hangUp(refusal('busy', 'The server could not use its store.', 1000));
      })
      .finally(() => this.#working--);
  }

  onClose(): void {
    if (this.#closed) return;
    this.#closed = true;
    for (const answer of this.#questions?.values() ?? [])
      answer({ failure: 'disconnect', message: 'It disconnected before it answered.' });
    this.#gateway.forget(this);
  }

  send(message: ServerMessage): void {
    if ('rekey' in message && message.rekey) this.#askedForKey = true;
    if (!this.#closed) this.#socket.send(JSON.stringify(message));
  }

  hangUp(why?: Refused): void {
    if (this.#closed) return;
    if (why) this.#sendRefusal(why);
    this.#socket.close();
    this.onClose();
  }

  /** Refuses one message, and tells the operator. After a `fatal` one, the agent would wait for an answer in vain. */
  refuse(why: Refused, fatal: boolean): void {
    if (this.#closed) return;
    if (this.peer) this.#gateway.notice(this.peer.host, why.code, `The server refused a message. ${why.message}`);
    this.#sendRefusal(why);
    if (fatal || !this.peer || ++this.#refusals >= refusalsBeforeClose) this.hangUp();
  }

  ask(question: HostQuestion, timeoutMs: number): Promise<HostReply> {
    const { clock } = this.#gateway.deps;
    const request = clock.id();
    return new Promise((resolve) => {
      const answer = (result: HostReply): void => {
        cancel();
        this.#questions?.delete(request);
        const mismatched = 'answer' in result && (result.answer.type === 'alive') !== (question.type === 'probe');
        resolve(mismatched ? { failure: 'refusal', message: 'It gave the wrong kind of answer.' } : result);
      };
      const cancel = clock.after(timeoutMs, () =>
        answer({ failure: 'timeout', message: `It did not answer within ${formatDuration(timeoutMs)}.` }),
      );
      this.#questions ??= new Map();
      this.#questions.set(request, answer);
      this.send({ request, ...question });
    });
  }

  #sendRefusal(why: Refused): void {
    this.#gateway.deps.metrics.refusals.inc({ code: why.code });
    this.send(why);
  }

  /** The cheap reasons to refuse come before the parsing. */
  #read(text: string, bytes: number): ReturnType<typeof readMessage> {
    const { rates } = this.#gateway;
    const host = this.peer?.host;
    if (host === undefined && text.length > limits.helloBytes) return { refused: oversizedHello };
    if (this.#working >= limits.queuedMessages) {
      return { refused: refusal('rate-limited', 'The agent sends faster than the server answers.') };
    }
    if (host === undefined) return readMessage(text);
    const tooFast = rates.received(host, bytes);
    const read = tooFast ? { refused: tooFast } : readMessage(text);
    const isStored = 'message' in read && storedMessages.has(read.message.type);
    const tooMuch = isStored && rates.toBeStored(host, text.length);
    return tooMuch ? { refused: tooMuch } : read;
  }

  async #handle(message: AgentMessage): Promise<void> {
    const gateway = this.#gateway;
    const { peer } = this;
    if (message.type === 'hello' && !this.#greeting) return this.#greet(message);
    if (!peer || message.type === 'hello')
      return this.refuse(refusal('unexpected', `A ${message.type} message is out of place here.`), true);
    switch (message.type) {
      case 'heartbeat':
        return;
      case 'pull': {
        const { version, catalog, bodies } = await gateway.pulls.add({ installed: message.held, ...peer });
        return this.send(catalog ? { type: 'catalog', catalog, bodies } : { type: 'heartbeat', version });
      }
      case 'fetch':
        return this.#sendPolicies(peer.host, await gateway.fetches.add({ digests: message.digests, ...peer }));
      case 'checkpoint':
        return this.#record(peer.host, message);
      case 'pull-runs':
      case 'run-report':
        for (const answer of await gateway.runs.add({ message, ...peer })) this.send(answer);
        return;
      case 'alive':
      case 'previewed':
        return this.#questions?.get(message.request)?.({ answer: message });
      case 'refusal':
        if (message.request !== undefined)
          return this.#questions?.get(message.request)?.({ failure: 'refusal', message: message.message });
        gateway.notice(peer.host, message.code, `The agent refused a message. ${message.message}`);
        return ++this.#refusals >= refusalsBeforeClose ? this.hangUp() : undefined;
      case 'rekey':
        return this.#sign(peer, message.publicKey);
    }
  }

  async #greet(hello: AgentMessages['hello']): Promise<void> {
    this.#greeting = true;
    const greeted = await this.#gateway.connections.greet(hello, this.#nonce);
    if ('type' in greeted) return this.hangUp(greeted);
    this.peer = { host: greeted.host, enrolment: greeted.enrolment, connection: greeted.welcome.connection };
    this.takesRuns = hello.features?.includes('runs') ?? false;
    this.silentTicks = 0;
    if (this.#closed) return this.#gateway.forget(this);
    this.#gateway.register(this, greeted.host, greeted.welcome.epoch);
    this.send(greeted.welcome);
  }

  async #sign({ host, connection }: { host: string; connection: string }, publicKey: string): Promise<void> {
    if (!this.#askedForKey) return this.refuse(refusal('unexpected', 'The server did not ask for a new key.'), false);
    this.#askedForKey = false;
    const credential = await this.#gateway.connections.credentialFor(host, connection, publicKey);
    if (credential) this.send({ type: 'credential', credential });
    else this.refuse(refusal('unexpected', 'That is no new key, or the connection has been replaced.'), true);
  }

  async #record(host: string, checkpoint: AgentMessages['checkpoint']): Promise<void> {
    const { verdict, cost, reboot } = await this.#gateway.checkpoints.add({
      host,
      checkpoint,
      storedSeq: this.storedSeq,
    });
    if (cost) this.#gateway.rates.stored(host, cost);
    const { epoch, connection, seq } = checkpoint;
    if (verdict === 'accept' || verdict === 'duplicate') this.storedSeq = Math.max(this.storedSeq, seq);
    this.send({ type: 'ack', epoch, connection, seq, verdict, reboot });
  }

  #sendPolicies(host: string, { bodies, missing }: Fetched): void {
    // However large a catalog is, it must be possible to fetch it.
    const bytes = Math.min(
      bodies.reduce((sum, body) => sum + body.length, 0),
      limits.hostBytesPerMinute / 2,
    );
    const tooMuch = this.#gateway.rates.transferred(host, bytes);
    if (tooMuch) {
      this.refuse(tooMuch, true);
      return;
    }
    let part: string[] = [];
    let size = 0;
    for (const body of bodies) {
      if (part.length > 0 && size + body.length > limits.agentMessageBytes) {
        this.send({ type: 'policies', bodies: part, missing: [] });
        [part, size] = [[], 0];
      }
      part.push(body);
      size += body.length;
    }
    this.send({ type: 'policies', bodies: part, missing });
  }
}
