// The pure rules for a run that drains. A host's order goes only once every reader has taken the host out, and the host
// keeps its place in the batch until they have it back. RunEdit makes the drains that a row's `drained` asks for.

import { formatDuration } from '@trueup/shared/duration';
import { type DrainRecord, isDraining, isHeldByRun } from '../model/drain.ts';
import { defaultNamespace } from '../model/reach.ts';
import { isFinal, type RunHostRow, type Standing } from '../model/run.ts';
import { finish, hindered, isUnaccountedFor, offer, release, requeue, type Situation } from './pace.ts';

/** Only `default` reaches every host, so a run of another namespace names only the readers of its own policies. */
function readersIn({ waitingFor, waitsForOthers }: DrainRecord, namespace: string): string {
  const named = waitingFor.filter((reader) => namespace === defaultNamespace || reader.namespace === namespace);
  const readers = named.map(({ host, policy, reason }) => `${host} (${policy}: ${reason})`);
  if (readers.length === 0) return waitingFor.length > 0 ? 'readers of another namespace' : 'its readers';
  return `${readers.join(', ')}${waitsForOthers || named.length < waitingFor.length ? ' and others' : ''}`;
}

/** Readers can't converge while no server watches, so the time begins again after that. */
function isOverdue({ drainChangedAt = 0 }: RunHostRow, { run, now, watchingSince }: Situation): boolean {
  return now >= Math.max(drainChangedAt, watchingSince) + (run.drainTimeoutMs ?? 0);
}

function reviewDraining(row: RunHostRow, drain: DrainRecord, at: Situation): RunHostRow {
  const { run, now } = at;
  if (drain.isComplete) return offer({ ...row, unread: drain.unread || undefined }, now);
  const readers = readersIn(drain, run.namespace);
  if (isOverdue(row, at)) {
    const within = formatDuration(run.drainTimeoutMs ?? 0);
    return finish(row, 'skipped', `Its drain was not complete within ${within}. It waited for ${readers}.`, now);
  }
  const message = `Its drain waits for ${readers}.`;
  return message === row.message ? row : { ...row, message };
}

function leave(row: RunHostRow): RunHostRow {
  if (!isFinal(row.status)) return requeue(row);
  return { ...row, phase: 'done', dueAt: undefined, lateReaders: undefined };
}

function reviewUndraining(row: RunHostRow, drain: DrainRecord | undefined, at: Situation): RunHostRow {
  // An earlier run of the task left it drained, and this one has not mended it. Otherwise each run could lose another batch.
  if (isFinal(row.status) && row.leftBy?.some((id) => isHeldByRun(drain, id)))
    return row.phase === 'stranded' ? row : { ...row, phase: 'stranded' };
  // If someone else keeps it drained, it is no longer the run that keeps it out.
  if (!drain || isDraining(drain)) return leave(row);
  if (!row.handover) {
    // It was never down. A reader that needs an operator may never have taken it out, and holds up the next drain anyway.
    const { waitingFor } = drain;
    const isStuck = waitingFor.length > 0 && waitingFor.every(({ reason }) => reason !== 'converging');
    return isStuck || isOverdue(row, at) ? leave(row) : row;
  }
  if (row.phase === 'stranded' || !isOverdue(row, at)) return row;
  return { ...row, phase: 'stranded', lateReaders: readersIn(drain, at.run.namespace) };
}

export const followsDrain = ({ phase }: RunHostRow): boolean =>
  phase === 'draining' || phase === 'undraining' || phase === 'stranded';

/** Looks at a host that `followsDrain`. It stays due, so it is looked at again whenever a drain may have moved. */
export function reviewDrain(row: RunHostRow, standing: Standing | undefined, at: Situation): RunHostRow {
  const drain = standing?.enrolment === row.enrolment ? standing.drain : undefined;
  if (row.phase === 'draining') return hindered(row, standing, at) ?? (drain ? reviewDraining(row, drain, at) : row);
  if (row.phase === 'stranded' && !row.drained && isUnaccountedFor(row, standing)) return row;
  if (!row.drained) return reviewUndraining(row, drain, at);
  // It failed, and stays drained until an operator undrains it.
  return isHeldByRun(drain, row.run) ? row : release(row, at.now, { phase: 'done' });
}
