import type { Operator } from './operator.ts';
import { hiddenFailure } from './oracle/status.ts';
import { type Memory, Witness } from './oracle/witness.ts';
import { nextRunRequest } from './tasks.ts';
import type { Fault } from './world/chance.ts';
import { restored } from './world/first-store.ts';
import { Host } from './world/host.ts';
import type { Machine } from './world/machine.ts';
import type { World } from './world/world.ts';

const dayMs = 86_400_000;
const mostHosts = 5;
/** In a failover, the servers live on. After an old copy, nothing tells the store that it is old. */
const storeFaults = ['restored backup', 'old copy of the store', 'failover'] as const;
type StoreFault = (typeof storeFaults)[number];

const copyOf = ({ files, journal, ran, ...rest }: Machine): Machine => ({
  ...rest,
  files: new Map(files),
  journal: new Map(journal),
  ran: new Map(ran),
});

/** The faults that come by themselves, and the commands that operators give meanwhile. */
export class Storm {
  /** In some seeds, a second team shares the hosts. */
  readonly #hasTeam: boolean;
  readonly #backups: Buffer[] = [];
  readonly #snapshots = new Map<Host, { machine: Machine; memory: Memory }>();
  /** What ends each fault that still lasts. */
  readonly #cures = new Set<() => void>();

  constructor(
    private readonly world: World,
    private readonly operator: Operator,
  ) {
    this.#hasTeam = world.chance.odds(world.isAboutRollouts || world.isAboutRuns ? 0.1 : 0.45);
  }

