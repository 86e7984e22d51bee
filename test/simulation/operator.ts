import { enrolAll } from '@trueup/server/access/enrolment';
import { applyPlan } from '@trueup/server/changes/apply';
import { makePlan } from '@trueup/server/changes/plans';
import type { ControlPlane } from '@trueup/server/control-plane';
import { setDraining } from '@trueup/server/drains/drain-admin';
import { resyncAll, resyncHost } from '@trueup/server/hosts/ahead';
import { pauseHost, resumeHost } from '@trueup/server/hosts/holds';
import { labelHost, removeHost, retryHost } from '@trueup/server/hosts/host-admin';
import { setValue } from '@trueup/server/hosts/host-store';
import { steer } from '@trueup/server/inputs/control-inputs';
import { setSecret } from '@trueup/server/namespaces/secret-admin';
import { endTurn } from '@trueup/server/reboots/turns';
import { describeRollout } from '@trueup/server/rollouts/describe';
import { rollBack } from '@trueup/server/rollouts/rollback';
import { requestRun } from '@trueup/server/runs/start';
import { cancelRun } from '@trueup/server/runs/stop';
import type { RunRequest } from '@trueup/shared/api/runs';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { isTeamBroken } from './oracle/convergence.ts';
import { stillMoving } from './oracle/status.ts';
import { Witness } from './oracle/witness.ts';
import {
  expectedOn,
  type Files,
  finalWish,
  loosePath,
  memoryToUnblock,
  nextTeamWish,
  nextWish,
  purgedFolder,
  siteOf,
  type TeamWish,
  teamFilesOf,
  teamSiteOf,
  type Wish,
} from './sites.ts';
import type { FirstStore, Role } from './world/first-store.ts';
import { Host, keyOf } from './world/host.ts';
import type { World } from './world/world.ts';

const namespace = 'default';
const by = { author: 'operator' };
const anyHost = () => {};
const about = (name: string) => ({ name, check: anyHost });

/** Gives commands through the server's workflows, as the admin API does. */
export class Operator {
  #lastWish: Wish | undefined;
  #wishes = 0;
  #teamWishes = 0;
  #enrolled = 0;

  constructor(
    private readonly world: World,
    private readonly joinSecrets: FirstStore['joinSecrets'],
  ) {}

