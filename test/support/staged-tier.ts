// Balancers that list the addresses of the web hosts, in a site with `inputs: staged`.
import { expect } from 'vitest';
import { joinScripted } from './scripted-agent.ts';
import { joinReader } from './scripted-reader.ts';
import { startServerInProcess } from './server-in-process.ts';
import { file, policy } from './sites.ts';

export const base = '/namespaces/default';
export const addresses = "{{ fleet('web') | map(attribute='facts.ip') | join(' ') }}";
export const lb = policy([file('/list', addresses)], { target: 'lb-*' });

export const stagedSite = (policies: object = { lb }, rollout = {}) => ({
  groups: { web: { labels: { role: 'web' } } },
  rollout: { canary: 1, batch: 1, soak: '0s', inputs: 'staged', ...rollout },
  policies,
});

export async function startTier(site: object = stagedSite(), readers = ['lb-1', 'lb-2', 'lb-3']) {
  const server = await startServerInProcess();
  const joinWeb = (name: string, facts: object) => joinScripted(server, name, { labels: { role: 'web' }, facts });
  const lbs = await Promise.all(readers.map((name) => joinReader(server, name)));
  const web = await joinWeb('web-1', { ip: 'a' });
  await server.apply(site);
  const progress = () => server.api.call(`GET ${base}/progress`);
  return {
    ...{ server, lbs, web, joinWeb, progress },
    lists: (path = '/list') => lbs.map((each) => each.has(path)),
    seen: (path = '/list') => lbs.map((each) => each.seen[path]),
    settled: () => expect.poll(async () => (await progress()).settled).toBe(true),
    inputs: async () => (await server.api.call(`GET ${base}/rollout`)).inputs,
    open: async () => (await server.api.call('GET /rollouts')).rollouts,
    async whileAway(hosts: typeof lbs, work: () => Promise<unknown>) {
      for (const each of hosts) await each.disconnect();
      for (const { name } of hosts) await expect.poll(async () => (await server.states())[name]).toContain('offline');
      await work();
      for (const each of hosts) await each.connect();
    },
    control: (action: string) => server.api.call(`POST ${base}/rollout/${action}`),
    told: async (type: string) => (await server.events(`type=${type}`)).filter(({ message }) => /inputs/.test(message)),
  };
}
