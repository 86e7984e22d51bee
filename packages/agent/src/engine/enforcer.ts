import type { Catalog, Hold, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { AgentReport, Operation, PolicyReport, Preview, RunningCommand } from '@trueup/shared/protocol/report';
import type { FetchedPolicy } from '../journal/policy-bodies.ts';

export type { FetchedPolicy };

/** As in a catalog. An older server sends neither. */
export interface CandidateManifest {
  manifest?: RenderedPolicy;
  manifestsSince?: number;
}

export type Welcome = Pick<ServerMessages['welcome'], 'epoch' | 'now' | 'ahead' | 'ranOnce'>;

/** The engine, as the link and the local commands see it. */
export interface Enforcer {
  /** Resource types and their versions, for `hello`. */
  readonly types: Record<string, number>;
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
