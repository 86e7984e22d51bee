import type { Compiler } from '@trueup/language/compile/compiler';
import { createCompiler } from '@trueup/language/compile/create-compiler';
import { Runaways } from '@trueup/language/compile/runaways';
import { Vault } from '@trueup/server/common/vault';
import { type ControlPlane, openControlPlane } from '@trueup/server/control-plane';
import type { Backend } from '@trueup/server/store/backends/backend';
import type { Hint } from '@trueup/server/store/hints';
import type { Clock } from '@trueup/shared/clock';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { type Log, silentLog } from '@trueup/shared/log';
import { InjectedError } from './database.ts';
import { Life } from './timeline.ts';
import type { World } from './world.ts';

export const vault = new Vault(Buffer.alloc(32, 'simulation'));
export const tuning = { heartbeatMs: 15_000, gateWindow: 2 };

/** A timer may always fire late. Those of this length are the server's polls, which would cost most of a seed's time. */
const lateTimers = { fromMs: 100, toMs: 1000, factor: 5 };

function withLatePolls(life: Life): Clock {
  const { now, elapsed, random, id } = life;
  const isPoll = (ms: number) => ms >= lateTimers.fromMs && ms <= lateTimers.toMs;
  return { now, elapsed, random, id, after: (ms, act) => life.after(isPoll(ms) ? ms * lateTimers.factor : ms, act) };
}

/** A machine that runs the real control plane, and starts it again when it ends. */
export class Server {
  readonly url: string;
  skewMs = 0;
  life: Life;
  /** Set while it serves. */
  plane: ControlPlane | undefined;
  /** Closed with the process, since its templates live in memory that all seeds share. */
  compiler: Compiler | undefined;
  #receiveHint: ((hint: Hint) => void) | undefined;

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    this.url = `http://${name}.test`;
    this.life = new Life(world.timeline, world.chance, this);
    this.life.die(true);
  }

  async start(): Promise<void> {
    const { timeline, chance, trace, oracle } = this.world;
    if (!this.life.dead || this.world.isRestoring) return;
    const life = new Life(timeline, chance, this);
    this.life = life;
    void this.compiler?.close();
    this.compiler = createCompiler({ saltKey: 'salt', runaways: new Runaways(life) });
    try {
      const plane = await openControlPlane({
        ...{ vault, tuning, backend: this.#backend(life), log: this.#log(), url: () => this.url },
        compiler: this.compiler,
        clock: withLatePolls(life),
      });
      if (life.dead) return;
      this.plane = plane;
      trace.note(this.name, 'serves');
    } catch (error) {
      if (!(error instanceof InjectedError)) oracle.unexpected(this.name, error);
      this.crash(`could not start: ${messageOf(error)}`);
    }
  }

  crash(why: string): void {
    const { chance, trace, timeline } = this.world;
    if (this.life.dead) return;
    trace.note(this.name, `!! ${why}`);
    this.plane = undefined;
    this.life.die(chance.odds(0.2));
    timeline.after(chance.spread(100, 10_000), () => void this.start());
  }

  async shutDown(): Promise<void> {
    const { plane, life } = this;
    this.plane = undefined;
    this.world.trace.note(this.name, '!! shuts down');
    await plane?.close();
    if (this.life === life) this.crash('has shut down');
  }

  #backend(life: Life): Backend {
    const { database, servers, chance, isCluster } = this.world;
    const backend = database.backendFor(life, (fault) => this.crash(fault)) as Backend;
    if (!isCluster) return backend;
    const send = (hint: Hint) => {
      for (const peer of servers) {
        if (peer === this || life.dead || chance.strikes('lost hint between servers', 0.3)) continue;
        peer.life.after(chance.spread(1, 50), () => peer.#receiveHint?.(hint));
      }
    };
    const listen = (receive: (hint: Hint) => void) => {
      this.#receiveHint = receive;
    };
    const leads = () => this.world.bothLead || servers.find((server) => server.plane) === this;
    return { ...backend, peers: { send, listen }, leads };
  }

  #log(): Log {
    const { trace, oracle } = this.world;
    return {
      ...silentLog,
      warn: (_fields, message) => trace.note(this.name, `warns: ${message}`),
      error: ({ err }: { err?: unknown }, message) => {
        trace.note(this.name, `logs: ${message} ${messageOf(err)}`);
        // Work that was under way in a failover may miss a row that it had just seen, and starts over.
        const isExplained = codeOf(err) === 'unavailable' || (codeOf(err) === 'not-found' && oracle.hasBeenRestored);
        if (!(err instanceof InjectedError) && !isExplained) oracle.unexpected(this.name, err ?? message);
      },
    };
  }
}