  async rage(): Promise<void> {
    const { chance, timeline, isAboutRollouts, isAboutRuns } = this.world;
    const isLong = isAboutRollouts || isAboutRuns;
    chance.stormy = true;
    const faults = Object.entries(this.#faults()).filter(([fault]) => chance.allows(fault as Fault));
    const first = this.operator.apply();
    if (isLong) await first;
    if (this.#hasTeam) void this.operator.applyForTeam();
    for (let left = chance.spread(isLong ? 6 : 3, 20); left > 0; left--) {
      await timeline.wait(chance.spread(isLong ? 200 : 10, 5000));
      const host = chance.pick(this.world.hosts);
      this.#takeCopies(host);
      if (faults.length > 0 && chance.odds(isAboutRollouts ? 0.25 : isAboutRuns ? 0.4 : 0.5)) {
        const [fault, inject] = chance.pick(faults);
        if (inject(host) !== false) chance.count(fault);
      } else if (isAboutRollouts && chance.odds(0.7)) void this.#workOnRollout(host);
      else if (isAboutRuns && chance.odds(0.7)) void this.#workOnRuns(host);
      else void this.#command(host);
    }
    await timeline.wait(chance.spread(10, 3000));
    chance.stormy = false;
    for (const cure of this.#cures) cure();
    this.world.trace.note('storm', 'is over');
  }

  #command({ name }: Host): Promise<void> | void {
    const { operator } = this;
    const { chance, hosts, oracle } = this.world;
    const apply = () => operator.apply();
    if (oracle.stored.hosts.get(name)?.ahead && chance.odds(0.5))
      return operator.resync(chance.pick([name, undefined]));
    return chance.pick([
      ...[apply, apply, apply, apply, apply],
      ...(this.#hasTeam ? [() => operator.applyForTeam(), () => operator.applyForTeam()] : []),
      () => operator.rollBack(chance.odds(0.6) ? undefined : chance.between(1, 3)),
      () => operator.steer(chance.pick(['pause', 'resume', 'resume', 'abort'])),
      () => operator.label(name, chance.pick(['db', 'web', 'spare'])),
      () => this.#hold(name),
      () => operator.retry(name),
      () => (hosts.length < mostHosts && chance.odds(0.6) ? operator.enrol('web') : operator.remove(name)),
      () => this.#changeFacts(name),
    ])();
  }

  /** Two operators hold the same host, since holds add up. */
  async #hold(name: string): Promise<void> {
    const { chance, timeline } = this.world;
    for (const author of ['ann', 'bob']) {
      const resource = chance.odds(0.25) ? chance.pick(['file:/app.conf', 'file:/db.conf']) : undefined;
      await this.operator.pause(name, chance.spread(1000, 30_000), author, resource);
      if (chance.odds(0.5)) break;
    }
    await timeline.wait(chance.spread(10, 10_000));
    if (chance.odds(0.5)) await this.operator.resume(name, chance.pick(['ann', 'bob', undefined]));
  }

  /** Does what makes sense as the rollout stands, so that a short storm gets far into one. */
  #workOnRollout(host: Host): Promise<void> | void {
    const { operator } = this;
    const { chance, oracle, hosts, timeline } = this.world;
    const { open, participants } = oracle.stored;
    const canary = participants.find((each) => each.rollout === open?.id && each.step > 0)?.host;
    const apply = () => operator.apply();
    const tryOut = () =>
      operator.apply({ limit: chance.odds(0.6) ? [host.name] : [host.name, chance.pick(hosts).name] });
    const applyAndPause = async () => {
      await operator.apply({ breaksApp: chance.odds(0.6) });
      await timeline.wait(chance.spread(30, 300));
      await operator.steer('pause');
    };
    const promote = () => operator.promote();
    const resume = () => operator.steer('resume');
    const relabel = () => operator.label(canary ?? host.name, chance.pick(['db', 'web', 'spare']));
    const wait = () => {};
    const atAnyTime = [() => this.#switchOff(host), () => operator.addMemory()];
    const readdress = () =>
      operator.setAddress(
        chance.pick(['h1', 'h4', host.name]),
        `${chance.pick(['good', 'bad'])}${chance.between(1, 9)}`,
      );
    const choices = () => {
      if (oracle.stored.viewsVersion !== null && chance.odds(0.4)) return [readdress];
      if (hiddenFailure(this.world)) return [relabel, wait];
      if (open?.state === 'paused') return [relabel, resume, resume, () => operator.steer('abort')];
      if (open?.waits?.for === 'promotion') return [promote, promote, open.limit ? tryOut : relabel];
      if (open && !open.beside)
        return [...atAnyTime, relabel, () => operator.steer('pause'), promote, wait, wait, wait];
      return [...atAnyTime, ...(open ? atAnyTime : []), apply, apply, apply, applyAndPause, tryOut];
    };
    return chance.pick(choices())();
  }

  #workOnRuns({ name }: Host): Promise<void> | void {
    const { operator } = this;
    const { chance, oracle, hosts } = this.world;
    const open = [...oracle.stored.runs.values()].filter(({ endedAt }) => endedAt === undefined);
    const start = () => operator.run(nextRunRequest(chance, name));
    if (open.length === 0) return start();
    const wait = () => {};
    return chance.pick([
      ...[start, start, wait, wait, wait, wait],
      () => operator.cancelRun(chance.pick(open).id),
      () => operator.setDraining(name, chance.odds(0.6)),
      () => (hosts.length < mostHosts ? operator.enrol('web') : undefined),
    ])();
  }

  #changeFacts(name: string): void {
    const memory = this.world.chance.pick([1, 4, 16]);
    this.world.trace.note(name, `has memory ${memory}`);
    for (const host of this.world.hosts) if (host.name === name) host.setFacts({ memory });
  }