  enrol(role: Role): Promise<void> {
    const { world } = this;
    const name = `h${++this.#enrolled}`;
    const key = keyOf(name);
    return this.#command(`enrol ${name} as ${role}`, async (plane) => {
      const [reply] = await enrolAll(plane, [{ secret: this.joinSecrets[role], name, publicKey: key.publicKey }]);
      if (reply instanceof TrueupError) throw reply;
      const trust = { ...reply.trust, urls: world.servers.map(({ url }) => url) };
      const identity = { name, key, digestKey: name, credential: reply.credential, trust, joinedAt: trust.urls[0] };
      const byHand = [loosePath, `${purgedFolder}/stray`].filter(() => world.chance.odds(0.3));
      const machine = {
        files: new Map(byHand.map((path) => [path, 'by hand'])),
        journal: new Map(),
        running: undefined,
        boots: 0,
        ran: new Map(),
      };
      const host = new Host(world, name, identity, machine, new Witness(world.oracle, name));
      world.hosts.push(host);
      void host.start();
    });
  }

  apply({ limit, breaksApp }: { limit?: string[]; breaksApp?: boolean } = {}): Promise<void> {
    const wish = nextWish(this.world, ++this.#wishes, this.#lastWish);
    return this.#applyWish({ ...wish, limit, app: breaksApp ? `bad app ${wish.serial}` : wish.app });
  }

  applySoundSite(): Promise<void> {
    return this.#applyWish(finalWish(this.#lastWish, ++this.#wishes));
  }

  #applyWish(wish: Wish): Promise<void> {
    this.#lastWish = wish;
    this.world.oracle.canaries.planned(wish);
    const roleOf = (name: string) => this.world.oracle.stored.hosts.get(name)?.labels.role;
    return this.#apply(namespace, wish, siteOf(wish), (name) => expectedOn(wish, { name, role: roleOf(name) }));
  }

  async applyForTeam(): Promise<void> {
    const { chance, oracle } = this.world;
    const wish = nextTeamWish(chance, ++this.#teamWishes);
    if (oracle.stored.teamRevision === 0 || isTeamBroken(oracle.stored) || chance.odds(0.4)) {
      const where = { namespace: 'team', name: 'key' };
      await this.#command('secret set key', (plane) =>
        setSecret(plane.store, plane.vault, where, `secret of ${wish.content}`, () => {}),
      );
    }
    await this.#apply('team', wish, teamSiteOf(wish), () => teamFilesOf(wish));
  }

  rollBack(revision?: number): Promise<void> {
    return this.#command(`rollback ${revision ?? ''}`, (plane) => rollBack(plane, namespace, { revision }, by));
  }

  steer(move: 'pause' | 'resume' | 'abort'): Promise<void> {
    return this.#command(`rollout ${move}`, (plane) => steer(plane.store, namespace, move, by, {}));
  }

  /** It may reach a rollout that is stored only while it is on its way. */
  async promote(): Promise<void> {
    const { promotions } = this.world.oracle;
    promotions.underWay++;
    await this.#command('rollout promote', (plane) => steer(plane.store, namespace, 'promote', by, {}));
    promotions.underWay--;
    promotions.upTo = this.#wishes;
  }

  steerInputs(move: 'resume' | 'promote'): Promise<void> {
    this.world.oracle.inputs.isWaived ||= move === 'promote';
    return this.#command(`rollout ${move} --inputs`, (plane) =>
      steer(plane.store, namespace, move, by, { inputs: true }),
    );
  }

  /** The balancers read it, if the host is a web server. */
  setAddress(name: string, address: string): void {
    this.world.trace.note('operator', `gives ${name} the address ${address}`);
    for (const host of this.world.hosts) if (host.name === name) host.setFacts({ address });
  }

  readHistory(): Promise<void> {
    const { oracle } = this.world;
    return this.#command('history', async ({ store }) => {
      for (const record of await store.rollouts.list(namespace, 10))
        oracle.broken(12, stillMoving(await describeRollout(store, record)));
    });
  }

  label(name: string, role: string): Promise<void> {
    this.world.oracle.relabelled.add(name);
    return this.#command(`hosts label ${name} role=${role}`, (plane) => labelHost(plane, about(name), { role }));
  }

  remove(name: string): Promise<void> {
    return this.#command(`hosts remove ${name}`, (plane) => removeHost(plane, about(name)));
  }

  pause(name: string, forMs: number, author: string, resource?: string): Promise<void> {
    return this.#command(`hosts pause ${name} ${resource ?? 'whole'} for ${forMs}ms, by ${author}`, (plane) =>
      pauseHost(plane, about(name), { resource, reason: 'An incident.', by: author, until: plane.clock.now() + forMs }),
    );
  }

  /** Ends the holds of one author, or all. */
  async resume(name: string, author?: string): Promise<void> {
    const { resuming } = this.world.oracle;
    const asked = { host: name, by: author };
    resuming.add(asked);
    await this.#command(`hosts resume ${name} ${author ?? ''}`, (plane) =>
      resumeHost(plane, about(name), { by: author }),
    );
    resuming.delete(asked);
  }

  retry(name: string): Promise<void> {
    return this.#command(`hosts retry ${name}`, (plane) => retryHost(plane, about(name)));
  }

  endTurn(name: string): Promise<void> {
    this.world.oracle.reboots.ended(name);
    return this.#command(`hosts end-turn ${name}`, (plane) => endTurn(plane, about(name)));
  }

  resync(name?: string): Promise<void> {
    return this.#command(`hosts resync ${name ?? '--all'}`, (plane) =>
      name === undefined ? resyncAll(plane) : resyncHost(plane, name, anyHost),
    );
  }

  run(request: RunRequest): Promise<void> {
    return this.#command(`run ${JSON.stringify(request)}`, (plane) => requestRun(plane, namespace, request, by.author));
  }

  cancelRun(id: string): Promise<void> {
    return this.#command(`runs cancel ${id}`, (plane) => cancelRun(plane, id, by.author));
  }

  setDraining(name: string, draining: boolean): Promise<void> {
    if (!draining) this.world.oracle.runs.undrained.add(name);
    return this.#command(`hosts ${draining ? 'drain' : 'undrain'} ${name}`, (plane) =>
      setDraining(plane, about(name), { draining, by: by.author }),
    );
  }

  /** Every host then has what the database requires. */
  addMemory(): void {
    const memory = memoryToUnblock(this.#wishes);
    this.world.trace.note('operator', `gives every host memory ${memory}`);
    for (const host of this.world.hosts) host.setFacts({ memory });
  }

  setToken(host: string): Promise<void> {
    this.world.oracle.plans.disturb();
    return this.#command(`store set ${host} token`, (plane) =>
      setValue(plane, { namespace, host, key: 'token' }, 'set by hand', () => {}),
    );
  }

  #apply(to: string, wish: Wish | TeamWish, text: string, filesOn: (host: string) => Map<string, Files>) {
    const { wishes, plans } = this.world.oracle;
    const bytes = Buffer.from(text);
    wishes.set(sha256(bytes), wish);
    return this.#command(`apply to ${to} ${JSON.stringify(wish)}`, async (plane) => {
      const site = new Map([['site.json', { bytes, executable: false }]]);
      const watch = plans.begin(to);
      const stored = await makePlan(plane, to, site, {
        hostTimeoutMs: 2000,
        limit: 'limit' in wish ? wish.limit?.join() : undefined,
      });
      const { plan, revision } = stored;
      this.world.trace.note('operator', () => `is shown ${JSON.stringify({ ...plan, warnings: undefined })}`);
      if (to === namespace) this.world.oracle.canaries.shown(wish as Wish, plan);
      plans.planned(watch, { plan, revision: revision.number }, (host) =>
        [...filesOn(host).values()].flatMap(Object.keys),
      );
      await applyPlan(plane, stored, { 'allow-failures': true }, by);
    });
  }

  /** A refusal is an answer, as is a server that dies meanwhile. */
  async #command(line: string, run: (plane: ControlPlane) => Promise<unknown>): Promise<void> {
    const { servers, chance, trace, oracle } = this.world;
    const serving = servers.filter(({ plane }) => plane);
    const { plane, life, name } = chance.pick(serving) ?? {};
    if (!plane) return;
    trace.note('operator', `on ${name}: ${line}`);
    try {
      await Promise.race([run(plane), new Promise((resume) => life.atDeath.add(resume))]);
    } catch (error) {
      if (error instanceof TrueupError && error.code !== 'invalid-site')
        trace.note('operator', `is told: ${error.message}`);
      else oracle.unexpected('operator', Object.assign(error, { stack: `${error.stack} ${JSON.stringify(error)}` }));
    }
  }
}
