// The pure rules that make a run happen at most once on a host. An agent's journal remembers each order that it has
// taken, so the same journal can safely be sent an order again. Any other journal has forgotten, and never gets it.

import { limits } from '@trueup/shared/limits';
import type { RunReport } from '@trueup/shared/protocol/runs';
import { type Handover, isTask, type RunHostRow, type RunRecord, type Standing } from '../model/run.ts';
import { deadlineOf, finish, hindered, requeue, type Situation, stopOf, withdraw } from './pace.ts';

/** What a host's `pull-runs` says about one run. */
export interface Puller {
  journal: string;
  /** Its journal has the run's order. */
  holds: boolean;
  /** It may take one more order. */
  hasRoom: boolean;
  /** It has the order of some task. An agent does one task at a time, so the next would only run out of time to begin. */
  hasTask: boolean;
}

export interface PullVerdict {
  row: RunHostRow;
  /** The order goes out, once `row` is durable. */
  send?: true;
}

const busy = 'It waits for another task on this host to end.';

function handed(row: RunHostRow, handover: Handover, run: RunRecord): RunHostRow {
  return { ...row, handover, phase: 'handed', status: 'running', message: undefined, dueAt: deadlineOf(handover, run) };
}

function judgeOffer(row: RunHostRow, standing: Standing, puller: Puller, at: Situation): PullVerdict {
  const { run, now } = at;
  const startBy = Math.min(run.expiresAt, now + limits.runStartMs);
  const handover = { journal: puller.journal, epoch: standing.epoch, at: now, startBy };
  // A failover has lost the record that it was sent.
  if (puller.holds) return { row: handed(row, { ...handover, confirmed: true }, run) };
  if (stopOf(run, now) || !puller.hasRoom) return { row };
  if (puller.hasTask && isTask(run.work)) return { row: row.message === busy ? row : { ...row, message: busy } };
  const next = hindered(row, standing, at);
  return next ? { row: next } : { row: handed(row, handover, run), send: true };
}

function judgeHanded(
  row: RunHostRow,
  handover: Handover,
  standing: Standing,
  puller: Puller,
  at: Situation,
): PullVerdict {
  const { run, now } = at;
  if (handover.journal !== puller.journal || (handover.confirmed && !puller.holds))
    return { row: finish(row, 'unknown', 'Its agent has lost its record of the run, which may have begun.', now) };
  if (puller.holds) return { row: handover.confirmed ? row : { ...row, handover: { ...handover, confirmed: true } } };

  const stop = stopOf(run, now);
  // An order that is sent again must pass what a new one would.
  const next = stop
    ? withdraw(row, stop, now)
    : now >= handover.startBy
      ? finish(row, 'expired', 'Its order did not reach it in time.', now)
      : hindered(row, standing, at);
  // On the same connection, the order may have crossed this pull on its way.
  if (next) return { row: handover.epoch === standing.epoch ? row : next };
  return puller.hasRoom ? { row: { ...row, handover: { ...handover, epoch: standing.epoch } }, send: true } : { row };
}

/** `standing` is that of the host that pulls, on its current connection. */
export function judgePull(row: RunHostRow, standing: Standing, puller: Puller, at: Situation): PullVerdict {
  if (row.phase === 'away') return { row: requeue(row) };
  if (row.phase === 'offered') return judgeOffer(row, standing, puller, at);
  return row.phase === 'handed' && row.handover ? judgeHanded(row, row.handover, standing, puller, at) : { row };
}

/** The host's row with its report, or undefined if the report changes nothing. */
export function judgeReport(row: RunHostRow, report: RunReport, run: RunRecord, now: number): RunHostRow | undefined {
  if (row.reported) return undefined;
  const { status, exitCode } = report;
  if (status !== 'running') {
    const ended: RunHostRow = { ...finish(row, status, undefined, now), exitCode, reported: true };
    // A run that has ended has no batch to keep a place in.
    return run.endedAt === undefined ? ended : { ...ended, phase: 'done', dueAt: undefined };
  }
  if (row.phase !== 'handed' || !row.handover) return undefined;
  // It lists no step while it waits to begin.
  const begunAt = row.handover.begunAt ?? (report.steps.length > 0 ? now : undefined);
  return handed(row, { ...row.handover, begunAt, confirmed: true }, run);
}
