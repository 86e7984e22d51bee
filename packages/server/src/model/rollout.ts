import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { Progress } from '@trueup/shared/api/changes';
import type { HistoryEntry, RolloutHost, RolloutState, RolloutWait } from '@trueup/shared/api/rollouts';
import type { TaskChange } from '@trueup/shared/api/tasks';
import { timestamp } from './timestamp.ts';

/** What of a namespace's revisions no canary has proven. */
export interface Unproven {
  /** Each policy with its last proven revision, or 0. Its revisions above that go only to canaries. */
  policies: [policy: string, revision: number][];
  /** Those of them that failed on a late canary. Hosts at this revision have their last proven one instead. */
  withdrawn?: { revision: number; policies: string[] };
}

/** What all hosts of a namespace are to have: the completed revision, and the exceptions that an aborted rollout left. */
export interface Goal {
  revision: number;
  targets: [host: string, revision: number][];
  unproven?: Unproven;
  /** Why its late hosts had stopped catching up, if they had. A rollback to it must not start them again. */
  lateHostsStopped?: string;
}

/** An apply or a rollback. One without settings went out at once, and was completed when it was stored. */
export interface RolloutRecord {
  id: number;
  /** It is no entry of the history, but goes on beside the entry `of`. Its id is then below 0. */
  beside?: { kind: 'catch-up' | 'inputs'; of: number };
  namespace: string;
  kind: 'apply' | 'rollback';
  revision: number;
  before: Goal;
  author: string;
  message: string;
  plan?: string;
  /** Absent if it changes no task. */
  tasks?: TaskChange[];
  state: RolloutState;
  reason?: string;
  /** It is paused by a failure, and not by an operator. */
  hasFailed?: true;
  /** For inputs that are kept back: an operator has asked for another try, which the next round makes. */
  awaitsRetry?: true;
  startedAt: number;
  endedAt?: number;
  settings?: RolloutSettings;
  /** From 1, and 0 until the canaries have been chosen. All canaries are in step 1 until something is proven. */
  step: number;
  /** Counts the times that hosts were moved, so it tells apart the canaries of step 1. */
  round?: number;
  /** The current step is one of canaries. */
  isCanaryStep?: true;
  /** The current step has passed, and the next has not begun. */
  passed: boolean;
  /** Between steps: when it began to wait for its present `reason`. */
  stepStartedAt: number;
  soakingSince?: number;
  /** Between steps, what its `reason` is about. */
  waits?: { for: RolloutWait['for']; until?: number };
  /** The policies that it has to prove, and the `proofKey` of each change that it has proven. */
  toProve?: string[];
  proven?: string[];
  /** Its `--limit`. Only hosts that are `inLimit` go until it is promoted. */
  limit?: { target: string; isLifted?: true };
  /** With `promote: manual`: canaries have been taken since the last promotion. */
  needsPromotion?: true;
  /** An operator has ended the current step's soak. */
  skipsSoak?: true;
  /** With `spread`: the label's value in the latest step. */
  spreadValue?: string;
  /**
   * Hosts that count though it doesn't list them, and how many of those failed: ephemeral ones that failed and were
   * removed and, for a catch-up, those that its rollout was done with.
   */
  earlier?: { hosts: number; failed: number };
  /** How far the fleet had got with it when a later change began. */
  outcome?: Pick<Progress, 'succeeded' | 'hosts' | 'states' | 'unconverged' | 'kept'>;
  /** Entries of release 0.1.0 lack this, and get no outcome once another has followed them. */
  recordsOutcome?: true;
  /** Counts its changes, so that a decision made from an older state is dropped. */
  turn: number;
}

/** What a revision does to one policy on one host. */
export interface PolicyChange {
  policy: string;
  /** `cleanup`: the policy stays as it is, but does a removal that a blocked policy had put off. */
  kind: 'update' | 'removal' | 'cleanup';
  /**
   * `waiting` can go in a step, and `blocked` can't. `taken` has gone, and is `passed` once that step has passed.
   * `missed` proves nothing: a hold keeps it out, or it no longer applies to the host.
   */
  state: 'waiting' | 'blocked' | 'taken' | 'passed' | 'missed';
  /**
   * It says nothing about the hosts without this mark. The plan found nothing to do for it, or, in a round of inputs, the
   * host has another revision of the policy than most.
   */
  idle?: true;
  /** It gives what the policy's last proven revision gives, and so needs no canary. */
  proven?: true;
  /** The host has it already, from a rollout that didn't get to prove it. */
  installed?: true;
  /** The host took it while it was unproven. */
  canary?: true;
}

export interface Participant extends Omit<RolloutHost, 'canaryFor'> {
  /** Its place in the order of steps. */
  rank: number;
  /** The round in which it last moved. */
  round?: number;
  changes: PolicyChange[];
  /** What was in trouble before it moved, from `priorFailuresOf`. While its policy stays unchanged, it doesn't count. */
  priorFailures: string[];
  inLimit?: true;
  /** It has something of an earlier rollout that never completed, which may be the cause of its failures. */
  leftOver?: true;
  /** A digest of its labels when it last moved, or else when the apply compared what it has with the revision. */
  labels?: string;
  /** In a round of inputs: its target when it took its step. */
  target?: number;
  /** It failed within `max_failed`, which still counts, and has other changes to catch up with. */
  failedEarlier?: true;
  /** It is no longer judged. A catch-up can be open for months, and doesn't answer for its hosts that long. */
  done?: true;
}

/** For `--limit` on a site with no `rollout:`. The limit's hosts get the revision at once, and the rest on promotion. */
export const withoutSteps: RolloutSettings = {
  canary: { count: 0 },
  batch: { percent: 100 },
  maxFailed: { count: 0 },
  soakMs: 0,
  stepTimeoutMs: 600_000,
  onFailure: 'pause',
  windows: [],
};

export function newParticipant(name: string, rank: number, changes: PolicyChange[]): Participant {
  return { name, rank, step: 0, status: 'waiting', changes, priorFailures: [] };
}

export const isPending = ({ state }: PolicyChange): boolean => state === 'waiting' || state === 'blocked';

export const hasGone = ({ state }: PolicyChange): boolean => state === 'taken' || state === 'passed';

/** Records of release 0.1.0 count no rounds. */
export function isInCurrentStep(participant: Participant, rollout: RolloutRecord): boolean {
  const roundOf = ({ round, step }: { round?: number; step: number }): number => round ?? step;
  return !rollout.passed && participant.step > 0 && roundOf(participant) === roundOf(rollout);
}

export function isOpen({ state }: RolloutRecord): boolean {
  return state === 'running' || state === 'paused';
}

export const isLimited = ({ limit }: Pick<RolloutRecord, 'limit'>): boolean => limit !== undefined && !limit.isLifted;

/** The policy's last proven revision, if its revision `target` is unproven. */
export function lastProven(unproven: Unproven | undefined, policy: string, target: number): number | undefined {
  return unproven?.policies.find(([name, revision]) => name === policy && revision < target)?.[1];
}

export function historyEntryOf(rollout: RolloutRecord): HistoryEntry {
  const { namespace, kind, revision, before, author, message, state, reason, plan, startedAt, endedAt } = rollout;
  return {
    id: rollout.beside?.of ?? rollout.id,
    ...{ namespace, kind, revision, from: before.revision, author, message, state, reason, plan },
    tasks: rollout.tasks,
    startedAt: timestamp(startedAt),
    endedAt: endedAt === undefined ? undefined : timestamp(endedAt),
  };
}
