// Invariant 6, for the rollout of a revision and for its catch-up alike.
import type { RolloutRecord } from '@trueup/server/model/rollout';
import type { RolloutWish } from '../rollout-wish.ts';
import { policyNames } from '../sites.ts';
import type { Move } from './moves.ts';
import type { Oracle } from './oracle.ts';
import { hostsIn, type Stored, type StoredParticipant } from './stored.ts';

const namesOf = (participants: StoredParticipant[]) => participants.map(({ host }) => host).join(' and ');
const isCanary = ({ changes }: StoredParticipant) => changes.some(({ canary }) => canary);

/** A host that is ahead gets the revision by its resync. */
export function movedBeforeItsStep(
  oracle: Oracle,
  { host, policy, revision, cause, isAhead }: Move,
): string | undefined {
  const wish = oracle.stored.wishes.get(revision);
  if (!wish || cause !== 'revision' || isAhead) return undefined;
  const given = `${host} is given the change to ${policy} of revision ${revision}`;
  if (wish.limit?.includes(host) === false && !oracle.mayBePromoted(wish)) return `${given}, outside its limit.`;
  return wish.rollout && !oracle.stepped.has(`${host} ${wish.serial}`) ? `${given} before its step.` : undefined;
}

function wrongStep(oracle: Oracle, record: RolloutRecord, rollout: RolloutWish): string | undefined {
  const { stored, relabelled } = oracle;
  const all = hostsIn(stored, record);
  const moving = all.filter(({ round }) => round === record.round);
  const step = `Step ${record.step} of revision ${record.revision} takes ${namesOf(moving)}`;
  const isBatch = !moving.every(isCanary);
  if (isBatch && moving.length > rollout.batch) return `${step}, with "batch: ${rollout.batch}".`;
  const wish = stored.wishes.get(record.revision);
  if (isBatch && rollout.promotesByHand && all.some(isCanary) && !oracle.mayBePromoted(wish))
    return `${step} unpromoted.`;

  // A label may change between the choice of a step and its start.
  const steady = (participants: StoredParticipant[]) =>
    participants.flatMap(({ host }) => (relabelled.has(host) ? [] : (stored.hosts.get(host) ?? [])));
  if (rollout.spreadsByRole && new Set(steady(moving).map(({ labels }) => labels.role)).size > 1)
    return `${step}, of two roles.`;
  return undefined;
}

/** A host that was passed as healthy must really have worked with each change that it got, unless a hold kept that out. */
function passedUnhealthy(
  oracle: Oracle,
  was: RolloutRecord,
  record: RolloutRecord,
  rollout: RolloutWish,
): string | undefined {
  const { stored, moves, evidence } = oracle;
  const wasHealthy = (name: string) =>
    policyNames.every((policy) => {
      const given = stored.hosts.has(name) ? moves.givenTo(stored.hosts.get(name), policy) : undefined;
      if (!given?.byStep || !given.version || given.revision !== record.revision || given.mayBeHeldOut) return true;
      return evidence.workedFor(name, given.version) >= 0;
    });
  const isNew = ({ round }: StoredParticipant) => round === record.round && record.round !== was.round;
  const behind = hostsIn(stored, record).filter((each) => each.step > 0 && !isNew(each));
  const unhealthy = behind.filter(({ host, status }) => status === 'failed' || !wasHealthy(host));
  if (unhealthy.every(({ status }) => status === 'failed') && unhealthy.length <= rollout.maxFailed) return undefined;
  return `The rollout of revision ${record.revision} passed step ${was.step}, though ${namesOf(unhealthy)} was not healthy at it.`;
}

export function wentOnWrongly(before: Stored, oracle: Oracle): string | undefined {
  const { stored } = oracle;
  const [was, record] = [before.open, [stored.rollout, stored.catchUp].find((each) => each?.id === before.open?.id)];
  const wish = record && stored.wishes.get(record.revision);
  if (!was || !wish?.rollout || record === was) return undefined;
  const steps = record.round !== was.round;
  if (steps)
    for (const { host, round } of hostsIn(stored, record))
      if (round === record.round) oracle.stepped.add(`${host} ${wish.serial}`);
  if (!steps && record.state !== 'completed' && !(record.passed && !was.passed)) return undefined;
  return (
    passedUnhealthy(oracle, was, record, wish.rollout) ?? (steps ? wrongStep(oracle, record, wish.rollout) : undefined)
  );
}
