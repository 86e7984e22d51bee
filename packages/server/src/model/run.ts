// A run, and each of its hosts, as the store keeps them. A host's `status` is what operators see, and its `phase` is what
// the server does with it next:
//
//   away        it is offline, and is waited for
//   queued      it waits for a place in the batch
//   preparing   its turn has come, and a task's steps are being rendered for it       \
//   draining    its readers have yet to take it out                                   |
//   offered     its order waits for the agent to pull it                              |  These have a place
//   handed      a journal has its order                                               |  in the batch.
//   undraining  its readers have yet to take it back                                  |
//   stranded    it stays drained, down or silent, or was not taken back in time       /
//   done

import type { RunStatus, RunSummary } from '@trueup/shared/api/runs';
import type { JsonObject } from '@trueup/shared/json';
import type { RunReport } from '@trueup/shared/protocol/runs';
import type { HostHead, Identity } from './host.ts';

export type Phase =
  'away' | 'queued' | 'preparing' | 'draining' | 'offered' | 'handed' | 'undraining' | 'stranded' | 'done';

export interface CommandWork {
  command: string | string[];
  user?: string;
  /** That of the release that started it. */
  level: number;
}

export interface TaskWork {
  task: string;
  /** Checked, and with every default filled in. */
  params: JsonObject;
  revision: number;
}

export interface RunTerms {
  namespace: string;
  target: string;
  work: CommandWork | TaskWork;
  /** In hosts. */
  batch: number;
  maxFailed: number;
  spread?: string;
  /** How long readers get to take a host out, and to take it back. Absent if the run drains no host. */
  drainTimeoutMs?: number;
  timeoutMs: number;
  waitOfflineMs?: number;
}

/** Why no further host begins. */
export interface Stop {
  cause: 'cancel' | 'failures' | 'stranded' | 'expiry' | 'restore';
  message: string;
}

export interface RunRecord extends RunTerms {
  id: string;
  /** Orders the runs. */
  number: number;
  by: string;
  /** The client's key, and the digest of the request that came with it. */
  key?: { name: string; request: string };
  startedAt: number;
  expiresAt: number;
  endedAt?: number;
  stop?: Stop;
  /** Who cancelled it. It may have stopped for another cause before that. */
  cancelledBy?: string;
  /** The tier whose hosts were last given a place. */
  tier: number;
  /** Tier 0 is of the hosts that earlier runs of its task left drained. */
  beginsWithLeft?: true;
  /** These repeat what its hosts' rows say, so that no decision has to read them all. */
  counts: Partial<Record<RunStatus, number>>;
  phases: Partial<Record<Phase, number>>;
  /** That of the newest result. */
  position: number;
  /** Characters of its hosts' output. */
  chars: number;
}

/** An order was made durable as given to this journal, before it was sent. */
export interface Handover {
  journal: string;
  /** That of the connection on which it was last sent. */
  epoch: number;
  at: number;
  startBy: number;
  /** The journal has said that it has the order. */
  confirmed?: true;
  /** When the host first reported that it had begun. */
  begunAt?: number;
}

export interface RunHostRow {
  run: string;
  /** A name can change, and can be used again, so this is what makes it the same host. */
  enrolment: string;
  host: string;
  /** One tier is finished before the next begins. See `tiersOf`. */
  tier: number;
  phase: Phase;
  status: RunStatus;
  /** When the driver is to look at it, if nothing else happens. */
  dueAt?: number;
  /** Orders the run's results. */
  position?: number;
  /** The server's own words, which every token may read. */
  message?: string;
  exitCode?: number;
  endedAt?: number;
  /** Its final status is the agent's own word. Any other gives way to a late result. */
  reported?: true;
  /** Of a task's steps, as rendered for this host. */
  digest?: string;
  handover?: Handover;
  /** The run holds a drain of it. */
  drained?: true;
  /** When the run last drained or undrained it. */
  drainChangedAt?: number;
  /** Its drain changed no catalog. */
  unread?: true;
  /** The readers that did not take it back in time. */
  lateReaders?: string;
  /** Earlier runs of the task, which failed on it and left it drained. Only its success ends their drains. */
  leftBy?: string[];
  /** Characters of its output. */
  chars: number;
}

/** What a host printed. Only some tokens may read it. */
export type RunOutput = Pick<RunReport, 'message' | 'stdout' | 'stderr' | 'steps'>;

/** What decides whether a host can take an order now. */
export type Standing = Identity &
  Pick<HostHead, 'server' | 'connection' | 'epoch' | 'since' | 'agentVersion' | 'features' | 'drain'> & {
    rebooting?: HostHead['rebooting'];
    state: string;
  };

/** How a drain names the task that holds it. */
export const taskKeyOf = ({ namespace, work }: RunTerms): string | undefined =>
  isTask(work) ? `${namespace}/${work.task}` : undefined;

export function isTask(work: RunTerms['work']): work is TaskWork {
  return 'task' in work;
}

export function isFinal(status: RunStatus): boolean {
  return status !== 'waiting' && status !== 'running';
}

export function countOf<Key extends string>(counts: Partial<Record<Key, number>>, keys: readonly Key[]): number {
  return keys.reduce((sum, key) => sum + (counts[key] ?? 0), 0);
}

export function hostCount({ counts }: RunRecord): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

export function stateOfRun(run: RunRecord): RunSummary['state'] {
  if (run.endedAt === undefined) return 'running';
  if (run.counts.succeeded === hostCount(run)) return 'succeeded';
  return run.cancelledBy === undefined ? 'failed' : 'cancelled';
}

export const hostsInWords = (count: number): string => (count === 1 ? '1 host' : `${count} hosts`);
