// Rollouts as the API shows them.

import type { HostDetail } from '@trueup/shared/api/hosts';
import type { OpenRollout, Rollout, RolloutHost, RolloutWait } from '@trueup/shared/api/rollouts';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Scope } from '../model/reach.ts';
import { historyEntryOf, isLimited, isOpen, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { timestamp } from '../model/timestamp.ts';
import type { Reads } from '../store/store.ts';

type RolloutStore = Reads<'rollouts'>;

function soakEnd({ soakingSince, settings }: RolloutRecord): string | undefined {
  return soakingSince === undefined ? undefined : timestamp(soakingSince + (settings?.soakMs ?? 0));
}

/** A command in quotes. Without its namespace, it would steer another team's rollout. */
export function commandIn(namespace: string, words: string): string {
  return `"trueup ${words}${namespace === 'default' ? '' : ` --namespace ${namespace}`}"`;
}

function waitsForCommand({ namespace, beside, hasFailed }: RolloutRecord, action: string): string {
  const isInputs = beside?.kind === 'inputs';
  const command = commandIn(namespace, `rollout ${action}${isInputs ? ' --inputs' : ''}`);
  return `It waits for ${isInputs && hasFailed ? 'the cause to be mended, or for ' : ''}${command}.`;
}

/** Records of release 0.1.0 count no rounds, and always began with canaries. */
function standingOf(rollout: RolloutRecord): Pick<Rollout, 'canaryStep' | 'hasFailed' | 'limitedTo'> {
  const { isCanaryStep, round, step, limit } = rollout;
  return {
    canaryStep: isCanaryStep ?? (round === undefined && step === 1),
    hasFailed: rollout.state === 'paused' ? rollout.hasFailed : undefined,
    limitedTo: isOpen(rollout) && isLimited(rollout) ? limit?.target : undefined,
  };
}

/** Undefined once it has ended. */
export async function waitOf(store: RolloutStore, rollout: RolloutRecord): Promise<RolloutWait | undefined> {
  const { id, state, step, reason, waits, limit, hasFailed } = rollout;
  if (!isOpen(rollout)) return undefined;
  if (rollout.awaitsRetry) return { for: 'step', message: `${reason} The next round tries it again.` };
  if (state === 'paused') {
    const [failed] = hasFailed ? [] : await store.rollouts.firstWithStatus(id, 'failed', 1);
    const since = failed ? ` ${failed.name} has failed: ${failed.message}` : '';
    return { for: 'resume', message: `${reason}${since} ${waitsForCommand(rollout, 'resume')}` };
  }
  if (waits?.for === 'promotion') {
    const only = isLimited(rollout) ? `It is limited to ${limit?.target}. ` : '';
    return { for: 'promotion', message: only + waitsForCommand(rollout, 'promote') };
  }
  if (waits && reason !== undefined) {
    return {
      for: waits.for,
      message: reason,
      until: waits.until === undefined ? undefined : timestamp(waits.until),
    };
  }
  const until = soakEnd(rollout);
  if (until)
    return { for: 'soak', message: `The hosts of step ${step} are healthy, and it waits for their soak.`, until };
  if (rollout.passed) return { for: 'step', message: 'It is about to take its next step.' };
  const [first, ...others] = await store.rollouts.firstWithStatus(id, 'moving', 2);
  const who = first ? `${first.name}${others.length > 0 ? ' and others' : ''}` : 'its hosts';
  const why = first?.message === undefined ? '' : ` ${others.length > 0 ? `${first.name}: ` : ''}${first.message}`;
  return { for: 'step', message: `Step ${step} waits for ${who} to be healthy.${why}` };
}

/** Nothing judges the hosts of an ended rollout, so one that was moving then isn't said to be moving now. */
function statusIn(rollout: RolloutRecord, status: string): string {
  return status === 'moving' && !isOpen(rollout) ? 'interrupted' : status;
}

function hostOf(rollout: RolloutRecord, { name, step, status, message, changes }: Participant): RolloutHost {
  const canaryFor = changes.filter(({ canary }) => canary).map(({ policy }) => policy);
  return {
    ...{ name, step, message },
    status: statusIn(rollout, status) as RolloutHost['status'],
    canaryFor: canaryFor.length > 0 ? canaryFor : undefined,
  };
}

export async function countHosts(store: RolloutStore, rollout: RolloutRecord): Promise<Record<string, number>> {
  const counts = Object.entries(await store.rollouts.countByStatus(rollout.id));
  return Object.fromEntries(counts.map(([status, count]) => [statusIn(rollout, status), count]));
}

export async function describeRollout(store: RolloutStore, rollout: RolloutRecord): Promise<Rollout> {
  return {
    ...historyEntryOf(rollout),
    ...standingOf(rollout),
    beside: rollout.beside?.kind,
    step: rollout.step,
    soakingUntil: soakEnd(rollout),
    waits: await waitOf(store, rollout),
    limit: rollout.limit?.target,
    hosts: (await store.rollouts.participants(rollout.id)).map((each) => hostOf(rollout, each)),
  };
}

async function summarise(store: RolloutStore, rollout: RolloutRecord): Promise<OpenRollout[]> {
  const { id: own, namespace, revision, state } = historyEntryOf(rollout);
  // Inputs can be open across several applies.
  const id = (rollout.beside?.kind === 'inputs' && (await store.rollouts.latest(namespace))?.id) || own;
  const waits = await waitOf(store, rollout);
  const first = async (status: RolloutHost['status']): Promise<string[]> =>
    (await store.rollouts.firstWithStatus(rollout.id, status, limits.namedRolloutHosts)).map(({ name }) => name);
  if (!waits) return [];
  return [
    {
      ...{ namespace, kind: rollout.beside?.kind ?? 'apply', id, revision, state, step: rollout.step, waits },
      ...standingOf(rollout),
      hosts: await countHosts(store, rollout),
      waiting: await first('waiting'),
      failed: await first('failed'),
    },
  ];
}

async function openIn(store: RolloutStore, scope: Scope): Promise<RolloutRecord[]> {
  const open = await store.rollouts.inState('running', 'paused');
  // Within a namespace, the rollout of a revision comes before what goes on beside it.
  return open
    .filter(({ namespace }) => scope?.includes(namespace) ?? true)
    .sort((a, b) => compareText(a.namespace, b.namespace) || b.id - a.id);
}

export async function listOpenRollouts(store: RolloutStore, scope: Scope): Promise<OpenRollout[]> {
  const listed: OpenRollout[] = [];
  for (const rollout of await openIn(store, scope)) listed.push(...(await summarise(store, rollout)));
  return listed;
}

export async function rolloutsOfHost(store: RolloutStore, host: string, scope: Scope): Promise<HostDetail['rollouts']> {
  const listed: HostDetail['rollouts'] = [];
  for (const rollout of await openIn(store, scope)) {
    const [participant] = await store.rollouts.participantsAmong(rollout.id, [host]);
    if (!participant || (participant.done && participant.status === 'healthy')) continue;
    for (const summary of await summarise(store, rollout))
      listed.push({ ...summary, host: hostOf(rollout, participant) });
  }
  return listed;
}
