import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { HistoryEntry, RolloutHost, RolloutState } from '@trueup/shared/api/changes';
import { timestamp } from './host-view.ts';

/** An apply or a rollback. One without settings went out at once, and was completed when it was stored. */
export interface RolloutRecord {
  id: number;
  namespace: string;
  kind: 'apply' | 'rollback';
  revision: number;
  /** What hosts were to have before: the completed revision, and the exceptions that an aborted rollout left. */
  before: { revision: number; targets: [host: string, revision: number][] };
  author: string;
  message: string;
  plan?: string;
  state: RolloutState;
  reason?: string;
  /** It is paused by a failure, and not by an operator. */
  hasFailed?: true;
  startedAt: number;
  endedAt?: number;
  settings?: RolloutSettings;
  /** From 1. 0 until the canaries have been chosen. */
  step: number;
  /** The current step has passed, and the next has not begun. */
  passed: boolean;
  /** Between steps: when it began to wait for its present `reason`. */
  stepStartedAt: number;
  soakingSince?: number;
  /** Counts its changes, so that a decision made from an older state is dropped. */
  turn: number;
}

export interface Participant extends RolloutHost {
  /** Its place in the order of steps. */
  rank: number;
  /** What was in trouble before it moved, from `priorFailuresOf`. While its policy stays unchanged, it doesn't count. */
  priorFailures: string[];
  /** The policies that the revision is to change on it. */
  policies: string[];
  /** It is healthy, but only without some of that change, so it can't stand as a canary. */
  provesNothing?: true;
}

/** Until a host has shown that the revision works, each step takes canaries. */
export function isProven(participants: Participant[]): boolean {
  return participants.some(({ status, provesNothing }) => status === 'healthy' && !provesNothing);
}

export function isOpen({ state }: RolloutRecord): boolean {
  return state === 'running' || state === 'paused';
}

export function historyEntryOf(rollout: RolloutRecord): HistoryEntry {
  const { id, namespace, kind, revision, before, author, message, state, reason, plan, startedAt, endedAt } = rollout;
  return {
    ...{ id, namespace, kind, revision, from: before.revision, author, message, state, reason, plan },
    startedAt: timestamp(startedAt),
    endedAt: endedAt === undefined ? undefined : timestamp(endedAt),
  };
}
