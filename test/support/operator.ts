import type { HostStatus } from '@trueup/shared/api/hosts';
import { type AdminConfig, adminApi, exchange } from './admin-api.ts';
import { type Site, uploadOf } from './sites.ts';

/** What tests do to a server, all through the admin API. */
export function operatorOf(config: AdminConfig, namespace = 'default') {
  const api = adminApi(config);
  const base = `/namespaces/${namespace}`;
  const status = async (): Promise<HostStatus[]> => (await api.call('GET /hosts?limit=10000')).hosts;
  return {
    config,
    api,
    in: (other: string) => operatorOf(config, other),
    joinToken: async (terms = {}): Promise<string> => (await api.call('POST /join-tokens', terms)).token,
    plan: async (site: Site, query = '') => api.call(`POST ${base}/plans?${query}`, ...(await uploadOf(site))),
    /** By default it waits, and insists that the fleet converges. */
    apply: async (site: Site, query = 'wait') => api.call(`POST ${base}/revisions?${query}`, ...(await uploadOf(site))),
    tryApply: async (site: Site, query = 'wait') =>
      api.send(`POST ${base}/revisions?${query}`, ...(await uploadOf(site))),
    rollback: (body = {}, query = 'wait') => api.call(`POST ${base}/rollback?${query}`, body),
    rollout: async () => (await api.call(`GET ${base}/rollout`)).rollout,
    history: async () => (await api.call(`GET ${base}/revisions`)).history,
    status,
    /** Each host's state by name, with "offline" after it where that is so. */
    states: async () =>
      Object.fromEntries(
        (await status()).map(({ name, state, connected }) => [name, connected ? state : `${state} offline`]),
      ),
    show: (host: string) => api.call(`GET /hosts/${host}`),
    blocked: async (query = '') => (await api.call(`GET /blocked?${query}`)).blocked,
    /** Oldest first. */
    operations: async (query = '') => (await api.call(`GET /operations?limit=10000&${query}`)).operations.reverse(),
    events: async (query = '') => (await api.call(`GET /event-log?limit=10000&${query}`)).events.reverse(),
    async metric(series: string) {
      const { body } = await exchange(config, '/metrics');
      return Number(
        body
          .split('\n')
          .find((line: string) => line.startsWith(`${series} `))
          ?.slice(series.length) ?? 0,
      );
    },
  };
}

export type Operator = ReturnType<typeof operatorOf>;
