import type { SiteSummary } from '@trueup/language/compile/compiler';
import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { PlannedRollout } from '@trueup/shared/api/rollouts';
import { timestamp } from '../model/host-view.ts';
import { isPending, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { type Choice, changesTaken, chooseSteps, type Step } from './choose-steps.ts';
import { Proofs } from './proof.ts';
import { nextOpening } from './windows.ts';

export interface ForecastInputs extends Omit<Choice, 'awaiting'> {
  participants: Participant[];
  settings: RolloutSettings;
  summary: SiteSummary;
  limit: string | undefined;
  now: number;
}

/** How many hosts each policy has yet to reach. */
function countPending(participants: Participant[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { policy } of participants.flatMap(({ changes }) => changes.filter(isPending)))
    counts.set(policy, (counts.get(policy) ?? 0) + 1);
  return counts;
}

function notesOn(
  { participants, settings: { canaryHosts, spread }, pool, spread: values }: ForecastInputs,
  steps: PlannedRollout['steps'],
): string[] {
  const notes: string[] = [];
  if (canaryHosts && pool?.size === 0) notes.push(`canary_hosts (${canaryHosts.label}) matches no host.`);
  for (const { host, policies } of steps.flatMap(({ canaries }) => canaries)) {
    if (!pool || pool.has(host) || participants.find(({ name }) => name === host)?.inLimit) continue;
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
  const { settings, summary, limit, pool, spread, now } = inputs;
  const hosts = new Map(inputs.participants.map((each) => [each.name, each]));
  const pending = countPending(inputs.participants);
  const awaitingNow = (): string[] =>
    summary.policies.flatMap(({ name, waitsFor }) => (waitsFor.some(({ policy }) => pending.get(policy)) ? name : []));
  const rollout: Pick<RolloutRecord, 'limit' | 'spreadValue' | 'needsPromotion' | 'proven'> = {
    limit: limit === undefined ? undefined : { target: limit },
  };
  const steps: PlannedRollout['steps'] = [];
  let isLifted = false;

  function take({ hosts: names, isCanary }: Step, proofs: Proofs, awaiting: Set<string>): void {
    const canaries: PlannedRollout['steps'][number]['canaries'] = [];
    for (const participant of names.flatMap((name) => hosts.get(name) ?? [])) {
      const changes = changesTaken(participant, proofs, awaiting);
      const taken = changes.filter(({ state }) => state === 'taken');
      for (const { policy } of taken) pending.set(policy, (pending.get(policy) ?? 1) - 1);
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
    const awaiting = new Set(awaitingNow());
    const next = chooseSteps({ ...inputs, rollout, participants, proofs, awaiting });
    if (next.length === 0 && !rollout.limit) break;
    if (next.length === 0) [rollout.limit, isLifted] = [undefined, true];
    for (const step of next) {
      take(step, proofs, awaiting);
      // A policy that can go now gets its canary before the next batch.
      if (awaitingNow().length < awaiting.size) break;
    }
  }

  const opening = nextOpening(settings.windows, now);
  return {
    steps,
    late: [...hosts.values()].flatMap(({ name, changes }) => (changes.some(isPending) ? name : [])).sort(),
    soakSeconds: settings.soakMs / 1000,
    windowOpensAt: opening === undefined ? undefined : timestamp(opening),
    notes: notesOn(inputs, steps),
  };
}
