import type { Chance } from './world/chance.ts';

/** What an operator wants. It gives both a site for the server and, without the compiler, what hosts must look like. */
export interface Wish {
  /** The application's configuration. With one that starts with `bad`, its check fails. */
  app: string;
  hasExtra: boolean;
  migration: number;
  db?: { content: string; memory: number };
  web?: { content: string; confirms: boolean };
  /** It wants the web policy's file too. */
  hasRival: boolean;
  hasBalancer: boolean;
  rollout?: { canary: number; batch: number; max_failed: number; soak: string; on_failure: string };
}

export const balancerHost = 'h1';

/** The command that a change of each file must be followed by, and the policy that both are in. */
export const notified: Record<string, { policy: string; command: string }> = {
  '/app.conf': { policy: 'app', command: 'restart app' },
  '/extra': { policy: 'app', command: 'restart app' },
  '/db.conf': { policy: 'db', command: 'restart db' },
  '/backends': { policy: 'balancer', command: 'restart balancer' },
};

export function nextWish(chance: Chance, serial: number, last: Wish | undefined): Wish {
  const keeps = () => last !== undefined && chance.odds(0.5);
  const rollout = {
    canary: chance.pick([1, 1, 2]),
    batch: chance.between(1, 2),
    max_failed: chance.pick([0, 0, 1]),
    soak: chance.pick(['0s', '2s']),
    on_failure: chance.pick(['rollback', 'rollback', 'pause', 'abort']),
  };
  const db = { content: `db ${serial}`, memory: chance.pick([2, 2, 8]) };
  const web = { content: `web ${serial}`, confirms: chance.odds(0.25) };
  const rollsOut = chance.odds(last ? 0.55 : 0.15);
  // A rollout always changes the application, so that its health there is never left over from an earlier revision.
  const keepsApp = last && !rollsOut && chance.odds(0.3);
  return {
    app: keepsApp ? last.app : `${chance.odds(0.25) ? 'bad' : 'good'} ${serial}`,
    hasExtra: chance.odds(0.4),
    migration: keeps() ? (last?.migration ?? 0) : serial,
    db: keeps() ? last?.db : chance.odds(0.8) ? db : undefined,
    web: keeps() ? last?.web : chance.odds(0.7) ? web : undefined,
    hasRival: chance.odds(0.2),
    hasBalancer: chance.odds(0.5),
    rollout: rollsOut ? rollout : undefined,
  };
}

/** Nothing in it can fail or be blocked. */
export function finalWish(last: Wish): Wish {
  const db = { content: 'db final', memory: 1 };
  return { ...last, app: 'good final', db, web: undefined, hasRival: false, rollout: undefined };
}

function file(name: string, content: string, rest = {}) {
  const notify = notified[name] && `exec:${notified[name].command}`;
  return { type: 'file', name, content, notify, ...rest };
}

const restart = (what: string) => ({
  type: 'exec',
  name: `restart ${what}`,
  command: `restart ${what}`,
  on_notify: true,
});

function policiesOf({ app, hasExtra, migration, db, web, hasRival, hasBalancer }: Wish) {
  return {
    app: {
      target: 'all',
      resources: [
        file('/app.conf', app),
        ...(hasExtra ? [file('/extra', 'extra', { on_remove: 'revert' })] : []),
        restart('app'),
        { type: 'check', name: 'answers', command: 'ask app', after: 'exec:restart app' },
        { type: 'exec', name: 'migrate', command: `migrate ${migration}`, remember: 'token' },
        file('/token', '{{ store.token }}'),
      ],
    },
    db: db && {
      target: 'db',
      requires: [`facts.memory >= ${db.memory}`],
      resources: [file('/db.conf', db.content), restart('db')],
    },
    web: web && {
      target: 'web',
      waits_for: db && { policy: 'db', hosts: 'db' },
      confirm_within: web.confirms ? '5s' : undefined,
      resources: [file('/web.conf', web.content)],
    },
    rival: hasRival ? { target: 'web', resources: [file('/web.conf', 'rival')] } : undefined,
    balancer: hasBalancer
      ? {
          target: balancerHost,
          resources: [
            file('/backends', "to {{ fleet('web') | map(attribute='name') | join(' ') }}"),
            restart('balancer'),
          ],
        }
      : undefined,
  };
}

export function siteOf(wish: Wish): string {
  const groups = { db: { labels: { role: 'db' } }, web: { labels: { role: 'web' } } };
  const rollout = wish.rollout && { ...wish.rollout, step_timeout: '20s' };
  return JSON.stringify({ groups, policies: policiesOf(wish), rollout });
}

export interface Surroundings {
  name: string;
  role: string | undefined;
  token: string | undefined;
  webHosts: string[];
}

/** The policies that apply to a host, with the files that each must leave there. */
export function expectedOn(wish: Wish, host: Surroundings): Map<string, Record<string, string | undefined>> {
  const { role, token, webHosts } = host;
  const policies = new Map<string, Record<string, string | undefined>>();
  policies.set('app', { '/app.conf': wish.app, '/token': token, ...(wish.hasExtra && { '/extra': 'extra' }) });
  if (wish.db && role === 'db') policies.set('db', { '/db.conf': wish.db.content });
  if (wish.web && role === 'web') policies.set('web', { '/web.conf': wish.web.content });
  if (wish.hasRival && role === 'web') policies.set('rival', { '/web.conf': 'rival' });
  if (wish.hasBalancer && host.name === balancerHost)
    policies.set('balancer', { '/backends': `to ${webHosts.join(' ')}` });
  return policies;
}
