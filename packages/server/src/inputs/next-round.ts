import { isOpen, isPending, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { policiesBehind, type Staging } from '../model/staging.ts';
import { announce, endChange } from '../rollouts/record-change.ts';
import { Proofs } from '../rollouts/steps/proof.ts';
import { type Findings, lookAtReaders } from './findings.ts';
import { giveInputs } from './inputs-course.ts';
import { editViews, type InputsDeps, type InputsTx, newRecord, roundSettings, type Standing } from './standing.ts';

/**
 * The round's policies that are proven, or that every reader has taken. A proof at another revision (`idle`) is enough
 * here: batches may have followed it, and their hosts must not go back to the old inputs.
 */
function finishedIn(round: RolloutRecord | undefined, participants: Participant[]): Set<string> {
  if (!round?.settings) return new Set();
  const proofs = new Proofs(participants, round.settings, round.proven);
  const policies = new Set(participants.flatMap(({ changes }) => changes.map(({ policy }) => policy)));
  for (const { changes } of participants) {
    for (const change of changes)
      if (isPending(change) && !proofs.isProven({ ...change, idle: true })) policies.delete(change.policy);
  }
  return policies;
}

/** A round that still waits for a canary goes on with the new findings. Any other ends, and a new one may begin. */
async function recordRound(
  tx: InputsTx,
  standing: Standing,
  finished: Set<string>,
  found: Findings,
): Promise<RolloutRecord | undefined> {
  const { namespace, round } = standing;
  const { participants, again } = found;
  const awaited = new Set(standing.participants.flatMap(({ changes }) => changes.map(({ policy }) => policy)));
  const goesOn = participants.some(({ changes }) =>
    changes.some(({ policy }) => awaited.has(policy) && !finished.has(policy)),
  );
  if (round && !goesOn) {
    if (isOpen(round)) await endChange(tx, round, 'completed');
    if (finished.size > 0)
      announce(
        tx,
        round,
        'rollout.completed',
        `A change of inputs is rolled out to ${[...finished].sort().join(', ')}.`,
      );
  }
  if (participants.length === 0) return undefined;

  const { latest, settings: revision } = namespace.staging;
  const { rollout } = (await tx.revisions.get(namespace.name, revision)).summary;
  const next: RolloutRecord =
    round && goesOn
      ? { ...round, state: 'running', endedAt: undefined, proven: undefined }
      : { ...(await newRecord(tx, namespace)), settings: roundSettings(rollout) };
  // The driver has to look at the new readers before anyone may take the round for one that only waits.
  Object.assign(next, { waits: undefined, reason: undefined });
  if (latest !== undefined) await tx.rollouts.remove(latest);
  if (again.length > 0) Object.assign(next, { round: (next.round ?? 0) + 1, passed: false, stepStartedAt: tx.now });
  for (const each of again)
    Object.assign(each, { round: next.round, status: 'moving', message: undefined, done: undefined });
  await tx.rollouts.save(next);
  await tx.rollouts.saveParticipants(next.id, participants);
  await giveInputs(tx, next, again);
  return next;
}

export async function startNextRound(deps: InputsDeps, standing: Standing): Promise<void> {
  const finished = finishedIn(standing.round, standing.participants);
  const found = await lookAtReaders(deps, standing, finished);
  const unproven = new Set(found.participants.flatMap(({ changes }) => changes.map(({ policy }) => policy)));

  await editViews(deps, standing, async (tx, views) => {
    const { staging } = views;
    const wasBehind = policiesBehind(staging).length > 0;
    for (const policy of finished) await views.prove(policy);
    for (const failure of found.retried) await views.retry(failure);
    for (const policy of policiesBehind(staging)) if (!unproven.has(policy)) await views.prove(policy);
    await views.advance(found.changes, [...unproven]);
    await views.releaseMended(found.mended);
    // More than a body can depend on inputs, such as whether a `requires` is met.
    if (wasBehind || found.changes.length + found.retried.length > 0)
      await tx.dirty.markReadersIn(standing.namespace.name);

    const round = await recordRound(tx, standing, finished, found);
    const retried = [
      ...found.retried.map(({ policy }) => policy),
      ...(staging.retried ?? []).filter((each) => !finished.has(each)),
    ].filter((policy) => unproven.has(policy));
    Object.assign(staging, {
      ...{ seen: found.ticket, isStale: undefined, round: round?.id, latest: round?.id ?? staging.latest },
      retried: [...new Set(retried)],
      readied: retried.length > 0 ? staging.readied : undefined,
      moves: round && found.again.length === 0 ? (round.round ?? 0) : undefined,
    } satisfies Partial<Staging>);
  });
}
