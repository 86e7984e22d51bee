// The control plane is the whole server but for its sockets, disks and time, which are passed in, so that the
// simulation can run it too. server.ts gives it real ones, and app.ts puts HTTP in front of it.
//
// Only these top-level files see everything. Each feature declares what it uses as a type of its own (`RolloutDeps`,
// `PlanDeps`), which the control plane satisfies, so the feature can touch nothing else.

import { setMaxListeners } from 'node:events';
import type { Compiler } from '@trueup/language/compile/compiler';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import { startBackground } from './background.ts';
import { Lease } from './cluster/lease.ts';
import { Relay } from './cluster/relay.ts';
import { Metrics } from './common/metrics.ts';
import type { Vault } from './common/vault.ts';
import { Gateway } from './gateway/gateway.ts';
import { Uptime } from './hosts/uptime.ts';
import { defaultNamespace } from './model/reach.ts';
import { logStoreFaults, type Machine } from './observability/health.ts';
import { reportEvent } from './observability/logging.ts';
import { Sites } from './reconcile/sites.ts';
import { type Retention, retentionOf } from './retention/retention.ts';
import type { Backend } from './store/backends/backend.ts';
import { quietOutages } from './store/backends/quiet-outages.ts';
import { newNamespace } from './store/namespaces.ts';
import { Store } from './store/store.ts';
import { siteTasks } from './tasks/site-tasks.ts';
import { Authority } from './trust/authority.ts';
import { keepTrust, keyPolicyOf, trustedAuthorities } from './trust/keep-trust.ts';
import type { OutsideTls } from './trust/outside-tls.ts';

interface Tuning {
  heartbeatMs: number;
  /** How many hosts are asked at one time. */
  gateWindow: number;
  /** The age at which a host replaces its key. */
  keyAgeMs?: number;
  retention?: Partial<Retention>;
}

interface ControlPlaneOptions {
  backend: Backend;
  vault: Vault;
  compiler: Compiler;
  clock: Clock;
  log: Log;
  tuning: Tuning;
  machine?: Machine;
  /** Where agents reach this server. */
  url(): string;
  outside?(): OutsideTls;
  /** Called after each look at the stored authorities. */
  followTrust?(): Promise<void>;
}

export type ControlPlane = Awaited<ReturnType<typeof openControlPlane>>;

/** It takes over the backend and the compiler, and closes them. */
export async function openControlPlane({
  backend,
  vault,
  compiler,
  clock,
  log: fullLog,
  tuning,
  machine = {},
  url,
  outside = () => ({ ca: '' }),
  followTrust = async () => {},
}: ControlPlaneOptions) {
  // Random for each server process.
  const id = clock.id();
  const log = quietOutages(fullLog);
  let store: Store | undefined;
  let authority: Authority;
  let lease: Lease;
  try {
    store = await Store.open(backend, clock);
    authority = await Authority.open(store, vault, Math.round(clock.now()));
    await store.write(async (tx) => {
      if ((await tx.namespaces.list()).length === 0) await tx.namespaces.save(newNamespace(defaultNamespace, []));
    });
    lease = await Lease.take({ id, store, clock, log, url, heartbeatMs: tuning.heartbeatMs });
  } catch (error) {
    await Promise.all([store?.close(), compiler.close()]);
    throw error;
  }

  const shutdown = new AbortController();
  const { signal } = shutdown;
  setMaxListeners(0, signal);
  const metrics = new Metrics();
  store.onEvent((event) => reportEvent(log, metrics, event));
  logStoreFaults(store, log);
  const channel = new Relay({ id, store, clock, log, vault, signal }, (...asked) => gateway.ask(...asked));
  const trustKeeper = keepTrust({ authority, store, clock, log, signal, follow: followTrust });
  const sites = new Sites(store, vault, compiler, clock);
  const services = {
    ...{ id, store, clock, log, metrics, signal, lease, channel, vault, authority, outside, machine },
    heartbeatMs: tuning.heartbeatMs,
    gateWindow: tuning.gateWindow,
    retention: retentionOf(tuning.retention),
    uptime: new Uptime({ store, clock, lease }),
    sites,
    tasks: siteTasks({ store, sites, vault, metrics }),
    trust: () => ({ urls: lease.urls(), ca: trustedAuthorities(authority, outside()) }),
    updateTrust: trustKeeper.update,
    keyPolicy: () => keyPolicyOf(authority, outside(), clock.now(), tuning.keyAgeMs),
  };
  const gateway: Gateway = new Gateway(services);
  const stopBackground = startBackground(services);
  const leaseKept = lease.keep(
    { onLost: () => gateway.hangUpAll(), onRecovered: () => gateway.releaseOrphans() },
    signal,
  );
  return {
    ...services,
    gateway,
    async close(): Promise<void> {
      shutdown.abort();
      const cancelLimit = services.store.limitShutdown();
      await Promise.all([gateway.close(), channel.close(), stopBackground(), trustKeeper.stop(), leaseKept]);
      await lease.giveUp();
      await Promise.all([compiler.close(), services.store.close()]);
      cancelLimit?.();
    },
  };
}
