// The pure rules of a run's pace: who may begin, who is waited for and how long, and when the run stops. Each function
// takes a host's row and returns its next one, or the same one if nothing changes. advance.ts does the reading and writing.

import { quote } from '@trueup/language/site/wording';
import type { RunStatus } from '@trueup/shared/api/runs';
import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import { isHeldByRun } from '../model/drain.ts';
import { type Grant, reaches } from '../model/reach.ts';
import { rebootMessages } from '../model/reboots.ts';
import {
  countOf,
  hostsInWords,
  isTask,
  type Phase,
  type RunHostRow,
  type RunRecord,
  type RunTerms,
  type Standing,
  type Stop,
} from '../model/run.ts';

export interface Moment {
  now: number;
  /** Since when every host has had a server, and every server the store. Silence before that says nothing. */
  watchingSince: number;
}

export interface Situation extends Moment {
  run: RunRecord;
  grants: Grant[];
}

/** The hosts that have a place in the batch, and are still moving. */
const moving: Phase[] = ['preparing', 'draining', 'offered', 'handed', 'undraining'];
/** The hosts that no order has gone to. */
export const unbegun: Phase[] = ['away', 'queued', 'preparing', 'draining', 'offered'];
const failures: RunStatus[] = ['failed', 'timed-out', 'unknown'];

/** How soon a host that has not pulled its order is looked at again, in case it has gone offline. */
const offerCheckMs = 10_000;

export const movingHosts = ({ phases }: RunRecord): number => countOf(phases, moving);

/** The batch is a sliding limit: a host begins as soon as another has left. */
export function roomIn(run: RunRecord): number {
  return run.stop ? 0 : run.batch - movingHosts(run) - (run.phases.stranded ?? 0);
}

export function isOver(run: RunRecord): boolean {
  return countOf(run.phases, ['away', 'queued', ...moving]) === 0;
}

/** Why no further host may begin, if any is left that could. */
export function stopOf(run: RunRecord, now: number): Stop | undefined {
  if (run.stop || !run.counts.waiting) return run.stop;
  const failed = countOf(run.counts, failures);
  if (failed > run.maxFailed) {
    const hosts = hostsInWords(failed);
    return { cause: 'failures', message: `The run stopped after ${hosts} had failed. It allows ${run.maxFailed}.` };
  }
  if ((run.phases.stranded ?? 0) >= run.batch)
    return {
      cause: 'stranded',
      message: 'The run stopped, since hosts that are silent or out of service fill its batch.',
    };
  return now >= run.expiresAt ? { cause: 'expiry', message: 'The run expired.' } : undefined;
}

/** Takes a host out of the batch. One that the run has drained keeps its place until its readers have it back. */
export function release(row: RunHostRow, now: number, after: Pick<RunHostRow, 'phase' | 'dueAt'>): RunHostRow {
  if (!row.drained) return { ...row, ...after };
  return { ...row, phase: 'undraining', drained: undefined, drainChangedAt: now, dueAt: now };
}

/** Gives a host its final status. One whose task may have left it broken stays drained. */
export function finish(row: RunHostRow, status: RunStatus, message: string | undefined, now: number): RunHostRow {
  const ended = { ...row, status, message, endedAt: now };
  const mayBeBroken = failures.includes(status) || status === 'cancelled';
  if (row.drained && row.handover && mayBeBroken) return { ...ended, phase: 'stranded', dueAt: now };
  if (row.phase === 'undraining' || (row.phase === 'stranded' && !row.drained)) return ended;
  // An earlier run may still keep it out of service. draining.ts looks at that before it gives up its place.
  if (row.leftBy && !row.drained) return { ...ended, phase: 'undraining', drainChangedAt: now, dueAt: now };
  return release(ended, now, { phase: 'done', dueAt: undefined });
}

/** Ends a host that is known not to have begun, because its run has stopped. */
export function withdraw(row: RunHostRow, { cause, message }: Stop, now: number): RunHostRow {
  const status = cause === 'cancel' ? 'cancelled' : cause === 'expiry' ? 'expired' : 'skipped';
  return finish({ ...row, handover: undefined }, status, message, now);
}

