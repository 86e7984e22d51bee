import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import type { Applied, Plan } from '@trueup/shared/api/changes';
import type { RunHost } from '@trueup/shared/api/runs';
import { type Operator, operatorOf } from '../../test/support/operator.ts';
import { runOnAll } from '../follow-run.ts';
import { median } from '../row.ts';
import type { Agents } from './agents.ts';
import { PageReader } from './page-reader.ts';
import type { Remote } from './remote-calls.ts';
import type { ServerProcess } from './servers.ts';
import { type Cost, costFrom, costOf, medianCost, type Sides } from './usage.ts';
import { driftedPath, hostName, ownPath, type SiteShape, sharedPath, siteOf } from './workload.ts';

export interface Change {
  gate: Cost;
  apply: Cost;
}

type ChangeKind = Pick<SiteShape, 'perHost' | 'inSteps'>;

export interface Setting {
  servers: [ServerProcess, ...ServerProcess[]];
  agents: Remote<Agents>;
  sides: Sides;
  /** Each change is made this often, and the median counts. */
  repeats: number;
}

const driftedOneIn = 100;
const factChanges = 40;

const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

/** The steps of one run against one fleet. Each throws if its result is wrong. */
export class Trial {
  readonly pages: PageReader;
  readonly #operator: Operator;
  #hosts = 0;
  #site: SiteShape = { release: 0 };
  #unblocked = 0;

  constructor(private readonly setting: Setting) {
    this.#operator = operatorOf(setting.servers[0].config);
    this.pages = new PageReader(this.#operator.config);
  }

  /** From enrolment until each new host's first catalog is applied and stored. */
  async growTo(hosts: number): Promise<Cost> {
    const { agents } = this.setting;
    if (this.#hosts === 0) await this.#operator.apply(siteOf(this.#site));
    const token = await this.#operator.joinToken();
    const cost = await costOf(this.setting.sides, () => agents.call('growTo', hosts, token));
    this.#hosts = hosts;
    await this.#checkFleet({ converged: hosts });
    await agents.call('takeReceived');
    return cost;
  }

  /** The gate alone, with a hand edit on one host in a hundred. */
  async gate(): Promise<Cost> {
    const { agents, repeats } = this.setting;
    const edited = range(this.#hosts).filter((index) => index % driftedOneIn === 0);
    await agents.call('editByHand', edited);
    const costs: Cost[] = [];
    for (const round of range(repeats)) {
      costs.push((await this.#plan({ ...this.#site, release: this.#site.release + 1 + round }, edited)).cost);
    }
    await agents.call('repair', edited);
    return medianCost(costs);
  }

  /** One file changes on every host. With `perHost`, a first change that isn't counted brings the template in. */
  async change(kind: ChangeKind = {}): Promise<Change> {
    const changes: Change[] = [];
    if (kind.perHost) await this.#changeOnce(kind);
    while (changes.length < this.setting.repeats) changes.push(await this.#changeOnce(kind));
    return { gate: medianCost(changes.map(({ gate }) => gate)), apply: medianCost(changes.map(({ apply }) => apply)) };
  }

  /** One command on every host, from the request until the client has read the last stored result. */
  async run(): Promise<Cost> {
    const { agents, repeats } = this.setting;
    const costs: Cost[] = [];
    for (const round of range(repeats)) {
      let results: RunHost[] = [];
      const cost = await this.#measure('run', async () => {
        results = await runOnAll(this.#operator.api, ['echo', `round ${round}`]);
      });
      costs.push(cost);
      assert.deepEqual(
        results.map(({ name, status, stdout }) => `${name} ${status} ${stdout}`).sort(),
        range(this.#hosts).map((index) => `${hostName(index)} succeeded round ${round}\n`),
      );
      assert.deepEqual(await agents.call('commandsRun'), [round + 1]);
    }
    return medianCost(costs);
  }

  /** From the start of the new processes until every agent has a checkpoint acknowledged again. */
  async restart(): Promise<Cost> {
    const { agents, servers, sides } = this.setting;
    await agents.call('expectReturn');
    await Promise.all(servers.map((server) => server.stop()));
    const cost = await costOf(sides, async () => {
      await Promise.all(servers.map((server) => server.start()));
      await this.pages.during('restart', () => agents.call('awaited'));
    });
    await this.#checkFleet({ converged: this.#hosts });
    assert.deepEqual(await agents.call('takeReceived'), { welcomes: this.#hosts, catalogs: 0 });
    return cost;
  }

  /** With that many blocked entries, one host's fact changes and frees its own. The cost is that of one change. */
  async factChange(entries: number): Promise<Cost> {
    const { agents, sides } = this.setting;
    await this.#operator.apply(siteOf({ ...this.#site, blocked: entries }));
    await this.#checkBlocked(entries);
    const latencies: number[] = [];
    const total = await costOf(sides, async () => {
      for (const _ of range(factChanges)) latencies.push(await agents.call('unblock', this.#unblocked++));
    });
    await this.#checkBlocked(entries);
    return { ...costFrom((key) => total[key] / factChanges), ms: median(latencies) };
  }

  /** Heartbeats and nothing else. */
  idle(ms: number): Promise<Cost> {
    return costOf(this.setting.sides, () => setTimeout(ms));
  }

  #measure(what: string, work: () => Promise<unknown>): Promise<Cost> {
    return this.pages.during(what, () => costOf(this.setting.sides, work));
  }

  async #plan(site: SiteShape, edited: number[]): Promise<{ plan: Plan; cost: Cost }> {
    let plan = {} as Plan;
    const cost = await this.#measure('gate', async () => {
      plan = await this.#operator.plan(siteOf(site), 'host-timeout=5m');
    });
    const expected = range(this.#hosts).map((index) => {
      const drift = edited.includes(index) ? [`file:${driftedPath}`] : [];
      return [hostName(index), [...drift, `file:${site.perHost ? ownPath : sharedPath}`], drift].join(' ');
    });
    const ids = (changes: { resource: string }[]): string[] => changes.map(({ resource }) => resource);
    assert.deepEqual([plan.failures, plan.offline], [[], []]);
    assert.deepEqual(
      plan.hosts.map(({ name, changes, drift }) => [name, ids(changes), ids(drift)].join(' ')),
      expected,
    );
    return { plan, cost };
  }

  async #changeOnce(kind: ChangeKind): Promise<Change> {
    const { agents } = this.setting;
    this.#site = { release: this.#site.release + 1, ...kind };
    const { plan, cost: gate } = await this.#plan(this.#site, []);
    await agents.call('expectRelease', this.#site);
    let applying: Promise<Applied> | undefined;
    const apply = await this.#measure('apply', async () => {
      applying = this.#operator.api.call(`POST /namespaces/default/revisions?plan=${plan.id}&wait`);
      const stored = agents.call('awaited');
      await Promise.race([stored, applying.then(() => stored)]);
    });
    assert.deepEqual((await applying)?.progress?.states, { converged: this.#hosts });
    assert.deepEqual(await agents.call('takeReceived'), { welcomes: 0, catalogs: this.#hosts });
    return { gate, apply };
  }

  async #checkBlocked(entries: number): Promise<void> {
    const blocked = entries - this.#unblocked;
    await this.#checkFleet({ blocked, converged: this.#hosts - blocked });
  }

  async #checkFleet(expected: Record<string, number>): Promise<void> {
    const { connected, states } = await this.#operator.api.call('GET /summary');
    assert.deepEqual({ connected, states }, { connected: this.#hosts, states: expected });
  }
}
