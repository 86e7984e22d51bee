import type { Enforcer } from '@trueup/agent/engine/enforcer';
import { openEngine } from '@trueup/agent/engine/engine';
import type { Identity } from '@trueup/agent/identity/identity';
import { Link } from '@trueup/agent/link/link';
import type { Dial } from '@trueup/agent/transport/transport';
import type { PathWatch, WatchListener } from '@trueup/agent/watchers/watcher';
import { type Log, silentLog } from '@trueup/shared/log';
import { generateHostKey, type HostKey } from '@trueup/shared/protocol/host-key';
import type { Witness } from '../oracle/witness.ts';
import { diskOf, type Machine, powerOf, providersOf } from './machine.ts';
import { type End, Wire } from './network.ts';
import { Life } from './timeline.ts';
import type { World } from './world.ts';

const keys = new Map<string, HostKey>();

/** Made once for all seeds. No choice depends on a key. */
export function keyOf(name: string): HostKey {
  if (!keys.has(name)) keys.set(name, generateHostKey());
  return keys.get(name) as HostKey;
}

const absent = () => Promise.reject(new Error('This machine has no programs and no blobs.'));
const blobs = { pathOf: String, keep: absent, flush: async () => {}, keepOnly() {} };

/** A machine that runs the real engine and link, and starts them again when they end. */
export class Host {
  readonly name: string;
  skewMs = 0;
  facts = { address: 'good', memory: 4 };
  isDiskFull = false;
  isSick = false;
  isCutOff = false;
  isSwitchedOff = false;
  /** It stays off. */
  isRetired = false;
  life: Life;
  /** Set while the agent runs. */
  engine: Enforcer | undefined;
  #link: Link | undefined;
  #onFacts = () => {};
  #watching: { watches: PathWatch[]; listener: WatchListener } | undefined;

  constructor(
    readonly world: World,
    /** Its name in the trace, which a clone does not share. */
    readonly label: string,
    public identity: Identity,
    public machine: Machine,
    readonly witness: Witness,
  ) {
    this.name = identity.name;
    this.life = new Life(world.timeline, world.chance, this);
    this.life.die(true);
  }

  async start(): Promise<void> {
    const { timeline, chance, trace } = this.world;
    if (!this.life.dead || this.isRetired || this.isSwitchedOff) return;
    const life = new Life(timeline, chance, this);
    this.life = life;
    trace.note(this.label, 'starts');
    this.witness.agentStarted();
    const common = { clock: life, log: this.#log() };
    const watch = (watches: PathWatch[], listener: WatchListener) => {
      this.#watching = { watches, listener };
    };
    const engine = await openEngine({
      ...common,
      disk: diskOf(this, life),
      providers: providersOf(this, life),
      watcher: { watch, add() {}, close() {} },
      machine: {
        root: '/',
        stateDir: '/state',
        run: absent,
        blobs,
        boot: `${this.machine.boots}`,
        power: powerOf(this, life),
      },
      digestKey: this.identity.digestKey,
      asksFirst: true,
    });
    if (life.dead) return;
    this.engine = engine;
    this.witness.watch(engine);
    const onChange = (listener: () => void) => {
      this.#onFacts = listener;
    };
    this.#link = new Link({
      ...common,
      identity: this.identity,
      store: { load: async () => this.identity, save: async (identity) => void Object.assign(this, { identity }) },
      enforcer: engine,
      facts: { facts: () => this.facts, packages: () => undefined, onChange },
      dial: this.#dialFrom(life),
      download: async () => {},
    });
    this.#link.start();
  }

  crash(why: string): void {
    const { chance, trace, timeline } = this.world;
    if (this.life.dead) return;
    trace.note(this.label, `!! ${why}`);
    this.world.oracle.plans.acts(this);
    this.engine = undefined;
    this.#watching = undefined;
    this.life.die(chance.odds(0.25));
    this.witness.agentDied();
    timeline.after(chance.spread(20, 5000), () => void this.start());
  }

  async shutDown(): Promise<void> {
    const { life, engine } = this;
    this.world.trace.note(this.label, '!! shuts down');
    await this.#link?.stop();
    await engine?.stop();
    if (this.life === life) this.crash('has shut down');
  }

  retire(why: string): void {
    this.isRetired = true;
    this.crash(why);
  }

  setFacts(facts: Partial<Host['facts']>): void {
    this.facts = { ...this.facts, ...facts };
    this.#onFacts();
  }

  setFile(path: string, content: string | undefined): void {
    if (content === undefined) this.machine.files.delete(path);
    else this.machine.files.set(path, content);
    const { watches = [], listener } = this.#watching ?? {};
    for (const watch of watches)
      if (watch.path === path || (watch.depth && path.startsWith(`${watch.path}/`))) listener?.changed(watch);
  }

  #dialFrom(life: Life): Dial {
    const { servers, chance, trace, oracle } = this.world;
    return ({ url }, listener) => {
      const server = servers.find((each) => each.url === url);
      const plane = server?.plane;
      if (!server || !plane || this.isCutOff || life.dead) {
        trace.note(this.label, `can't reach ${server?.name}`);
        life.after(chance.spread(1, 2000), () => listener.onClose(new Error('no route')));
        return { send() {}, close() {} };
      }
      const ours: End = { name: this.label, life, listener, onReceived: (message) => this.witness.received(message) };
      const theirs: End = {
        name: server.name,
        life: server.life,
        onSent: (message) => oracle.serverSent(this.name, message),
        onReceived: (message) => oracle.serverReceived(this.name, message),
      };
      const wire = new Wire(this.world, ours, theirs);
      theirs.life.after(0, () => {
        theirs.listener = plane.gateway.accept(wire.socketOf(theirs));
      });
      return wire.socketOf(ours);
    };
  }

  #log(): Log {
    const write = ({ code }: { code?: string }, message: string) => {
      this.world.trace.note(this.label, `logs: ${message}`);
      if (code === 'internal' || message.startsWith('The agent failed'))
        this.world.oracle.unexpected(this.label, message);
    };
    return { ...silentLog, warn: write, error: write };
  }
}