/** Why a host is skipped, whether it is connected or not. */
export function obstacleOf(standing: Standing, namespace: { name: string; grants: Grant[] }): string | undefined {
  if (!reaches(namespace, standing)) return `It is no longer a host of the namespace ${quote(namespace.name)}.`;
  if (standing.state === 'ahead') return 'It is ahead, and takes nothing from this server until it is resynced.';
  if (standing.state === 'paused') return 'It is held: a pause covers the whole host.';
  if (!standing.features?.includes('runs'))
    return `Its agent, version ${standing.agentVersion}, is unable to take runs. Upgrade it.`;
  return undefined;
}

/**
 * Until when an offline host is waited for. One that lost its connection with a server's restart or outage gets the
 * time to come back. One that goes offline during the run gets a little, since its line may only have dropped.
 */
function patienceWith(
  { since = 0 }: Standing,
  { waitOfflineMs = 0, startedAt }: Pick<RunRecord, 'waitOfflineMs' | 'startedAt'>,
  { watchingSince }: Moment,
): number {
  const lapse = since > startedAt ? since + limits.runLapseMs : 0;
  const back = since <= watchingSince ? watchingSince + limits.runReconnectMs : lapse;
  return Math.max(back, waitOfflineMs > 0 ? startedAt + waitOfflineMs : 0);
}

/**
 * The tier of each host. With `spread`, hosts share one if they have the same value of that label. Those that an earlier run
 * of the task left drained go before all others: they are out of service already, and no more may join them.
 */
export function tiersOf(
  hosts: Pick<Standing, 'name' | 'labels'>[],
  spread: string | undefined,
  left: ReadonlyMap<string, unknown>,
): number[] {
  const tiers = new Map<string | undefined, number>();
  const first = left.size > 0 ? 1 : 0;
  return hosts.map(({ name, labels }) => {
    if (left.has(name)) return 0;
    const value = spread !== undefined && Object.hasOwn(labels, spread) ? labels[spread] : undefined;
    if (!tiers.has(value)) tiers.set(value, first + tiers.size);
    return tiers.get(value) ?? first;
  });
}

export type Outlook = { skipped: string } | { waits: string; until: number } | undefined;

const waitsOffline = 'It is offline, and runs it if it comes back in time.';

/** What becomes of a host at the start of a run. Undefined: it is ready for its turn. */
export function outlookOf(standing: Standing, terms: RunTerms, grants: Grant[], moment: Moment): Outlook {
  const skipped = obstacleOf(standing, { name: terms.namespace, grants });
  if (skipped) return { skipped };
  if (standing.server !== null) return undefined;
  const until = patienceWith(standing, { ...terms, startedAt: moment.now }, moment);
  return until > moment.now ? { waits: waitsOffline, until } : { skipped: 'It is offline.' };
}

/** If a server's restart or outage has interrupted the run: until when its hosts may still be on their way back. */
export function reconnectingUntil({ run, now, watchingSince }: Situation): number | undefined {
  const until = watchingSince + limits.runReconnectMs;
  return watchingSince > run.startedAt && now < until ? until : undefined;
}

/** What keeps a host that has not begun from going on. Undefined if nothing does. */
export function hindered(row: RunHostRow, standing: Standing | undefined, at: Situation): RunHostRow | undefined {
  const { run, now } = at;
  if (standing?.enrolment !== row.enrolment) return finish(row, 'skipped', 'It was removed from the fleet.', now);
  const obstacle = obstacleOf(standing, { name: run.namespace, grants: at.grants });
  if (obstacle) return finish(row, 'skipped', obstacle, now);
  if (row.drained && !isHeldByRun(standing.drain, run.id))
    return finish(row, 'skipped', 'An operator undrained it before it had begun.', now);
  if (standing.server !== null) return undefined;
  const until = patienceWith(standing, run, at);
  if (until > now) {
    // To undrain it for a restart of the server would only make its readers change twice more.
    const isBrief = row.drained && until - now <= limits.runReconnectMs;
    if (isBrief) return { ...row, dueAt: Math.min(until, now + offerCheckMs) };
    const dueAt = Math.min(until, reconnectingUntil(at) ?? until);
    return release({ ...row, message: waitsOffline }, now, { phase: 'away', dueAt });
  }
  return run.waitOfflineMs
    ? finish(row, 'expired', `It was offline, and did not come back within ${formatDuration(run.waitOfflineMs)}.`, now)
    : finish(row, 'skipped', 'It is offline.', now);
}

