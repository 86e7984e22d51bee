import type { JsonObject } from '@trueup/shared/json';
import type { Catalog, CatalogEntry, CustomProvider, Hold, Resource } from '@trueup/shared/protocol/catalog';
import type { Operation, ResourceRef } from '@trueup/shared/protocol/report';
import type { RunReport, StepReport } from '@trueup/shared/protocol/runs';

/** A change that is about to be made. */
export interface Intent {
  operation: Omit<Operation, 'outcome'>;
  /** The id that the provider sees. Unlike the reported one, it stays the same over retries. */
  work: string;
  /** The last try failed and was reported, so only `work` still matters. */
  failed?: boolean;
  /** The references that it notifies, by namespace. */
  notifies?: [namespace: string, reference: string][];
  /** With `notifies`: the file that it changes. */
  path?: string;
  /** A run-once command that must not be started again by itself. */
  unrepeatable?: boolean;
  /** An abandoned run of a notified command. It may undo the run that took its place, so that one is owed again. */
  repeats?: boolean;
}

/** Digests of what a command runs. A run-once command has no `setting`, since its text alone tells it from others. */
export interface Invocation {
  text: string;
  setting?: string;
}

/** What an abandoned command would have put in the store. */
export interface AbandonedOutput {
  invocation: Invocation;
  remember: NonNullable<Operation['remember']>;
}

/** `inherited`: an `unknown` that only the server remembered. `retry`: an operator allowed another run. */
export type OnceState = 'succeeded' | 'unknown' | 'inherited' | 'retry';

/** What puts back the state from before a resource version. Without a spec, nothing can. */
export interface Inverse {
  version: number;
  /** The revision that brought that version. Format 1 didn't record it. */
  revision?: number;
  /** The version had converged, and a higher level alone brought this change. */
  isForLevel?: true;
  spec?: JsonObject;
  sensitive?: boolean;
}

/** What a resource replaced: at its first change, and at the change that its newest version made. */
export interface Replaced {
  first: Inverse;
  last?: Inverse;
}

/** A revert that is still to be done. */
export interface Revert {
  namespace: string;
  policy: string;
  version: number;
  /** With the spec that puts things back. */
  resource: Resource;
  /** What the resource had replaced, in case it returns before this is done. Absent if it never left. */
  left?: {
    identity: string;
    replaced: Replaced;
    /** `confirm_within` took it out, so the catalog still wants it. */
    unconfirmed?: boolean;
  };
  /** It has nothing to undo, and stays only to take the notifications of other reverts. */
  onlyIfNotified?: boolean;
  provider?: CustomProvider;
}

/** Resources of a policy that has left or changed, while something that waits may be the same thing. */
export interface Dormant {
  entry: CatalogEntry;
  ids: string[];
}

/** A policy with `confirm_within` whose changes are not all confirmed. */
export interface Trial {
  digest: string;
  withinMs: number;
  /** What to go back to. Absent if the policy is new. */
  earlier?: CatalogEntry;
  /** Changes of this version and later ones are the trial's own. Without it, all are. */
  since?: number;
  /** Wall time. Present while a change awaits confirmation. */
  deadline?: number;
  /** A change has failed again since the last confirmation, and may have done part of its work. */
  inDoubt?: true;
  reverted?: boolean;
}

/** Resources up to `version` had converged at their own version, but for those that `behind` lists. */
export interface Progress {
  version: number;
  behind: Record<string, number>;
}

/** What a run's commands have printed to one stream. It has a `tail` once its middle is left out. */
export interface KeptOutput {
  head: string;
  tail?: string;
  /** All that was printed. */
  bytes: number;
}

/** A run that the host has taken, and that has not ended. */
export interface TakenRun {
  task?: string;
  digest: string;
  /** Only that of a one-off command. A task's is the file `run-ID`. */
  body?: string;
  /** Both by the server's clock. */
  startBy: number;
  expiresAt: number;
  timeoutMs: number;
  /** The journal's id when it was taken. */
  journal: string;
  /** Wall time. Present once it has begun. */
  deadline?: number;
  cancelled?: true;
  exitCode?: number;
  stdout?: KeptOutput;
  stderr?: KeptOutput;
  /** The last operation that takes a value of this run to the store. */
  operation?: string;
}

