import type { Socket, SocketListener } from '@trueup/shared/protocol/transport';
import { describeMessage, type Message } from './describe-message.ts';
import type { Life } from './timeline.ts';
import type { World } from './world.ts';

/** One end of a connection. */
export interface End {
  name: string;
  life: Life;
  listener?: SocketListener;
  /** Sees each message that this end sends, and each that it gets. */
  onSent?(message: Message): void;
  onReceived?(message: Message): void;
}

type Packet = { text: string; message: Message } | 'close';

/** The protocol does not promise to survive a repeat of the handshake on one connection. */
const handshake = new Set(['challenge', 'hello', 'welcome']);

/** One direction of a connection. It keeps its own order, and has none with any other. */
class Pipe {
  readonly #packets: Packet[] = [];
  #state: 'open' | 'held' | 'dead' = 'open';
  #lastDue = 0;
  isClosed = false;

  constructor(
    private readonly world: World,
    private readonly to: End,
  ) {}

  put(packet: Packet, delayMs: number): void {
    if (this.#state === 'dead') return;
    this.#packets.push(packet);
    this.#deliverIn(delayMs);
  }

  hold(): void {
    if (this.#state === 'open') this.#state = 'held';
  }

  release(): void {
    if (this.#state !== 'held') return;
    this.#state = 'open';
    for (const _ of this.#packets) this.#deliverIn(0);
  }

  kill(): void {
    this.#state = 'dead';
  }

  /** The receiver learns that the connection is over. */
  end(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.to.listener?.onClose();
  }

  #deliverIn(ms: number): void {
    const { now } = this.world.timeline;
    this.#lastDue = Math.max(this.#lastDue, now + ms);
    this.to.life.after(this.#lastDue - now, () => {
      const packet = this.#state === 'open' && !this.isClosed ? this.#packets.shift() : undefined;
      if (packet === 'close') this.end();
      else if (packet) {
        this.to.onReceived?.(packet.message);
        this.to.listener?.onMessage(packet.text);
      }
    });
  }
}

/** A connection from an agent to a server, and all that can go wrong with it. */
export class Wire {
  readonly up: Pipe;
  readonly down: Pipe;
  readonly #name: string;

  constructor(
    private readonly world: World,
    readonly agent: End,
    readonly server: End,
  ) {
    this.#name = `#${world.wires.push(this)}`;
    this.up = new Pipe(world, server);
    this.down = new Pipe(world, agent);
    agent.life.atDeath.add(({ silently }) => silently || this.up.put('close', 1));
    server.life.atDeath.add(({ silently }) => silently || this.down.put('close', 1));
  }

  socketOf(end: End): Socket {
    const [out, back] = end === this.agent ? [this.up, this.down] : [this.down, this.up];
    return {
      send: (text) => {
        if (!end.life.dead && !back.isClosed) this.#send(end, out, text);
      },
      close: () => {
        if (end.life.dead) return;
        out.put('close', 1);
        end.life.after(0, () => back.end());
      },
    };
  }

  hold(): void {
    this.up.hold();
    this.down.hold();
  }

  release(): void {
    this.up.release();
    this.down.release();
  }

  #send(from: End, pipe: Pipe, text: string): void {
    const { chance, trace } = this.world;
    const message = JSON.parse(text) as Message;
    const peer = from === this.agent ? this.server : this.agent;
    const fate = this.#fateOf(message);
    if (message.type !== 'heartbeat' || fate) {
      trace.note(
        from.name,
        () => `${this.#name} to ${peer.name}: ${describeMessage(message)}${fate && `  !! ${fate}`}`,
      );
    }
    from.onSent?.(message);
    if (fate === 'lost message') return;
    pipe.put({ text, message }, fate === 'delayed message' ? chance.spread(50, 20_000) : chance.spread(1, 20));
    if (fate === 'duplicated message') pipe.put({ text, message }, chance.spread(1, 2000));
    if (fate === 'connection reset') this.#break(true, true);
    if (fate === 'half-open socket') this.#break(chance.odds(0.5), false);
    if (fate === 'message overtaken by a new connection') this.#linger();
    if (message.type === 'hello') this.#releaseLingering();
  }

  #fateOf({ type }: Message): string {
    const { chance } = this.world;
    if (!chance.stormy) return '';
    const odds = [
      ['delayed message', 0.03],
      ['lost message', type === 'changed' || type === 'runs-changed' ? 0.2 : 0.01],
      ['duplicated message', handshake.has(type) ? 0 : 0.05],
      ['connection reset', 0.02],
      ['half-open socket', 0.01],
      ['message overtaken by a new connection', type === 'checkpoint' || type === 'pull-runs' ? 0.15 : 0],
    ] as const;
    return odds.find(([fault, probability]) => chance.strikes(fault, probability))?.[0] ?? '';
  }

  #break(agentKnows: boolean, serverKnows: boolean): void {
    this.world.timeline.after(this.world.chance.between(0, 20), () => {
      this.up.kill();
      this.down.kill();
      if (agentKnows) this.agent.life.after(0, () => this.down.end());
      if (serverKnows) this.server.life.after(0, () => this.up.end());
    });
  }

  /** The agent gives the connection up, and what it sent stays in the network until its next hello. */
  #linger(): void {
    this.up.hold();
    this.down.kill();
    this.agent.life.after(1, () => this.down.end());
  }

  #releaseLingering(): void {
    const { wires, timeline, chance } = this.world;
    for (const wire of wires) {
      const lingers = wire !== this && wire.agent.name === this.agent.name && !wire.up.isClosed;
      if (lingers) timeline.after(chance.spread(1, 60), () => wire.up.release());
    }
  }
}
