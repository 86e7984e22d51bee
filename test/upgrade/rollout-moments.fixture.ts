// The moments at which an upgrade can find a rollout. Each has a namespace of its own, so one fleet holds them all.
import { expect } from 'vitest';
import type { Fleet } from '../support/fleet.ts';
import { closedWindow } from '../support/rollout-fleet.ts';
import { file } from '../support/sites.ts';

/** What a moment does to its namespace, and reads of it. */
export function stageFor(fleet: Fleet, namespace: string) {
  const operator = fleet.in(namespace);
  const base = `/namespaces/${namespace}`;
  const tier = (name: string, content: string, { gated = false, ...rest } = {}) => ({
    [name]: {
      target: `${name}-*`,
      on_remove: 'revert',
      resources: [
        file(`/${namespace}/${name}`, content),
        ...(content === 'bad' ? [{ type: 'check', name, command: 'false', after: `file:/${namespace}/${name}` }] : []),
        ...(gated ? [file(`/${namespace}/${name}-gate`, '{{ store.gate }}')] : []),
      ],
      ...rest,
    },
  });
  const { rollout } = operator;
  const eventsOf = (type: string) => operator.events(`namespace=${namespace}&type=${type}`);
  return {
    ...operator,
    eventsOf,
    /** A policy for the hosts whose names start so. It fails with "bad". If gated, a host finishes only once it is let through. */
    tier,
    first: { policies: { ...tier('app', 'one'), ...tier('db', 'one'), ...tier('edge', 'one') } },
    /** Applies the first site with these policies in place of its own. An undefined one is removed. */
    async change(policies: object, settings = {}) {
      const site = {
        policies: { ...this.first.policies, ...policies },
        rollout: { canary: 1, batch: '100%', on_failure: 'rollback', ...settings },
      };
      await operator.apply(site, '');
    },
    async letThrough(...hosts: string[]) {
      for (const host of hosts) await fleet.api.call(`PUT ${base}/hosts/${host}/store/gate`, { value: 'open' });
    },
    /** A `requires` that holds on a host once it has been given the label. */
    requires: `host.labels['${namespace}'] is defined`,
    async unblock(...hosts: string[]) {
      for (const host of hosts) await fleet.api.call(`PATCH /hosts/${host}/labels`, { [namespace]: 'ready' });
    },
    steer: (action: string) => fleet.api.call(`POST ${base}/rollout/${action}`),
    until: (expected: object) => expect.poll(rollout, { message: namespace }).toMatchObject(expected),
    async untilHosts(expected: Record<string, string>) {
      const statuses = async () => Object.fromEntries((await rollout()).hosts.map((each) => [each.name, each.status]));
      await expect.poll(statuses, { message: namespace }).toMatchObject(expected);
    },
    /** What the machines of a tier hold, in the order of their names. */
    async untilFiles(name: string, expected: string) {
      const names = fleet.hosts().map((host) => host.name);
      const hosts = names
        .filter((each) => each.startsWith(`${name}-`))
        .sort()
        .map(fleet.host);
      const contents = () => hosts.map((host) => host.read(`${namespace}/${name}`) ?? '-').join(' ');
      await expect.poll(contents, { message: namespace }).toBe(expected);
    },
    /** The hosts whose file of this tier has been changed since the first site. */
    async touched(name: string) {
      const operations = await operator.operations(`namespace=${namespace}`);
      const changes = operations.filter((each) => each.resource === `file:/${namespace}/${name}`);
      return [...new Set(changes.filter(({ action }) => action !== 'create').map(({ host }) => host))].sort();
    },
    async steps() {
      return (await eventsOf('rollout.step')).map(({ message }) => message.replace(/.* goes to (.*)\./, '$1'));
    },
  };
}

type Stage = ReturnType<typeof stageFor>;

export interface Moment {
  /** Brings the released server to the moment. */
  reach(stage: Stage): Promise<void>;
  /** Goes on from it, after the released server has been restarted. */
  afterRestart?(stage: Stage): Promise<void>;
  /** What the rollout waits for after the upgrade. Left out if it has ended. */
  waitsFor?: string;
  /** Lets it go on under today's server. The host edge-2 has returned by then. */
  finish(stage: Stage): Promise<void>;
}

const soaking = { soakingUntil: expect.any(String) };

/** Ends the soak of this step. */
async function promote(stage: Stage, step: number): Promise<void> {
  await stage.until({ step, waits: { for: 'soak' } });
  await stage.steer('promote');
}

