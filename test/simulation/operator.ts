import { applyPlan } from '@trueup/server/workflows/apply';
import type { Core } from '@trueup/server/workflows/core';
import { enrolAll } from '@trueup/server/workflows/enrolment';
import { labelHost, pauseHost, removeHost, resumeHost, retryHost } from '@trueup/server/workflows/host-admin';
import { setValue } from '@trueup/server/workflows/host-store';
import { resyncAll, resyncHost } from '@trueup/server/workflows/lost-history';
import { makePlan } from '@trueup/server/workflows/plans';
import { rollBack } from '@trueup/server/workflows/rollback';
import { steerRollout } from '@trueup/server/workflows/steer-rollouts';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { Witness } from './oracle/witness.ts';
import { nextWish, siteOf, type Wish } from './sites.ts';
import type { FirstStore, Role } from './world/first-store.ts';
import { Host, keyOf } from './world/host.ts';
import type { World } from './world/world.ts';

const namespace = 'default';
const by = { author: 'operator' };
const anyHost = () => {};
const about = (name: string) => ({ name, check: anyHost });

/** Gives commands through the server's workflows, as the admin API does. */
export class Operator {
  lastWish: Wish | undefined;
  #wishes = 0;
  #enrolled = 0;

  constructor(
    private readonly world: World,
    private readonly joinSecrets: FirstStore['joinSecrets'],
  ) {}

  enrol(role: Role): Promise<void> {
    const { world } = this;
    const name = `h${++this.#enrolled}`;
    const key = keyOf(name);
    return this.#command(`enrol ${name} as ${role}`, async (core) => {
      const [reply] = await enrolAll(core, [{ secret: this.joinSecrets[role], name, publicKey: key.publicKey }]);
      if (reply instanceof TrueupError) throw reply;
      const trust = { ...reply.trust, urls: world.servers.map(({ url }) => url) };
      const identity = { name, key, digestKey: name, credential: reply.credential, trust, joinedAt: trust.urls[0] };
      const machine = { files: new Map(), journal: new Map(), running: undefined };
      const host = new Host(world, name, identity, machine, new Witness(world.oracle, name));
      world.hosts.push(host);
      void host.start();
    });
  }

  apply(wish = nextWish(this.world.chance, ++this.#wishes, this.lastWish)): Promise<void> {
    const bytes = Buffer.from(siteOf(wish));
    this.lastWish = wish;
    this.world.oracle.wishes.set(sha256(bytes), wish);
    return this.#command(`apply ${JSON.stringify(wish)}`, async (core) => {
      const site = new Map([['site.json', { bytes, executable: false }]]);
      const plan = await makePlan(core, namespace, site, { hostTimeoutMs: 2000 });
      await applyPlan(core, plan, { 'allow-failures': true }, by);
    });
  }

  rollBack(revision?: number): Promise<void> {
    return this.#command(`rollback ${revision ?? ''}`, (core) => rollBack(core, namespace, { revision }, by));
  }

  steer(move: 'pause' | 'resume' | 'abort'): Promise<void> {
    return this.#command(`rollout ${move}`, (core) => steerRollout(core, namespace, move, by));
  }

  label(name: string, role: string): Promise<void> {
    return this.#command(`hosts label ${name} role=${role}`, (core) => labelHost(core, about(name), { role }));
  }

  remove(name: string): Promise<void> {
    return this.#command(`hosts remove ${name}`, (core) => removeHost(core, about(name)));
  }

  pause(name: string, forMs: number): Promise<void> {
    return this.#command(`hosts pause ${name} for ${forMs}ms`, (core) =>
      pauseHost(core, about(name), { reason: 'An incident.', by: by.author, until: core.clock.now() + forMs }),
    );
  }

  resume(name: string): Promise<void> {
    return this.#command(`hosts resume ${name}`, (core) => resumeHost(core, about(name), undefined));
  }

  retry(name: string): Promise<void> {
    return this.#command(`hosts retry ${name}`, (core) => retryHost(core, about(name)));
  }

  resync(name?: string): Promise<void> {
    return this.#command(`hosts resync ${name ?? '--all'}`, (core) =>
      name === undefined ? resyncAll(core) : resyncHost(core, name, anyHost),
    );
  }

  setToken(host: string): Promise<void> {
    return this.#command(`store set ${host} token`, (core) =>
      setValue(core, { namespace, host, key: 'token' }, 'set by hand', () => {}),
    );
  }

  /** A refusal is an answer, as is a server that dies meanwhile. */
  async #command(line: string, run: (core: Core) => Promise<unknown>): Promise<void> {
    const { servers, chance, trace, oracle } = this.world;
    const serving = servers.filter(({ plane }) => plane);
    const { plane, life, name } = chance.pick(serving) ?? {};
    if (!plane) return;
    trace.note('operator', `on ${name}: ${line}`);
    try {
      await Promise.race([run(plane.core), new Promise((resume) => life.atDeath.add(resume))]);
    } catch (error) {
      if (error instanceof TrueupError && error.code !== 'invalid-site')
        trace.note('operator', `is told: ${error.message}`);
      else oracle.unexpected('operator', Object.assign(error, { stack: `${error.stack} ${JSON.stringify(error)}` }));
    }
  }
}
