import type { RolloutSettings, Share } from '@trueup/language/site/rollout-settings';
import { formatDuration } from '@trueup/shared/duration';
import { isProven, type Participant, type RolloutRecord } from '../model/rollout.ts';
import type { Health } from './health.ts';
import { isWindowOpen } from './windows.ts';

/** How long a canary may be away, as when the change restarts its agent, before that is a failure. */
const silenceGraceMs = 20_000;
/** After a server starts, its hosts need longer than that to come back. */
export const reconnectGraceMs = 120_000;

export interface Situation {
  rollout: RolloutRecord;
  settings: RolloutSettings;
  participants: Participant[];
  /** Of those that have moved. One that isn't listed keeps its status. */
  health: ReadonlyMap<string, Health>;
  /** Waiting hosts that could take a step now. */
  available: ReadonlySet<string>;
  now: number;
  /** Time that no server was watching doesn't count against a host. */
  watchingSince: number;
}

export type Next =
  | { action: 'wait'; soakingSince?: number; reason?: string }
  /** The step's hosts stayed healthy through the soak. The caller makes sure that they still answer. */
  | { action: 'pass'; hosts: string[] }
  | { action: 'step'; hosts: string[] }
  | { action: 'complete' }
  | { action: 'fail'; reason: string };

function sizeOf(share: Share, total: number, round: (n: number) => number): number {
  return 'count' in share ? share.count : round((total * share.percent) / 100);
}

function withNewStatus(
  participant: Participant,
  { rollout, settings, health, now, watchingSince }: Situation,
): Participant {
  const seen = health.get(participant.name);
  if (!seen || participant.status === 'failed') return participant;
  if (seen.health === 'healthy') {
    return { ...participant, status: 'healthy', message: seen.missing, provesNothing: seen.missing ? true : undefined };
  }
  const failed = (message: string): Participant => ({ ...participant, status: 'failed', message });
  if (seen.health === 'failed') return failed(seen.message);

  if (seen.health === 'silent' && participant.step === 1) {
    const grace = seen.since <= watchingSince ? reconnectGraceMs : silenceGraceMs;
    if (now - Math.max(seen.since, watchingSince) >= Math.min(grace, settings.stepTimeoutMs))
      return failed(seen.message);
  }
  if (participant.step !== rollout.step || rollout.passed) return participant;
  // One that was healthy has the length of the soak on top, so that a short lapse late in it is not a timeout.
  const allowed = settings.stepTimeoutMs + (participant.status === 'healthy' ? settings.soakMs : 0);
  if (now - Math.max(rollout.stepStartedAt, watchingSince) < allowed) return { ...participant, message: seen.message };
  return failed(`It was not healthy within ${formatDuration(settings.stepTimeoutMs)}. ${seen.message}`);
}

function failureOf(participants: Participant[], settings: RolloutSettings): string | undefined {
  const failures = participants.filter(({ status }) => status === 'failed');
  const [first] = failures;
  if (!first) return undefined;
  const canaries = participants.filter(({ step, provesNothing }) => step === 1 && !provesNothing);
  const noCanaryLeft = canaries.length > 0 && canaries.every(({ status }) => status === 'failed');
  if (failures.length <= sizeOf(settings.maxFailed, participants.length, Math.floor) && !noCanaryLeft) return undefined;
  const others = failures.length > 1 ? ` (and ${failures.length - 1} more)` : '';
  return `${first.name} failed${others}: ${first.message}`;
}

function nextStep(participants: Participant[], situation: Situation): Next {
  const { rollout, settings, available, now, watchingSince } = situation;
  const waiting = participants.filter(({ status }) => status === 'waiting');
  const ready = waiting.filter(({ name }) => available.has(name));
  const proven = isProven(participants);
  if (waiting.length === 0) return { action: 'complete' };
  if (!isWindowOpen(settings.windows, now)) return { action: 'wait', reason: 'It waits for a maintenance window.' };
  if (ready.length > 0) {
    const size = Math.max(1, sizeOf(proven ? settings.batch : settings.canary, participants.length, Math.ceil));
    return { action: 'step', hosts: ready.slice(0, size).map(({ name }) => name) };
  }
  if (proven) {
    // Completing gives the revision to every host that is left, so those that a restart cut off get time to return.
    const cutOff =
      watchingSince > rollout.startedAt && now - watchingSince < Math.min(reconnectGraceMs, settings.stepTimeoutMs);
    return cutOff ? { action: 'wait', reason: 'It waits for hosts to reconnect.' } : { action: 'complete' };
  }
  const reason = 'No affected host is connected and enforcing, so none can be a canary.';
  // A wait for a window, or an earlier canary's soak, is not time in which a canary was sought.
  const overdue =
    rollout.reason === reason && now - Math.max(rollout.stepStartedAt, watchingSince) >= settings.stepTimeoutMs;
  return overdue ? { action: 'fail', reason } : { action: 'wait', reason };
}

/** What a running rollout does next, and how its hosts stand. */
export function advance(situation: Situation): { participants: Participant[]; next: Next } {
  const { rollout, settings, health, now } = situation;
  const participants = situation.participants.map((participant) => withNewStatus(participant, situation));
  const reason = failureOf(participants, settings);
  if (reason !== undefined) return { participants, next: { action: 'fail', reason } };
  if (rollout.passed) return { participants, next: nextStep(participants, situation) };

  const watched = participants.filter(
    ({ name, step, status }) =>
      status !== 'failed' && (step === rollout.step || (step === 1 && health.get(name)?.health === 'silent')),
  );
  if (watched.some(({ name }) => health.get(name)?.health !== 'healthy'))
    return { participants, next: { action: 'wait' } };
  const soakingSince = rollout.soakingSince ?? now;
  if (now - soakingSince < settings.soakMs) return { participants, next: { action: 'wait', soakingSince } };
  return { participants, next: { action: 'pass', hosts: watched.map(({ name }) => name) } };
}
