import type { StoredHost } from './oracle/stored.ts';
import type { World } from './world/world.ts';

/** What an operator wants of a rollout. */
export interface RolloutWish {
  canary: number;
  batch: number;
  maxFailed: number;
  soakMs: number;
  onFailure: 'rollback' | 'pause' | 'abort';
  /** Its window is open all day, but for this minute after midnight. So no seed has to wait long for it. */
  closedMinute?: number;
  /** A host's name, or a role. */
  canaryHosts?: string;
  promotesByHand: boolean;
  spreadsByRole: boolean;
  stagesInputs: boolean;
}

const minutesPerDay = 24 * 60;
const minuteOf = (wallTime: number) => Math.floor(wallTime / 60_000) % minutesPerDay;

export function nextRolloutWish({ chance, timeline: { wallTime }, stagesInputs }: World): RolloutWish {
  const canary = chance.pick([stagesInputs ? 1 : 0, 1, 1, 1, 1, 1, 2, 2]);
  return {
    canary,
    canaryHosts: canary > 0 && chance.odds(0.2) ? chance.pick(['h2', 'h4', 'db']) : undefined,
    promotesByHand: canary > 0 && chance.odds(0.2),
    spreadsByRole: chance.odds(0.2),
    stagesInputs: stagesInputs && chance.odds(0.9),
    batch: chance.between(1, 2),
    maxFailed: chance.pick([0, 0, 1]),
    soakMs: chance.pick([0, 2000]),
    onFailure: chance.pick(['rollback', 'rollback', 'pause', 'abort']),
    closedMinute: chance.odds(0.4) ? minuteOf(wallTime + chance.pick([0, 15_000, 15_000])) : undefined,
  };
}

export const isInWindow = ({ closedMinute }: RolloutWish, wallTime: number) => minuteOf(wallTime) !== closedMinute;

export const isCanaryHost = ({ canaryHosts }: RolloutWish, { name, labels }: StoredHost) =>
  canaryHosts !== undefined && (canaryHosts === name || canaryHosts === labels.role);

const timeOfDay = (minute: number) => new Date(minute * 60_000).toISOString().slice(11, 16);

/** The site's `rollout:`. */
export function rolloutKeysOf(wish: RolloutWish) {
  const { canary, batch, maxFailed, soakMs, onFailure, closedMinute } = wish;
  return {
    canary_hosts: wish.canaryHosts,
    promote: wish.promotesByHand ? 'manual' : undefined,
    inputs: wish.stagesInputs ? 'staged' : undefined,
    spread: wish.spreadsByRole ? 'role' : undefined,
    ...{ canary, batch, max_failed: maxFailed, soak: `${soakMs / 1000}s`, on_failure: onFailure, step_timeout: '20s' },
    windows:
      closedMinute === undefined ? undefined : [{ from: timeOfDay(closedMinute + 1), to: timeOfDay(closedMinute) }],
  };
}
