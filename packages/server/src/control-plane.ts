import { setMaxListeners } from 'node:events';
import type { Compiler } from '@trueup/language/compile/compiler';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import { startBackground } from './background.ts';
import { Lease } from './cluster/lease.ts';
import { Relay } from './cluster/relay.ts';
import { Metrics } from './common/metrics.ts';
import type { Vault } from './common/vault.ts';
import type { Core, Tuning } from './core.ts';
import { Gateway } from './gateway/gateway.ts';
import { defaultNamespace } from './model/reach.ts';
import { reportEvent } from './observability/logging.ts';
import { CompilePass } from './reconcile/compile-pass.ts';
import { caughtUp } from './reconcile/reconcile.ts';
import { Sites } from './reconcile/sites.ts';
import { retentionOf } from './retention/retention.ts';
import type { Backend } from './store/backends/backend.ts';
import { quietOutages } from './store/backends/quiet-outages.ts';
import { newNamespace } from './store/namespaces.ts';
import { Store } from './store/store.ts';
import { Authority } from './trust/authority.ts';
import { keepTrust, keyPolicyOf, type TrustKeeper, trustedAuthorities } from './trust/keep-trust.ts';
import type { OutsideTls } from './trust/outside-tls.ts';

export interface ControlPlaneOptions {
  backend: Backend;
  vault: Vault;
  compiler: Compiler;
  clock: Clock;
  log: Log;
  tuning: Tuning;
  /** Where agents reach this server. */
  url(): string;
  outside?(): OutsideTls;
  /** Called after each look at the stored authorities. */
  followTrust?(): Promise<void>;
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
  log: fullLog,
  tuning,
  url,
  outside = () => ({ ca: '' }),
  followTrust = async () => {},
}: ControlPlaneOptions): Promise<ControlPlane> {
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
  setMaxListeners(0, shutdown.signal);
  const relay = new Relay({ id, store, clock, log, vault, signal: shutdown.signal }, (...asked) =>
    gateway.ask(...asked),
  );
  const core: Core = {
    ...{ id, lease, tuning, store, clock, log, vault, authority },
    retention: retentionOf(tuning.retention),
    outside,
    trust: () => ({ urls: lease.urls(), ca: trustedAuthorities(authority, outside()) }),
    updateTrust: () => trustKeeper.update(),
    keyPolicy: () => keyPolicyOf(authority, outside(), clock.now(), tuning.keyAgeMs),
    gateWindow: tuning.gateWindow,
    caughtUp: () => caughtUp(core),
    beginPass: (candidate) => CompilePass.begin(core, candidate),
    sites: new Sites(store, vault, compiler),
    channel: relay,
    metrics: new Metrics(),
    signal: shutdown.signal,
  };
  store.onEvent((event) => reportEvent(log, core.metrics, event));
  const gateway: Gateway = new Gateway(core);
  const trustKeeper: TrustKeeper = keepTrust({
    authority,
    store,
    clock,
    log,
    signal: shutdown.signal,
    follow: followTrust,
  });
  const stopBackground = startBackground(core);
  const leaseKept = lease.keep(
    { onLost: () => gateway.hangUpAll(), onRecovered: () => gateway.releaseOrphans() },
    shutdown.signal,
  );
  return {
    core,
    gateway,
    async close() {
      shutdown.abort();
      await Promise.all([gateway.close(), relay.close(), stopBackground(), trustKeeper.stop(), leaseKept]);
      await lease.giveUp();
      await Promise.all([compiler.close(), core.store.close()]);
    },
  };
}