export function requeue(row: RunHostRow): RunHostRow {
  return { ...row, phase: 'queued', dueAt: undefined, message: undefined };
}

export function offer(row: RunHostRow, now: number): RunHostRow {
  return { ...row, phase: 'offered', dueAt: now + offerCheckMs, message: undefined };
}

/** Gives a host of the queue its place in the batch. */
export function admit(row: RunHostRow, { work }: RunRecord, now: number): RunHostRow {
  return isTask(work) ? { ...row, phase: 'preparing' } : offer(row, now);
}

/** A task's steps have been rendered for the host. */
export function prepared(row: RunHostRow, digest: string, { drainTimeoutMs }: RunRecord, now: number): RunHostRow {
  if (drainTimeoutMs === undefined) return offer({ ...row, digest }, now);
  return { ...row, digest, phase: 'draining', drained: true, drainChangedAt: now, dueAt: now };
}

/** When a host that has an order and has sent no result becomes `unknown`. */
export function deadlineOf(
  { startBy, begunAt = startBy }: NonNullable<RunHostRow['handover']>,
  run: RunRecord,
): number {
  return Math.min(startBy, begunAt) + run.timeoutMs + limits.runResultGraceMs;
}

/** It went down for a reboot of this run, and has missed its deadline. */
function isLostInReboot({ run, enrolment }: RunHostRow, standing: Standing | undefined): boolean {
  const { server, rebooting } = standing ?? {};
  return standing?.enrolment === enrolment && server === null && rebooting?.run === run && rebooting.isOverdue === true;
}

/** It may be down, or still at a step that can't be stopped. Either way, no other host may take its place. */
export function isUnaccountedFor(row: RunHostRow, standing: Standing | undefined): boolean {
  const isSilent = row.status === 'unknown' && !row.reported && standing?.enrolment === row.enrolment;
  return isSilent || isLostInReboot(row, standing);
}

const strand = (row: RunHostRow, now: number): RunHostRow => ({ ...row, phase: 'stranded', dueAt: now });

function reviewHanded(row: RunHostRow, standing: Standing | undefined, at: Situation): RunHostRow {
  const { run, now, watchingSince } = at;
  if (standing?.enrolment !== row.enrolment)
    return finish({ ...row, drained: undefined }, 'unknown', 'It was removed before it sent a result.', now);
  if (isLostInReboot(row, standing)) {
    const until = (standing.since ?? 0) <= watchingSince ? watchingSince + limits.runReconnectMs : 0;
    if (until > now) return { ...row, dueAt: until };
    return strand(finish(row, 'timed-out', rebootMessages.overdue, now), now);
  }
  const deadline = Math.max(row.handover ? deadlineOf(row.handover, run) : 0, watchingSince + limits.runReconnectMs);
  // A host that is still connected when its reboot is overdue may be slow to go down.
  const isLate = standing.rebooting?.isOverdue === true;
  if (deadline > now) return { ...row, dueAt: isLate ? Math.min(deadline, now + offerCheckMs) : deadline };
  return strand(finish(row, 'unknown', 'It was given the order, and sent no result in time.', now), now);
}

/** Looks at a host whose `dueAt` has come, unless it follows a drain (draining.ts). */
export function review(row: RunHostRow, standing: Standing | undefined, at: Situation): RunHostRow {
  if (row.phase === 'handed') return reviewHanded(row, standing, at);
  const next = hindered(row, standing, at);
  if (next) return next;
  if (row.phase === 'offered') return { ...row, dueAt: at.now + offerCheckMs };
  return row.phase === 'away' ? requeue(row) : { ...row, dueAt: undefined };
}
