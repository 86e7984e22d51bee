import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { Trust } from '@trueup/shared/protocol/messages';
import type { Lease } from './cluster/lease.ts';
import type { HostChannel } from './common/host-channel.ts';
import type { Metrics } from './common/metrics.ts';
import type { Vault } from './common/vault.ts';
import type { KeyPolicy } from './model/key-rotation.ts';
import type { Candidate, CompilePass } from './reconcile/compile-pass.ts';
import type { Sites } from './reconcile/sites.ts';
import type { Retention } from './retention/retention.ts';
import type { Store } from './store/store.ts';
import type { Authority } from './trust/authority.ts';
import type { OutsideTls } from './trust/outside-tls.ts';

export interface Tuning {
  heartbeatMs: number;
  gateWindow: number;
  /** The age at which a host replaces its key. */
  keyAgeMs?: number;
  retention?: Partial<Retention>;
}

/** What every workflow stands on. */
export interface Core {
  /** Random for each server process. */
  id: string;
  lease: Lease;
  tuning: Tuning;
  retention: Retention;
  store: Store;
  clock: Clock;
  log: Log;
  vault: Vault;
  authority: Authority;
  outside(): OutsideTls;
  trust(): Trust;
  /** Brings this server's authorities, and all that rests on them, up to the store. */
  updateTrust(): Promise<void>;
  keyPolicy(): KeyPolicy;
  gateWindow: number;
  caughtUp(): Promise<void>;
  beginPass(candidate: Candidate): Promise<CompilePass>;
  sites: Sites;
  channel: HostChannel;
  metrics: Metrics;
  /** Aborts when the server shuts down. */
  signal: AbortSignal;
}
