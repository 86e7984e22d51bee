import type { Json } from '@trueup/shared/json';

export type Share = { count: number } | { percent: number };

export interface MaintenanceWindow {
  /** 0 is Sunday. The day on which the window opens. */
  days: number[];
  /** Minutes after midnight. A window that ends at or before its start runs into the next day. */
  from: number;
  to: number;
  timezone: string;
}

/** A site's `rollout:`, with its defaults filled in. Revisions store it, and those of release 0.1.0 lack the optional members. */
export interface RolloutSettings {
  canary: Share;
  /** A target, in a form for the compiler's `select`, and as a person would say it. */
  canaryHosts?: { hosts: Json; label: string };
  promote?: 'manual';
  /** The key of a label. */
  spread?: string;
  inputs?: 'staged';
  batch: Share;
  maxFailed: Share;
  soakMs: number;
  stepTimeoutMs: number;
  onFailure: 'rollback' | 'pause' | 'abort';
  /** Steps start only inside one of these. Empty: at any time. */
  windows: MaintenanceWindow[];
}