/** The hosts are app-1 to app-3, db-1, db-2, edge-1, and edge-2, which is offline. */
export const moments: Record<string, Moment> = {
  'closed-window': {
    async reach(stage) {
      await stage.change(stage.tier('app', 'two'), { windows: [closedWindow()] });
      await stage.until({ step: 0, reason: 'It waits for a maintenance window.' });
    },
    waitsFor: 'window',
    finish: (stage) => stage.untilFiles('app', 'one one one'),
  },

  'no-canary': {
    async reach(stage) {
      await stage.change(stage.tier('edge', "{{ 'two' if host.name == 'edge-2' else 'one' }}"));
      await stage.until({ step: 0, reason: expect.stringContaining('none can be a canary') });
    },
    waitsFor: 'canary',
    async finish(stage) {
      await stage.until({ state: 'completed' });
      await stage.untilFiles('edge', 'one two');
      expect(await stage.steps()).toEqual(['edge-2 (canary)']);
    },
  },

  // The release would have taken both db hosts in its next step.
  'canary-moving': {
    async reach(stage) {
      await stage.change({ ...stage.tier('app', 'two', { gated: true }), ...stage.tier('db', 'bad') });
      await stage.untilFiles('app', 'two one one');
    },
    waitsFor: 'step',
    async finish(stage) {
      await stage.letThrough('app-1');
      await expect.poll(stage.history).toMatchObject([{ kind: 'rollback' }, { state: 'rolled-back' }, {}]);
      await stage.untilFiles('app', 'one one one');
      await stage.untilFiles('db', 'one one');
      expect([await stage.touched('app'), await stage.touched('db')]).toEqual([['app-1'], ['db-1']]);
    },
  },

  soaking: {
    async reach(stage) {
      await stage.change(stage.tier('app', 'two'), { soak: '1h' });
      await stage.until(soaking);
    },
    waitsFor: 'soak',
    async finish(stage) {
      await promote(stage, 1);
      await promote(stage, 2);
      await stage.until({ state: 'completed' });
      await stage.untilFiles('app', 'two two two');
      expect(await stage.steps()).toEqual(['app-1 (canary)', '2 hosts (step 2)']);
    },
  },

  'in-a-batch': {
    async reach(stage) {
      await stage.letThrough('app-1', 'app-3');
      await stage.change(stage.tier('app', 'two', { gated: true }), { batch: 1 });
      await stage.untilFiles('app', 'two two one');
    },
    waitsFor: 'step',
    async finish(stage) {
      await stage.letThrough('app-2');
      await stage.until({ state: 'completed' });
      await stage.untilFiles('app', 'two two two');
      expect(await stage.steps()).toEqual(['app-1 (canary)', 'app-2 (step 2)', 'app-3 (step 3)']);
    },
  },

  // After a restart, a rollout stays between two steps until its offline hosts have had time to return.
  'between-batches': {
    async reach(stage) {
      await stage.letThrough('edge-2');
      await stage.change(stage.tier('edge', 'two', { gated: true }));
      await stage.untilFiles('edge', 'two one');
    },
    async afterRestart(stage) {
      await stage.letThrough('edge-1');
      await stage.until({ reason: 'It waits for hosts to reconnect.' });
    },
    waitsFor: 'hosts',
    async finish(stage) {
      await stage.until({ state: 'completed' });
      await stage.untilFiles('edge', 'two two');
      expect(await stage.steps()).toMatchObject(['edge-1 (canary)', expect.stringMatching(/^edge-2 \(step 2/)]);
    },
  },

  'paused-removal': {
    async reach(stage) {
      await stage.change({ app: undefined }, { soak: '1h' });
      await stage.until(soaking);
      await stage.steer('pause');
    },
    waitsFor: 'resume',
    async finish(stage) {
      await stage.steer('resume');
      await promote(stage, 1);
      await promote(stage, 2);
      await stage.until({ state: 'completed' });
      await stage.untilFiles('app', '- - -');
      expect(await stage.steps()).toEqual(['app-1 (canary)', '2 hosts (step 2)']);
    },
  },

  'paused-by-failure': {
    async reach(stage) {
      await stage.change(stage.tier('app', 'bad'), { on_failure: 'pause' });
      await stage.until({ state: 'paused' });
    },
    waitsFor: 'resume',
    async finish(stage) {
      await stage.steer('resume');
      await stage.until({ state: 'paused', reason: expect.stringMatching(/^app-1 failed/) });
      await stage.rollback({}, '');
      await stage.untilFiles('app', 'one one one');
      expect(await stage.touched('app')).toEqual(['app-1']);
    },
  },

  // The release has moved all app hosts already, and would give them the policy as soon as db-2 is done.
  'tier-blocked': {
    async reach(stage) {
      await stage.letThrough('db-1');
      await stage.change({
        ...stage.tier('db', 'two', { gated: true }),
        ...stage.tier('app', 'bad', { waits_for: 'db' }),
      });
      await stage.untilFiles('db', 'two two');
      await stage.untilHosts({ 'db-2': 'moving', 'app-1': 'moving', 'app-3': 'moving' });
    },
    waitsFor: 'step',
    async finish(stage) {
      await stage.letThrough('db-2');
      await expect.poll(stage.history).toMatchObject([{ kind: 'rollback' }, { state: 'rolled-back' }, {}]);
      await stage.untilFiles('app', 'one one one');
      await stage.untilFiles('db', 'one one');
      expect(await stage.touched('app')).toHaveLength(1);
    },
  },

  // The release lists no host for a blocked policy.
  'policy-blocked': {
    async reach(stage) {
      const blocked = stage.tier('db', 'bad', { requires: stage.requires });
      await stage.change({ ...stage.tier('app', 'two', { gated: true }), ...blocked });
      await stage.untilFiles('app', 'two one one');
    },
    waitsFor: 'step',
    async finish(stage) {
      await stage.letThrough('app-1', 'app-2', 'app-3');
      await stage.until({ state: 'completed' });
      await stage.unblock('db-1', 'db-2');
      await untilOneDbHostWentBack(stage);
      await stage.untilFiles('app', 'two two two');
    },
  },

  // The rest have ended. In this one the release "completed" a revision that no host could take.
  'completed-blocked': {
    async reach(stage) {
      await stage.change(stage.tier('db', 'bad', { requires: stage.requires }));
      await stage.until({ state: 'completed', step: 0 });
    },
    async finish(stage) {
      await stage.unblock('db-1', 'db-2');
      await untilOneDbHostWentBack(stage);
      expect(await stage.history()).toMatchObject([{ kind: 'rollback' }, { state: 'rolled-back' }, {}]);
    },
  },

  'completed-in-part': {
    async reach(stage) {
      const blocked = stage.tier('db', 'bad', { requires: stage.requires });
      await stage.change({ ...stage.tier('app', 'two'), ...blocked });
      await stage.until({ state: 'completed' });
    },
    async finish(stage) {
      await stage.unblock('db-1', 'db-2');
      await untilOneDbHostWentBack(stage);
      expect(await stage.history()).toMatchObject([{ state: 'completed' }, {}]);
      await stage.untilFiles('app', 'two two two');
    },
  },

  // A new policy is proven on app-1, and blocked on the others. edge-2 was offline, and has been issued its change.
  'completed-late': {
    async reach(stage) {
      const added = { ...stage.tier('extra', 'two').extra, target: 'app-*' };
      const extra = { ...added, requires: `host.name == 'app-1' or ${stage.requires}` };
      await stage.change({ extra, ...stage.tier('edge', 'two') }, { batch: 1 });
      await stage.until({ state: 'completed' });
    },
    async finish(stage) {
      await stage.untilFiles('edge', 'two two');
      await stage.unblock('app-2', 'app-3');
      await expect
        .poll(async () => (await stage.steps()).slice(2))
        .toEqual(['app-2 (step 3, catching up)', 'app-3 (step 4, catching up)']);
    },
  },

  aborted: {
    async reach(stage) {
      await stage.change(stage.tier('app', 'two', { gated: true }));
      await stage.untilFiles('app', 'two one one');
      await stage.steer('abort');
    },
    async finish(stage) {
      await stage.untilHosts({ 'app-1': 'interrupted', 'app-2': 'waiting' });
      await stage.untilFiles('app', 'two one one');
      await stage.rollback({}, '');
      await stage.untilFiles('app', 'one one one');
    },
  },

  'rolled-back': {
    async reach(stage) {
      await stage.change(stage.tier('db', 'bad'));
      await expect.poll(stage.history).toHaveLength(3);
      await stage.untilFiles('db', 'one one');
    },
    async finish(stage) {
      const [, { id }] = await stage.history();
      const { rollout } = await stage.api.call(`GET /namespaces/rolled-back/progress?rollout=${id}`);
      expect(rollout).toMatchObject({ state: 'rolled-back', hosts: { failed: 1, waiting: 1 } });
      expect(await stage.touched('db')).toEqual(['db-1']);
    },
  },
};

async function untilOneDbHostWentBack(stage: Stage): Promise<void> {
  await expect.poll(() => stage.eventsOf('rollout.rolled-back')).toHaveLength(1);
  await stage.untilFiles('db', 'one one');
  await expect.poll(() => stage.touched('db')).toHaveLength(1);
}
