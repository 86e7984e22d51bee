import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { AgentMessages, ServerMessages, Trust } from '@trueup/shared/protocol/messages';
import type { Lease } from './cluster/lease.ts';
import type { Metrics } from './observability/metrics.ts';
import type { Sites } from './reconcile/sites.ts';
import type { Retention } from './retention/retention.ts';
import type { Store } from './store/store.ts';
import type { Authority } from './trust/authority.ts';
import type { OutsideTls } from './trust/outside-tls.ts';
import type { Vault } from './trust/vault.ts';

export type Question = Omit<ServerMessages['probe'], 'request'> | Omit<ServerMessages['preview'], 'request'>;

export type Answer =
  | { answer: AgentMessages['alive'] | AgentMessages['previewed'] }
  | { failure: 'timeout' | 'disconnect' | 'refusal'; message: string };

/** Asks a connected host something. It never rejects. */
export interface HostChannel {
  ask(host: { name: string; server: string | null }, question: Question, timeoutMs: number): Promise<Answer>;
}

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
  store: Store;
  clock: Clock;
  log: Log;
  vault: Vault;
  authority: Authority;
  outside(): OutsideTls;
  trust(): Trust;
  /** Brings this server's authorities, and all that rests on them, up to the store. */
  updateTrust(): Promise<void>;
  sites: Sites;
  channel: HostChannel;
  metrics: Metrics;
  /** Aborts when the server shuts down. */
  signal: AbortSignal;
}

/** A host that is busy converging still answers a probe well within this. */
export const probeTimeoutMs = 5000;
