import { expect } from 'vitest';
import type { Operator } from './operator.ts';
import { joinScripted } from './scripted-agent.ts';
import { startServerInProcess } from './server-in-process.ts';
import { file } from './sites.ts';

/**
 * A policy with one file. Hosts fail on it if its content starts with "bad", and never finish if it is "slow".
 * `after` links it to the policy of that name, and `path` names its file, which is otherwise named like the policy.
 */
export const policy = (target: string, content: string, more = {}) => ({ target, content, ...more });

/** Today's weekday is not among these, in any time zone. */
export function closedWindow() {
  const inThreeDays = new Date(Date.now() + 3 * 86_400_000);
  return {
    days: inThreeDays.toLocaleDateString('en-US', { weekday: 'short', timeZone: 'UTC' }),
    from: '01:00',
    to: '02:00',
  };
}

/** A server and scripted hosts, which tell by each policy's digest what content they were given. */
export async function startRolloutFleet(given: string[] | Record<string, object>, running?: Operator) {
  const server = running ?? (await startServerInProcess());
  const hosts = new Map();
  /** By revision and policy. */
  const contents = new Map<string, string>();
  let lastRevision = 0;
  const contentOf = ({ revision, policy }) => contents.get(`${revision} ${policy}`);
  const statusOf = (entry) =>
    contentOf(entry).startsWith('bad') ? 'failed' : contentOf(entry) === 'slow' ? 'converging' : 'converged';

  async function join(name: string, options = {}) {
    const host = await joinScripted(server, name, options);
    host.statusOf = statusOf;
    host.changesOf = ({ namespace, policies }) =>
      policies
        .filter(({ digest }) => !host.catalog.policies.some((entry) => entry.digest === digest))
        .map(({ policy }) => ({ namespace, policy, resource: `file:/${policy}`, action: 'update', diff: '' }));
    hosts.set(name, host);
    await expect.poll(() => host.catalog).toBeDefined();
    await host.reported;
    return host;
  }
  const entries = Array.isArray(given) ? given.map((name) => [name, {}]) : Object.entries(given);
  for (const [name, options] of entries) await join(name, options);

  function siteOf(policies, rollout?, more = {}) {
    const written = Object.entries(policies).map(([name, { content, after, path = name, ...rest }]) => {
      contents.set(`${lastRevision + 1} ${name}`, content);
      return [name, { ...rest, resources: [file(`/${path}`, content, after && { after: [`file:/${after}`] })] }];
    });
    return { policies: Object.fromEntries(written), rollout, ...more };
  }
  const contentIn = (catalog, name: string) => {
    const entry = catalog.policies.find(({ policy }) => policy === name);
    return entry ? contentOf(entry) : '-';
  };
  const details = () => server.api.call('GET /namespaces/default/rollout');

  return {
    server,
    join,
    host: (name: string) => hosts.get(name),
    /** The site of the next revision, for a test that applies it in another way. */
    async nextSite(policies, rollout?) {
      lastRevision = Math.max(0, ...(await server.history()).map(({ revision }) => revision));
      return siteOf(policies, rollout);
    },
    plan: (policies, rollout?, query = '') => server.plan(siteOf(policies, rollout), query),
    /** Gives the reply's body, whether or not the change succeeded. */
    async apply(policies, rollout?, query = 'wait') {
      const { body } = await server.tryApply(siteOf(policies, rollout), query);
      lastRevision = Math.max(lastRevision, body.revision ?? 0);
      return body;
    },
    /** What each host has of a policy, in the order in which they joined. */
    have: (name: string) => [...hosts.values()].map(({ catalog }) => contentIn(catalog, name)).join(' '),
    /** The hosts that were ever given this content. */
    everHad: (name: string, content: string) =>
      [...hosts.values()]
        .filter(({ taken }) => taken.some((each) => contentIn(each, name) === content))
        .map((each) => each.name),
    steer: (action: string) => server.api.send(`POST /namespaces/default/rollout/${action}`),
    label: (name: string, labels: object) => server.api.call(`PATCH /hosts/${name}/labels`, labels),
    rollout: server.rollout,
    catchUp: async () => (await details()).catchUp,
    open: async () => (await server.api.call('GET /rollouts')).rollouts,
    progress: (id: number) => server.api.call(`GET /namespaces/default/progress?rollout=${id}`),
    async takeOffline(...names: string[]) {
      for (const name of names) await hosts.get(name).disconnect();
      const connected = async () =>
        (await server.status()).filter((each) => each.connected && names.includes(each.name));
      await expect.poll(connected).toEqual([]);
    },
    bringBack: (...names: string[]) => Promise.all(names.map((name) => hosts.get(name).connect())),
  };
}