  /** One that gives false had nothing to act on. */
  #faults(): Partial<Record<Fault, (host: Host) => unknown>> {
    const { chance, servers, database, timeline } = this.world;
    const jump = (machine: { skewMs: number }, who: string) => {
      machine.skewMs = chance.pick([-1, 1]) * chance.spread(1000, dayMs);
      this.world.trace.note(who, `!! its clock is off by ${machine.skewMs} ms`);
    };
    return {
      partition: (host) => this.#partition(host),
      'agent crash': (host) => host.crash('agent crash'),
      'agent restart': (host) => host.engine && host.shutDown(),
      'host switched off': (host) => this.#switchOff(host),
      'server crash': () => chance.pick(servers).crash('server crash'),
      'server restart': () => chance.pick(servers.filter(({ plane }) => plane))?.shutDown(),
      'stalled process': (host) => {
        const stalled = chance.pick([host, chance.pick(servers)]);
        stalled.life.stalledUntil = timeline.now + chance.spread(100, 40_000);
        this.world.trace.note(
          stalled === host ? host.label : stalled.name,
          `!! stalls until ${stalled.life.stalledUntil} ms`,
        );
      },
      'full disk on a host': (host) => this.#forAWhile(host.label, host, 'isDiskFull'),
      'full disk on the server': () => this.#forAWhile('store', database, 'isFull'),
      'database outage': () => this.world.isCluster && this.#forAWhile('store', database, 'isAway'),
      'failing check': (host) => this.#forAWhile(host.label, host, 'isSick'),
      'clock jump on a host': (host) => jump(host, host.label),
      'clock jump on a server': () => {
        const server = chance.pick(servers);
        jump(server, server.name);
      },
      ...Object.fromEntries(storeFaults.map((how) => [how, () => this.#backups.length > 0 && this.#restore(how)])),
      'old snapshot of a host': () => this.#snapshots.size > 0 && this.#rewind(),
      'lost journal': (host) => this.#loseJournal(host),
      clone: (host) => this.#clone(host),
      drift: (host) => {
        const path = chance.pick([...host.machine.files.keys()]);
        this.world.trace.note(host.label, `!! someone edits ${path ?? 'nothing'}`);
        this.world.oracle.plans.disturb();
        if (path) host.setFile(path, 'edited');
      },
    };
  }

  #forAWhile<Flag extends string>(
    who: string,
    subject: Record<Flag, boolean>,
    flag: Flag,
    atEnd?: () => void,
    leastMs = 100,
  ): void {
    const { trace, timeline, chance } = this.world;
    const cure = () => {
      if (!this.#cures.delete(cure)) return;
      subject[flag] = false;
      trace.note(who, `${flag} no more`);
      atEnd?.();
    };
    subject[flag] = true;
    trace.note(who, `!! ${flag}`);
    this.#cures.add(cure);
    timeline.after(chance.spread(leastMs, 40_000), cure);
  }

  #switchOff(host: Host): void {
    this.#forAWhile(host.label, host, 'isSwitchedOff', () => void host.start(), 3000);
    host.crash('is switched off');
  }

  #partition(host: Host): void {
    const wires = this.world.wires.filter(({ agent }) => agent.name === host.label);
    for (const wire of wires) wire.hold();
    this.#forAWhile(host.label, host, 'isCutOff', () => {
      for (const wire of wires) wire.release();
    });
  }

  #takeCopies(host: Host): void {
    const { chance, database, trace } = this.world;
    if (!chance.odds(this.#backups.length + this.#snapshots.size === 0 ? 0.7 : 0.3)) return;
    if (chance.allows('old snapshot of a host') && !this.#snapshots.has(host)) {
      this.#snapshots.set(host, { machine: copyOf(host.machine), memory: host.witness.memory() });
      trace.note(host.label, 'a snapshot is taken');
    }
    if (storeFaults.some((fault) => chance.allows(fault))) {
      void database.image().then((image) => trace.note('store', `backup ${this.#backups.push(image)} is taken`));
    }
  }

  async #restore(how: StoreFault): Promise<void> {
    const { world } = this;
    if (world.isRestoring) return;
    const number = world.chance.between(1, this.#backups.length);
    const backup = this.#backups[number - 1];
    world.isRestoring = true;
    if (how === 'failover' && world.isCluster) {
      world.database.isAway = true;
      await world.timeline.wait(world.chance.spread(1, 3000));
    } else for (const server of world.servers) server.crash('is stopped');
    await world.database.replaceWith(how === 'restored backup' ? await restored(backup) : backup);
    world.trace.note('store', `!! goes back to backup ${number}: ${how}`);
    world.database.isAway = false;
    world.isRestoring = false;
    for (const server of world.servers) void server.start();
  }

  #rewind(): void {
    const [host, snapshot] = this.world.chance.pick([...this.#snapshots]);
    host.crash('is switched off');
    this.world.trace.note(host.label, '!! goes back to its snapshot');
    host.machine = copyOf(snapshot.machine);
    host.witness.rewind(snapshot.memory);
  }

  /** What was owed goes with the journal, so the machine is rebooted too. */
  #loseJournal(host: Host): void {
    host.crash('is switched off');
    this.world.trace.note(host.label, '!! loses its journal');
    const [running, booted] = ['/app.conf', '/kernel'].map((path) => host.machine.files.get(path));
    host.machine = { ...host.machine, journal: new Map(), running, booted };
    host.witness.rewind();
  }

  #clone(original: Host): void {
    const { world } = this;
    const label = `${original.name}-clone`;
    if (world.hosts.some((host) => host.label === label)) return;
    const clone = new Host(world, label, original.identity, copyOf(original.machine), new Witness(world.oracle, label));
    clone.witness.rewind(original.witness.memory());
    world.hosts.push(clone);
    this.#cures.add(() => clone.retire('is deleted'));
    void clone.start();
  }
}
