import { chosen, type Slot } from '@trueup/language/settle/slots';
import { limits } from '@trueup/shared/limits';
import { isEditKey, keyInPolicy } from '@trueup/shared/protocol/keys';
import { eachFittingBatch } from '../compiler/batches.ts';
import { placementOf } from '../model/host.ts';
import { isPending, newParticipant, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { policiesTaken } from '../model/staging.ts';
import { CompilePass } from '../reconcile/compile-pass.ts';
import type { Reads } from '../store/store.ts';
import { type Blame, describeCauses, findBlame } from './blame.ts';
import { editViews, type InputsDeps, type InputsTx, newRecord, type Standing } from './standing.ts';
import { slotsUnder } from './survey.ts';
import type { StagingNamespace } from './view-edit.ts';

const keysIn = (slot: Slot | undefined): Set<string> => new Set(slot && chosen(slot)?.index.declarations.keys());

/** For each host that took one of these policies, the resources that only the unproven inputs brought. */
async function findUndoing(
  deps: InputsDeps,
  pass: CompilePass,
  { namespace, participants }: Standing,
  policies: string[],
): Promise<Map<string, string[]>> {
  const undoing = new Map<string, string[]>();
  const stepped = participants.filter((each) => policiesTaken(each).some((policy) => policies.includes(policy)));
  await eachFittingBatch(stepped, async (some) => {
    const hosts = [...(await deps.store.hosts.byName(some.map(({ name }) => name))).values()];
    const good = await slotsUnder(pass, namespace.name, { tries: (policy) => !policies.includes(policy) }, hosts);
    const bad = await slotsUnder(pass, namespace.name, { tries: () => true }, hosts);
    for (const participant of some) {
      const { name } = participant;
      const keys = policiesTaken(participant).flatMap((policy) => {
        const staying = keysIn(good.get(name)?.get(policy));
        const brought = [...keysIn(bad.get(name)?.get(policy))].filter((key) => !staying.has(key));
        return brought.map((key) => (isEditKey(key) ? keyInPolicy(key, policy) : key));
      });
      undoing.set(name, keys.slice(0, limits.manifestReverts));
    }
  });
  return undoing;
}

/** An ended round says `was`, since it is still shown when the change has been mended or let through. */
function reasonFor(round: RolloutRecord, { policy, failed, causes }: Blame, verb: 'is' | 'was'): string {
  const [first] = failed;
  const others = failed.length > 1 ? ` (and ${failed.length - 1} more)` : '';
  const what = first ? `${first.name} failed${others}: ${first.message}` : round.reason;
  return `A change of inputs ${verb} kept back from ${policy}.${describeCauses(causes)} ${what}`;
}

async function recordFailure(
  tx: InputsTx,
  namespace: StagingNamespace,
  round: RolloutRecord,
  blame: Blame,
): Promise<number> {
  const { policy, failed, causes } = blame;
  const reason = reasonFor(round, blame, 'is');
  const { step, startedAt } = round;
  const record = { ...(await newRecord(tx, namespace)), step, startedAt, reason };
  await tx.rollouts.save({ ...record, state: 'paused', hasFailed: true, stepStartedAt: tx.now });
  await tx.rollouts.saveParticipants(
    record.id,
    failed.map((each) => ({ ...each, changes: each.changes.filter((change) => change.policy === policy) })),
  );
  if (failed.length > 0) {
    const named = causes
      .slice(0, limits.namedCauses)
      .map((each) => ({ ...each, paths: each.paths.slice(0, limits.namedCauses) }));
    const data = { rollout: namespace.lastChange, revision: record.revision, step, policy, causes: named };
    tx.events.push({ type: 'rollout.failed', namespace: namespace.name, message: reason, data });
  }
  return record.id;
}

/** False if the round has no other policies. A host that failed is judged anew on what it keeps of the round. */
async function goOnWithout(
  tx: InputsTx,
  round: RolloutRecord,
  participants: Participant[],
  policies: string[],
): Promise<boolean> {
  const left = participants.flatMap((participant): Participant | [] => {
    const changes = participant.changes.filter(({ policy }) => !policies.includes(policy));
    if (changes.length === 0) return [];
    if (changes.every(isPending)) return newParticipant(participant.name, participant.rank, changes);
    if (participant.status !== 'failed') return { ...participant, changes };
    return { ...participant, changes, round: round.round, status: 'moving', message: undefined };
  });
  if (left.length === 0) return false;
  const passed = round.passed && !left.some(({ status }) => status === 'moving');
  await tx.rollouts.remove(round.id);
  await tx.rollouts.save({
    ...round,
    state: 'running',
    reason: undefined,
    endedAt: undefined,
    passed,
    stepStartedAt: tx.now,
  });
  await tx.rollouts.saveParticipants(round.id, left);
  return true;
}

export const converging = ({ hosts }: Reads<'hosts'>, names: string[]): Promise<string[]> =>
  hosts.names({ names, states: ['converging'] });

export async function keepBack(deps: InputsDeps, standing: Standing, round: RolloutRecord): Promise<void> {
  const { namespace, participants } = standing;
  const pass = await CompilePass.begin(deps);
  const blames = await findBlame(deps, pass, standing);
  const policies = blames.map(({ policy }) => policy);
  const undoing = await findUndoing(deps, pass, standing, policies);
  const readied = new Set(namespace.staging.readied);

  await editViews(deps, standing, async (tx, views) => {
    for (const blame of blames) {
      const { policy, reader, failed, causes } = blame;
      const id = await recordFailure(tx, namespace, round, blame);
      const hosts = causes.map(({ host }) => host);
      const isNew = failed.length > 0 && !namespace.staging.retried?.includes(policy);
      const untried = failed.length > 0 ? hosts.filter((host) => !readied.has(host)) : [];
      const unready = await converging(tx, untried.slice(0, limits.hostsPerBatch));
      const failure = { id, policy, reader, after: isNew ? namespace.lastChange : undefined };
      await views.keepBack(
        unready.length > 0 ? { ...failure, unready } : failure,
        hosts.length > 0 ? hosts : undefined,
      );
    }
    await tx.hosts.editEach([...undoing.keys()], (host, hosts) => {
      const placement = placementOf(host, namespace.name);
      if (placement) {
        placement.undo = [...(placement.undo ?? []), ...(undoing.get(host.name) ?? [])];
        placement.undoesInputs = [...new Set([...(placement.undoesInputs ?? []), ...policies])];
      }
      hosts.markDirty(host);
    });
    views.staging.isStale = true;
    if (await goOnWithout(tx, round, participants, policies)) return;
    const [first] = blames;
    await tx.rollouts.save({ ...round, reason: first ? reasonFor(round, first, 'was') : round.reason });
    views.staging.round = undefined;
  });
}
