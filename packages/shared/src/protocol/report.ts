// What an agent tells its server: checkpoints, with its state and its finished operations, and previews for a plan.
import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { CatalogRef, Hold } from './catalog.ts';
import { AnyObject, Count, Diff, Digest, Id, Message, Name, ResourceId, Time } from './scalars.ts';
import { UpdatesReport } from './updates.ts';

export const Action = Type.Enum(['create', 'update', 'delete', 'run', 'unknown']);
export type Action = Static<typeof Action>;

export const ResourceRef = Type.Object({ namespace: Name, policy: Name, resource: ResourceId });
export type ResourceRef = Static<typeof ResourceRef>;

export const Change = Type.Object({
  ...ResourceRef.properties,
  action: Action,
  /** Empty where there is nothing to show, or the resource is sensitive. */
  diff: Diff,
  /** What is removed besides the resource itself, such as the paths of a purge or the packages that depend on it. */
  removes: Type.Optional(Type.Array(Type.String())),
  /** It puts back what the resource had replaced. A revert that deletes says so by its action alone. */
  reverts: Type.Optional(Type.Boolean()),
});
export type Change = Static<typeof Change>;

export const Operation = Type.Object({
  id: Id,
  namespace: Name,
  policy: Name,
  resource: ResourceId,
  version: Count,
  action: Action,
  cause: Type.Enum(['catalog', 'drift', 'notification', 'revert']),
  /** `unknown`: a crash interrupted it. `kept`: a revert that this type can't do. */
  outcome: Type.Enum(['succeeded', 'failed', 'unknown', 'kept']),
  at: Time,
  diff: Type.Optional(Diff),
  message: Type.Optional(Message),
  /** Names a run-once command and its text. The server remembers it when the outcome is `succeeded` or `unknown`. */
  once: Type.Optional(Digest),
  /** Output for the host's store. `sensitive` keeps it out of API replies and makes its readers sensitive. */
  remember: Type.Optional(
    Type.Object({
      key: Name,
      value: Type.String({ maxLength: limits.storeValueChars }),
      sensitive: Type.Optional(Type.Boolean()),
    }),
  ),
});
export type Operation = Static<typeof Operation>;

/** A resource that is not converged at its current version. */
export const ResourceReport = Type.Object({
  id: ResourceId,
  /** The version at which it last converged; 0 if never. */
  appliedVersion: Count,
  /**
   * `drifted`: it differs, and `enforce: false` or a hold keeps it so. `flapping`: it differs, and is backed off.
   * `skipped`: something that it depends on failed or waits. `unknown`: a crash interrupted a run-once command.
   */
  status: Type.Enum(['failed', 'skipped', 'pending', 'drifted', 'flapping', 'unknown']),
  message: Type.Optional(Message),
  action: Type.Optional(Action),
  diff: Type.Optional(Diff),
});
export type ResourceReport = Static<typeof ResourceReport>;

export const PolicyReport = Type.Object({
  namespace: Name,
  policy: Name,
  revision: Count,
  digest: Digest,
  /** The newest catalog version under which every resource was tried. Unlisted ones up to it are converged. */
  appliedVersion: Count,
  /**
   * `converging` lasts until every resource of this digest was tried and every notification that can run has run.
   * `reverted`: `confirm_within` ran out, and the agent went back to the policy that it had before.
   */
  status: Type.Enum(['converged', 'converging', 'pending', 'drifted', 'failed', 'reverted']),
  message: Type.Optional(Message),
  resources: Type.Array(ResourceReport, { maxItems: limits.resourcesPerPolicyReport }),
  /** How many more there are that didn't fit. */
  omitted: Type.Optional(Count),
});
export type PolicyReport = Static<typeof PolicyReport>;

/** A program that the agent has started for a resource, or a check that is still trying. */
export const RunningCommand = Type.Object({
  ...ResourceRef.properties,
  /** The site's text, or the name of a system tool. Left out for a sensitive resource. */
  command: Type.Optional(Type.String({ maxLength: limits.reportedCommandChars })),
  /** When it started, by the server's clock as `welcome` gave it. */
  since: Time,
  /** A rollback or `confirm_within` has taken back what started it, and the host doesn't wait for it. */
  abandoned: Type.Optional(Type.Boolean()),
});
export type RunningCommand = Static<typeof RunningCommand>;

/** A reboot that waits for its turn or, with a `deadline`, one that is announced. */
export const RebootReport = Type.Object({
  /** Random, and good for one attempt. A catalog's `rebootTurn` and an `ack` name it. */
  id: Id,
  /** A resource of each policy that calls for it. */
  resources: Type.Array(ResourceRef, { maxItems: limits.policiesPerReboot }),
  /** For a task's reboot, which has no resources and needs no turn. */
  run: Type.Optional(Id),
  /** When the host must be back, by the server's clock. */
  deadline: Type.Optional(Time),
});
export type RebootReport = Static<typeof RebootReport>;

/** What an agent knows about itself, apart from its policies. */
export const AgentReport = Type.Object({
  /** The catalog that is installed. */
  catalog: Type.Optional(CatalogRef),
  /** The newest catalog version under which every policy was tried and every revert was done. */
  appliedVersion: Count,
  /** Holds that were set on the host itself. */
  holds: Type.Array(Hold, { maxItems: 1000 }),
  /** Problems of the agent itself. A `fatal` one, such as a full disk or a refused catalog, fails the host. */
  problems: Type.Array(Type.Object({ code: Name, message: Message, fatal: Type.Boolean() }), { maxItems: 50 }),
  /** A random id for each run-once command that is `unknown`. A retry names them, to show that it came afterwards. */
  interrupted: Type.Optional(Type.Array(Id, { maxItems: limits.reportedInterruptions })),
  /** Commands that have been running for a while, oldest first. Left out when there are none. */
  running: Type.Optional(Type.Array(RunningCommand, { maxItems: limits.reportedCommands })),
  /** It changes when the machine boots. An agent under --root has none. */
  boot: Type.Optional(Id),
  reboot: Type.Optional(RebootReport),
});
export type AgentReport = Static<typeof AgentReport>;

export const Checkpoint = Type.Object({
  type: Type.Literal('checkpoint'),
  epoch: Count,
  connection: Id,
  seq: Count,
  full: Type.Boolean(),
  agent: AgentReport,
  /** All of them in a full checkpoint; in a delta, those whose report changed. */
  policies: Type.Array(PolicyReport),
  removed: Type.Array(Type.Object({ namespace: Name, policy: Name })),
  operations: Type.Array(Operation, { maxItems: limits.operationsPerCheckpoint }),
  /** In every full checkpoint, and in a delta when they changed. */
  facts: Type.Optional(AnyObject),
  /** Installed packages and their versions, when their digest differs from the one in `welcome`. */
  packages: Type.Optional(Type.Record(Type.String(), Type.String({ maxLength: 256 }), { maxProperties: 50_000 })),
  /** In a delta when it changed. A full checkpoint without it says that the host doesn't know, as just after a reboot. */
  updates: Type.Optional(UpdatesReport),
});
export type Checkpoint = Static<typeof Checkpoint>;

export const Preview = Type.Object({
  /** What the candidate would change. */
  changes: Type.Array(Change),
  /** What differs from the installed catalog, among resources that had converged. */
  drift: Type.Array(Change),
  /** Resources that can't be observed or could not be applied. */
  failures: Type.Array(Type.Object({ ...ResourceRef.properties, message: Message })),
  /** What would stay on the machine, and no longer be enforced. Older agents leave it out. */
  unmanaged: Type.Optional(Type.Array(ResourceRef)),
});
export type Preview = Static<typeof Preview>;
