// When a round fails or is aborted, the policies to blame go back to their proven views, and the hosts whose changes were
// the cause are kept out of those views from then on. The round goes on with its other policies.
import type { Cause } from '@trueup/language/compile/compiler';
import { chosen, type Slot } from '@trueup/language/settle/slots';
import { printable } from '@trueup/language/site/wording';
import { codeOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isEditKey, keyInPolicy } from '@trueup/shared/protocol/keys';
import { type Host, placementOf } from '../model/host.ts';
import { isPending, newParticipant, type Participant, type RolloutRecord } from '../model/rollout.ts';
import { policiesTaken, viewOf } from '../model/staging.ts';
import { CompilePass } from '../reconcile/compile-pass.ts';
import { chunks } from '../store/chunks.ts';
import type { Reads } from '../store/store.ts';
import { failingAmong } from './inputs-course.ts';
import { editViews, type InputsDeps, type InputsTx, newRecord, type Standing } from './standing.ts';
import { slotsUnder } from './survey.ts';
import type { StagingNamespace } from './view-edit.ts';

interface Blame {
  policy: string;
  reader: string;
  /** The hosts on which it failed. */
  failed: Participant[];
  causes: Cause[];
}

async function causesOn(
  pass: CompilePass,
  { name, staging }: StagingNamespace,
  host: Host,
  policy: string,
): Promise<Cause[]> {
  const { sites } = pass.deps;
  const placement = placementOf(host, name);
  const number = placement?.assignments.find((each) => each.policy === policy)?.revision ?? placement?.target;
  if (!number) return [];
  const revision = await pass.revision(name, number);
  const [good, bad] = [
    viewOf(name, staging, policy, { tries: () => false }),
    viewOf(name, staging, policy, { tries: () => true }),
  ];
  try {
    return await sites.with(revision, async (site) => {
      const [request] = await pass.requests(revision, site, [{ host }]);
      return request ? sites.compiler.causes({ ...request, policy, good, bad }) : [];
    });
  } catch (error) {
    if (codeOf(error) === 'unreadable-revision') return [];
    throw error;
  }
}

/** A failure is that of the changed policies that fail. If none does, as when the host went silent, it is that of all. */
async function findBlame(
  deps: InputsDeps,
  pass: CompilePass,
  { namespace, round, participants }: Standing,
): Promise<Blame[]> {
  const blames = new Map<string, Blame>();
  const failed = round?.state === 'failed' ? participants.filter(({ status }) => status === 'failed') : [];
  const hosts = await deps.store.hosts.byName(failed.map(({ name }) => name));
  for (const participant of failed) {
    const host = hosts.get(participant.name);
    if (!host) continue;
    const taken = policiesTaken(participant);
    const failing = failingAmong(host, namespace.name, taken);
    for (const policy of failing.length > 0 ? failing : taken) {
      const blame = blames.get(policy) ?? {
        policy,
        reader: host.name,
        failed: [],
        causes: await causesOn(pass, namespace, host, policy),
      };
      blames.set(policy, blame);
      blame.failed.push(participant);
    }
  }
  if (round?.state === 'failed') return [...blames.values()];
  for (const { name, changes } of participants) {
    for (const { policy } of changes)
      if (!blames.has(policy)) blames.set(policy, { policy, reader: name, failed: [], causes: [] });
  }
  return [...blames.values()];
}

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
  for (const some of chunks(stepped)) {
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
  }
  return undoing;
}

function firstOf(items: string[], what: string): string[] {
  const more = items.length - limits.namedCauses;
  return more > 0 ? [...items.slice(0, limits.namedCauses), `and ${more} more${what}`] : items;
}

/** It names labels and facts, and never their values. */
function describeCauses(causes: Cause[]): string {
  const told = causes.map(({ host, change, paths }) => {
    const where = paths.length > 0 ? ` (${firstOf(paths.map(printable), '').join(', ')})` : '';
    return `${host} ${change}${where}`;
  });
  if (told.length === 0) return '';
  return ` ${told.length === 1 ? 'The cause' : 'The cause is among these'}: ${firstOf(told, ' hosts').join(', ')}.`;
}

async function recordFailure(
  tx: InputsTx,
  namespace: StagingNamespace,
  round: RolloutRecord,
  { policy, failed, causes }: Blame,
): Promise<{ id: number; reason: string }> {
  const [first] = failed;
  const others = failed.length > 1 ? ` (and ${failed.length - 1} more)` : '';
  const what = first ? `${first.name} failed${others}: ${first.message}` : round.reason;
  const reason = `A change of inputs is kept back from ${policy}.${describeCauses(causes)} ${what}`;
  const { step, startedAt } = round;
  const record = { ...(await newRecord(tx, namespace)), step, startedAt, reason };
  await tx.rollouts.save({ ...record, state: 'paused', hasFailed: true, stepStartedAt: tx.now });
  await tx.rollouts.saveParticipants(
    record.id,
    failed.map((each) => ({ ...each, changes: each.changes.filter((change) => change.policy === policy) })),
  );
  if (first) {
    const named = causes
      .slice(0, limits.namedCauses)
      .map((each) => ({ ...each, paths: each.paths.slice(0, limits.namedCauses) }));
    const data = { rollout: namespace.lastChange, revision: record.revision, step, policy, causes: named };
    tx.events.push({ type: 'rollout.failed', namespace: namespace.name, message: reason, data });
  }
  return { id: record.id, reason };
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

  await editViews(deps, standing, async (tx, views) => {
    const reasons: string[] = [];
    for (const blame of blames) {
      const { policy, reader, failed, causes } = blame;
      const { id, reason } = await recordFailure(tx, namespace, round, blame);
      const hosts = causes.map(({ host }) => host);
      const isNew = failed.length > 0 && !namespace.staging.retried?.includes(policy);
      const unready = isNew ? await converging(tx, hosts.slice(0, limits.hostsPerBatch)) : [];
      const failure = { id, policy, reader, after: isNew ? namespace.lastChange : undefined };
      await views.keepBack(
        unready.length > 0 ? { ...failure, unready } : failure,
        hosts.length > 0 ? hosts : undefined,
      );
      reasons.push(reason);
    }
    await tx.hosts.editEach([...undoing.keys()], (host, hosts) => {
      const placement = placementOf(host, namespace.name);
      if (placement) placement.undo = [...(placement.undo ?? []), ...(undoing.get(host.name) ?? [])];
      hosts.markDirty(host);
    });
    views.staging.isStale = true;
    if (await goOnWithout(tx, round, participants, policies)) return;
    await tx.rollouts.save({ ...round, reason: reasons[0] ?? round.reason });
    views.staging.round = undefined;
  });
}