/** A step's intent while it is `running`, and then its outcome. */
export interface StepRecord extends Omit<StepReport, 'resource'> {
  /** The id that its provider sees. */
  work?: string;
  /** For a reboot: the boot id under which it was asked for. */
  boot?: string;
}

export interface RunResult extends Pick<TakenRun, 'expiresAt' | 'operation'> {
  report: RunReport;
}

export type PastRun = Pick<TakenRun, 'expiresAt'> & Pick<RunReport, 'status'>;

/** A reboot that the system has been asked for, or is about to be. */
export interface Reboot {
  id: string;
  /** The boot id under which it began. */
  boot: string;
  timeoutMs: number;
  /** Wall time. */
  deadline: number;
  resources: ResourceRef[];
  /** A task's reboot has this, and none of what follows. */
  run?: string;
  operation?: Intent['operation'];
  notifiers?: { id: string; isRevert: boolean; notifies: [namespace: string, reference: string][] }[];
  /** Its keys in `rebootCauses`. */
  causes?: string[];
}

/** What a resource last rebooted the host for. */
export interface RebootCause {
  /** A digest of the cause, until the resource is seen to call for no reboot. */
  uncured?: string;
  /** Why that reboot didn't happen. */
  failure?: string;
  /** Wall time. */
  at: number;
  /** How many reboots have followed each other closely, while the digest of its policies' `revisions` stayed the same. */
  inARow: number;
  revisions: string;
}

/** The journal's tables, and the value that each keeps under a key. */
export interface Records {
  /** `held`: the current catalog. `incoming`: the next, from when a catalog is taken until the engine has moved to it. */
  catalogs: Catalog;
  /** `epoch`, `appliedVersion`, `clockOffset`, `droppedOperations`, and `unscoped` until an upgrade from format 1 is finished. */
  numbers: number;
  /** `digest`: the key of keyed digests. `journal`: the id that servers know this journal's memory of runs by. */
  keys: string;
  /** `host`: those set on this host. */
  holds: Hold[];
  /** By policy key. */
  progress: Progress;
  /** By policy key. */
  trials: Trial;
  /** By step key or, once it is abandoned, by the id of its operation. */
  intents: Intent;
  /** By namespace and resource id. */
  abandonedOutputs: AbandonedOutput;
  /** By id, oldest first. */
  operations: Operation;
  /** By namespace and store key: the operation that last gave it a value, for a store that loses it. */
  outputs: Operation;
  /** By namespace and resource id: a count that grows with each notification. */
  owed: number;
  /** By the same: one of its notifiers replaced code, so a reload won't do. */
  restarts: true;
  /** By the same, for a type that `readsNotifiers`: the files that its notifiers changed. */
  notifierPaths: string[];
  /** By the same, for a reboot: the boot id under which it was notified. */
  owedUnder: string;
  /** `current`: the one that is under way. */
  reboots: Reboot;
  /** By policy key and resource id. */
  rebootCauses: RebootCause;
  /** By resource id: what a journal of format 1 owed, until the engine has told whose it is. */
  unscopedOwed: { restarts: boolean };
  /** By the digest of a command's namespace, id and text. */
  once: OnceState;
  /** By the same digest, while the command is `unknown` or `inherited`: a random id for that interruption. */
  interruptions: string;
  /** By resource identity. */
  replaced: Replaced;
  /** By the digest of their policy. */
  dormant: Dormant;
  /** By digest: the level at which an older agent enforced a policy, whatever level the policy has. */
  levels: number;
  /** By a random key, in the order in which they are to be done. */
  reverts: Revert;
  /** By id, oldest first. */
  runs: TakenRun;
  /** By the run's id and the step's place in it. */
  runSteps: StepRecord;
  /** By the run's id, until a server acknowledges it. */
  runResults: RunResult;
  /** By id, from then until no order for it can begin any more. */
  pastRuns: PastRun;
  /** Paths and resource ids that have had a secret. */
  secretive: true;
  /** By store key. Only a run without a server keeps these. */
  remembered: { value: string; sensitive?: boolean };
}
