import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { PlannedRollout } from '@trueup/shared/api/rollouts';
import { formatDuration } from '@trueup/shared/duration';
import { type Goal, isPending, type Participant, type RolloutRecord } from '../../model/rollout.ts';
import { timestamp } from '../../model/timestamp.ts';
import { type Choice, changesTaken, chooseSteps, lacksCanary, type Step } from './choose-steps.ts';
import { Proofs } from './proof.ts';
import { nextOpening } from './windows.ts';

/** A `waits_for` of `policy`, with the hosts that its target matches. */
export interface ForecastWait {
  policy: string;
  awaited: string;
  hosts: Set<string>;
}

export interface ForecastInputs extends Omit<Choice, 'awaiting'> {
  participants: Participant[];
  settings: RolloutSettings;
  waits: ForecastWait[];
  /** Where the namespace stands. */
  before: Pick<Goal, 'revision' | 'unproven'>;
  limit: string | undefined;
  now: number;
}

/** For each `waits_for`, the hosts that have yet to take the policy that it awaits. */
function outstanding({ participants, waits }: ForecastInputs): ForecastWait[] {
  return waits.map(({ policy, awaited, hosts }) => {
    const behind = participants.filter(
      ({ name, changes }) => hosts.has(name) && changes.some((each) => each.policy === awaited && isPending(each)),
    );
    return { policy, awaited, hosts: new Set(behind.map(({ name }) => name)) };
  });
}

function notesOn(
  { participants, settings: { canaryHosts, spread }, pool, spread: values }: ForecastInputs,
  steps: PlannedRollout['steps'],
): string[] {
  const notes: string[] = [];
  if (canaryHosts && pool?.size === 0) notes.push(`canary_hosts (${canaryHosts.label}) matches no host.`);
  const limited = new Set(participants.flatMap(({ name, inLimit }) => (inLimit ? name : [])));
  for (const { host, policies } of steps.flatMap(({ canaries }) => canaries)) {
    if (!pool || pool.has(host) || limited.has(host)) continue;
    notes.push(
      `${host} is not in canary_hosts, but is the canary for ${policies.join(', ')}: no host there can prove that.`,
    );
  }
  const unlabelled = participants.filter(({ name }) => values?.has(name) === false).length;
  if (unlabelled > 0)
    notes.push(`Hosts with no label "${spread}" count as one value of it: ${unlabelled} of ${participants.length}.`);
  return notes;
}

/** Plays the rollout through with the same choice of steps that will drive it, as if every host turned out healthy. */
export function forecast(inputs: ForecastInputs): PlannedRollout {
  const { settings, before, limit, pool, spread, now } = inputs;
  const hosts = new Map(inputs.participants.map((each) => [each.name, each]));
  const waits = outstanding(inputs);
  const awaitingNow = (): Set<string> => new Set(waits.flatMap((wait) => (wait.hosts.size > 0 ? wait.policy : [])));
  const rollout: Pick<RolloutRecord, 'limit' | 'spreadValue' | 'needsPromotion' | 'proven'> = {
    limit: limit === undefined ? undefined : { target: limit },
  };
  const steps: PlannedRollout['steps'] = [];
  let isLifted = false;
  /** How many steps it has taken when it first lacks a canary. */
  let failsAfter: number | undefined;

  function take({ hosts: names, isCanary }: Step, proofs: Proofs, awaiting: Set<string>): void {
    const canaries: PlannedRollout['steps'][number]['canaries'] = [];
    for (const participant of names.flatMap((name) => hosts.get(name) ?? [])) {
      const changes = changesTaken(participant, proofs, awaiting);
      const taken = changes.filter(({ state }) => state === 'taken');
      for (const wait of waits)
        if (taken.some(({ policy }) => policy === wait.awaited)) wait.hosts.delete(participant.name);
      const policies = taken.filter(({ canary }) => canary).map(({ policy }) => policy);
      if (policies.length > 0) canaries.push({ host: participant.name, policies });
      const passed = changes.map((each) => (each.state === 'taken' ? { ...each, state: 'passed' as const } : each));
      hosts.set(participant.name, { ...participant, changes: passed });
    }
    const promoted = isLifted || (!isCanary && rollout.needsPromotion === true);
    const value = spread?.get(names[0] ?? '');
    const label = value === undefined ? `no ${settings.spread}` : `${settings.spread}=${value}`;
    steps.push({ hosts: names, canaries, spread: spread && label, promoted });
    isLifted = false;
    rollout.spreadValue = value;
    rollout.needsPromotion = (isCanary && settings.promote === 'manual') || undefined;
  }

  for (;;) {
    const participants = [...hosts.values()];
    const proofs = new Proofs(participants, settings, rollout.proven, pool);
    rollout.proven = proofs.provenKeys;
    const awaiting = awaitingNow();
    const choice = { ...inputs, rollout, participants, proofs, awaiting };
    const next = chooseSteps(choice);
    if (next.length === 0 && lacksCanary(choice, { before, step: steps.length })) failsAfter ??= steps.length;
    if (next.length === 0 && !rollout.limit) break;
    if (next.length === 0) [rollout.limit, isLifted] = [undefined, true];
    for (const step of next) {
      take(step, proofs, awaiting);
      // A policy that can go now gets its canary before the next batch.
      if (awaitingNow().size < awaiting.size) break;
    }
  }

  const notes = notesOn(inputs, steps);
  const timeout = formatDuration(settings.stepTimeoutMs);
  const late = [...hosts.values()].flatMap(({ name, changes }) => (changes.some(isPending) ? name : [])).sort();
  // With a limit and no promoted step, whoever shows the plan knows of the last wait already.
  const endsWaiting = isLifted ? steps.some(({ promoted }) => promoted) : rollout.needsPromotion && late.length > 0;
  if (failsAfter === 0) notes.push(`No host can be a canary now. Unless one can within ${timeout}, the rollout fails.`);
  else if (failsAfter)
    notes.push(`It needs another canary. Unless a host can be one within ${timeout}, the rollout fails.`);
  else if (endsWaiting) notes.push('After its last step, it waits for a promotion before it completes.');
  const opening = nextOpening(settings.windows, now);
  return {
    steps,
    late,
    soakSeconds: settings.soakMs / 1000,
    windowOpensAt: opening === undefined ? undefined : timestamp(opening),
    notes,
  };
}
