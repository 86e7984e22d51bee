import type { Catalog, Hold, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { AgentReport, Operation, PolicyReport, Preview, RunningCommand } from '@trueup/shared/protocol/report';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';
import type { FetchedPolicy } from '../journal/policy-bodies.ts';

export type { FetchedPolicy };

/** As in a catalog. An older server sends neither. */
export interface CandidateManifest {
  manifest?: RenderedPolicy;
  manifestsSince?: number;
}

export type Welcome = Pick<ServerMessages['welcome'], 'epoch' | 'now' | 'ahead' | 'ranOnce'>;

/** The host's runs, as the link sees them. `Enforcer.onChange` tells of new results. */
export interface Runs {
  /** Random. It changes when the host may have forgotten a run. */
  journalId(): Promise<string>;
  /** The runs that it has taken or is taking, and whose results no server has acknowledged. */
  held(): string[];
  /**
   * Fetches the order's files, journals it, and runs it when its turn comes. It is `held` as soon as this is called,
   * and no longer if this rejects. An order that the host has had before is never run again.
   */
  take(order: RunOrder, steps: RenderedPolicy, fetchBlobs: (cancelled: AbortSignal) => Promise<void>): Promise<void>;
  /** Fails an order that can't be taken. */
  refuse(order: RunOrder, message: string): void;
  cancel(run: string): void;
  /** A server has answered a pull, and all its cancels have been passed on. */
  pulled?(): void;
  /** Reports of unfinished runs, as far as they are durable. One that has not changed is the same object as before. */
  progress(): RunReport[];
  /** The final reports that no crash can make untrue, and that are not acknowledged. */
  results(): RunReport[];
  acknowledge(run: string): void;
}

/** The engine, as the link and the local commands see it. */
export interface Enforcer {
  /** Resource types and their versions, for `hello`. */
  readonly types: Record<string, number>;
  /** Without it, the host doesn't offer to take runs. */
  readonly runs?: Runs;
  /** The highest epoch that it has been told of. */
  epoch(): number;
  /** A server has accepted this agent. */
  welcomed(welcome: Welcome): Promise<void>;
  /** A try to reach a server failed. So no word on run-once commands will come, and a failing change may be to blame. */
  offline(): void;
  /** The server has been asked for the catalog, whatever came of it. An engine that `asksFirst` begins to enforce. */
  pulled(): void;
  /** This catalog is being fetched, or none is any longer. Its holds count from now on. */
  expect(catalog: Catalog | undefined): void;

  /** The rendered policy with this digest, if the current catalog has it. */
  policy(digest: string): RenderedPolicy | undefined;
  /**
   * Journals the catalog and starts on it. `fetched` has the policies that it lacks, and their blobs are on disk.
   * False, and no change, if the version is not above the current one.
   */
  take(catalog: Catalog, fetched: FetchedPolicy[]): Promise<boolean>;

  agentReport(): AgentReport;
  /** A server has stored a report that announces this reboot. It goes ahead only if the server has agreed. */
  rebootAnswered(id: string, agreed: boolean): void;
  /** As in that report, but with `since` on this host's clock. */
  runningCommands(): RunningCommand[];
  /** A report that has not changed is the same object as before. */
  policyReports(): PolicyReport[];
  /** The oldest finished operations that no server has acknowledged. They are durable here. */
  unacknowledged(limit: number): Operation[];
  acknowledge(operations: string[]): void;
  /** Called whenever one of the reports or the operations may have changed. */
  onChange(listener: () => void): void;

  /** While a change awaits `confirm_within`, a mark for the changes applied so far. */
  awaitingConfirmation(): number | undefined;
  /** A connection that was opened after `mark` was read has been welcomed. */
  confirm(mark: number): void;

  /** What would change if these replaced the namespace's policies. It changes nothing. */
  preview(namespace: string, candidate: FetchedPolicy[], manifest?: CandidateManifest): Promise<Preview>;
  /** Observes and repairs everything now, and resolves when that is done. */
  checkNow(): Promise<void>;
  /** The catalog's holds that still last, with `until` on this host's clock. */
  serverHolds(): IdentifiedHold[];
  /** Replaces the holds that were set on this host. */
  setHolds(holds: Hold[]): Promise<void>;
  stop(): Promise<void>;
}
