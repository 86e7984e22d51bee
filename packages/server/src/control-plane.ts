import { setMaxListeners } from 'node:events';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import { sql } from 'kysely';
import type { Compiler } from './compile/compiler.ts';
import { Gateway } from './gateway/gateway.ts';
import { defaultNamespace } from './hosts/reach.ts';
import { hostNames } from './store/hosts.ts';
import { listNamespaces, newNamespace, writeNamespace } from './store/namespaces.ts';
import { type Backend, Store } from './store/store.ts';
import { Authority } from './trust/authority.ts';
import type { Vault } from './trust/vault.ts';
import { startBackground } from './workflows/background.ts';
import { releaseHosts } from './workflows/connections.ts';
import type { Core, Tuning } from './workflows/core.ts';
import { Metrics } from './workflows/metrics.ts';
import { Sites } from './workflows/sites.ts';

export interface ControlPlaneParts {
  backend: Backend;
  vault: Vault;
  compiler: Compiler;
  clock: Clock;
  log: Log;
  tuning: Tuning;
  /** Where agents reach this server. */
  url(): string;
}

export interface ControlPlane {
  core: Core;
  gateway: Gateway;
  close(): Promise<void>;
}

/** The whole server but for its sockets, disks and time, which are passed in. It owns the backend and the compiler. */
export async function openControlPlane({
  backend,
  vault,
  compiler,
  clock,
  log,
  tuning,
  url,
}: ControlPlaneParts): Promise<ControlPlane> {
  const startedAt = Math.round(clock.now());
  let store: Store | undefined;
  let authority: Authority;
  try {
    store = await Store.open(backend, clock);
    authority = await Authority.open(store, vault, startedAt);
    await store.write(async (tx) => {
      if ((await listNamespaces(tx.db)).length === 0) await writeNamespace(tx, newNamespace(defaultNamespace, []));
      await releaseHosts(tx, await hostNames(tx.db, sql`server is not null`), startedAt);
    });
  } catch (error) {
    await Promise.all([store?.close(), compiler.close()]);
    throw error;
  }

  const shutdown = new AbortController();
  setMaxListeners(0, shutdown.signal);
  const core: Core = {
    ...{ startedAt, tuning, store, clock, log, vault, authority },
    id: clock.id(),
    trust: () => ({ urls: [url()], ca: authority.current.certificate }),
    sites: new Sites(store.db, vault, compiler),
    channel: { ask: ({ name }, question, timeoutMs) => gateway.ask(name, question, timeoutMs) },
    metrics: new Metrics(),
    signal: shutdown.signal,
  };
  const gateway: Gateway = new Gateway(core);
  const stopBackground = startBackground(core);
  return {
    core,
    gateway,
    async close() {
      shutdown.abort();
      await Promise.all([gateway.close(), stopBackground()]);
      await Promise.all([compiler.close(), core.store.close()]);
    },
  };
}
