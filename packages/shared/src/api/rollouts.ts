import Type, { type Static } from 'typebox';
import { Count } from '../protocol/scalars.ts';
import { Timestamp } from './route.ts';
import { TaskChange } from './tasks.ts';

const Names = Type.Array(Type.String());

export const RolloutState = Type.Enum(['running', 'paused', 'completed', 'aborted', 'failed', 'rolled-back']);
export type RolloutState = Static<typeof RolloutState>;

/** One apply or rollback, and how it went. */
export const HistoryEntry = Type.Object({
  id: Count,
  namespace: Type.String(),
  kind: Type.Enum(['apply', 'rollback']),
  revision: Count,
  /** The last completed revision before it; 0 if none. */
  from: Count,
  author: Type.String(),
  message: Type.String(),
  state: RolloutState,
  /** Why it failed, paused or waits. */
  reason: Type.Optional(Type.String()),
  /** The id of the plan that was applied. */
  plan: Type.Optional(Type.String()),
  /** Absent if it changes no task. */
  tasks: Type.Optional(Type.Array(TaskChange)),
  startedAt: Timestamp,
  endedAt: Type.Optional(Timestamp),
});
export type HistoryEntry = Static<typeof HistoryEntry>;

export const RolloutHost = Type.Object({
  name: Type.String(),
  /** From 1, the canary step. 0 while it waits. */
  step: Count,
  /** `interrupted`: the rollout ended while the host was moving. */
  status: Type.Enum(['waiting', 'moving', 'healthy', 'failed', 'interrupted']),
  message: Type.Optional(Type.String()),
  /** The policies that it is a canary for. */
  canaryFor: Type.Optional(Names),
});
export type RolloutHost = Static<typeof RolloutHost>;

/** What an open rollout waits for. */
export const RolloutWait = Type.Object({
  /**
   * `step`: the hosts of the present step have yet to become healthy. `canary`: no host can be one now. `hosts`: those
   * that are left are offline, paused or blocked. `resume`: it is paused.
   */
  for: Type.Enum(['step', 'soak', 'window', 'promotion', 'canary', 'hosts', 'resume']),
  /** The same in whole sentences, with the command that helps, if there is one. */
  message: Type.String(),
  /** When the soak ends, or the window opens. */
  until: Type.Optional(Timestamp),
});
export type RolloutWait = Static<typeof RolloutWait>;

const standing = {
  /** Its current step is one of canaries. */
  canaryStep: Type.Optional(Type.Boolean()),
  /** A failure has paused it, and not an operator. Inputs are then kept back, and no round is at work on them. */
  hasFailed: Type.Optional(Type.Boolean()),
  /** Its `--limit`, until it is promoted past that or ends. */
  limitedTo: Type.Optional(Type.String()),
};

export const Rollout = Type.Object({
  ...HistoryEntry.properties,
  ...standing,
  /** It is not the entry `id` of the history itself, but goes on beside it. */
  beside: Type.Optional(Type.Enum(['catch-up', 'inputs'])),
  /** The current step; 0 for a change that went out at once. */
  step: Count,
  soakingUntil: Type.Optional(Timestamp),
  /** While it is open. */
  waits: Type.Optional(RolloutWait),
  /** The `--limit` that it was applied with. */
  limit: Type.Optional(Type.String()),
  hosts: Type.Array(RolloutHost),
});
export type Rollout = Static<typeof Rollout>;

/** A rollout that is running or paused, in brief. */
export const OpenRollout = Type.Object({
  namespace: Type.String(),
  /**
   * `apply` takes a new revision out. `catch-up` takes it to the hosts that were late for that. `inputs` takes out a
   * change that came through `fleet()`.
   */
  kind: Type.Enum(['apply', 'catch-up', 'inputs']),
  /** The entry in the history that it belongs to. For inputs, that is the latest. */
  id: Count,
  revision: Count,
  state: RolloutState,
  step: Count,
  ...standing,
  waits: RolloutWait,
  /** How many hosts have each status. */
  hosts: Type.Record(Type.String(), Count),
  /** The first names of those that have not taken it yet, and of those that have failed. */
  waiting: Names,
  failed: Names,
});
export type OpenRollout = Static<typeof OpenRollout>;

/** The steps that a rollout would take, if the fleet stays as it is and every host turns out healthy. */
export const PlannedRollout = Type.Object({
  steps: Type.Array(
    Type.Object({
      hosts: Names,
      /** Empty for a batch. */
      canaries: Type.Array(Type.Object({ host: Type.String(), policies: Names })),
      /** With `spread`: the label that its hosts share, as KEY=VALUE, or as "no KEY". */
      spread: Type.Optional(Type.String()),
      /** It starts only after `rollout promote`. */
      promoted: Type.Boolean(),
    }),
  ),
  /** Hosts that are offline, paused or blocked, or wait for a policy that has no canary yet. They catch up later. */
  late: Names,
  soakSeconds: Type.Number(),
  /** When the next maintenance window opens, if none is open now. */
  windowOpensAt: Type.Optional(Timestamp),
  /** Where it can't do what the site says, such as a policy that changes on none of `canary_hosts`. */
  notes: Type.Array(Type.String()),
});
export type PlannedRollout = Static<typeof PlannedRollout>;
