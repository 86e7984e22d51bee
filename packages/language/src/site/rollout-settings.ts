export type Share = { count: number } | { percent: number };

export interface MaintenanceWindow {
  /** 0 is Sunday. The day on which the window opens. */
  days: number[];
  /** Minutes after midnight. A window that ends at or before its start runs into the next day. */
  from: number;
  to: number;
  timezone: string;
}

/** A site's `rollout:`, with its defaults filled in. */
export interface RolloutSettings {
  canary: Share;
  batch: Share;
  maxFailed: Share;
  soakMs: number;
  stepTimeoutMs: number;
  onFailure: 'rollback' | 'pause' | 'abort';
  /** Steps start only inside one of these. Empty: at any time. */
  windows: MaintenanceWindow[];
}
