import type { Applied, ApplyOptions } from '@trueup/shared/api/changes';
import { objectionTo } from '@trueup/shared/api/plan-contents';
import { describeTaskChanges } from '@trueup/shared/api/task-wording';
import { TrueupError } from '@trueup/shared/errors';
import { Refusal, type Requester } from '../common/refusal.ts';
import type { Participant } from '../model/rollout.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import type { OpenRecord } from '../rollouts/course.ts';
import {
  announce,
  beginChange,
  type ChangeRepositories,
  endChange,
  moveAll,
  namespaceTag,
  refuseDuringRollout,
  saveGeneration,
} from '../rollouts/record-change.ts';
import { completeRevision } from '../rollouts/revision-course.ts';
import { Proofs } from '../rollouts/steps/proof.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { StoredPlan } from '../store/plans.ts';
import type { StoreOf, Tx } from '../store/store.ts';
import { affectedHosts, provenRevisionOf } from './affected-hosts.ts';
import { settingsOf } from './limit.ts';
import type { ProposalDeps } from './proposed-catalogs.ts';

export type ApplyDeps = ProposalDeps & CatchUpDeps & { store: StoreOf<ChangeRepositories | 'plans' | 'revisions'> };

/** Notes the policies that these hosts have to prove, and returns them. The caller stores the namespace. */
export function markUnproven(namespace: Namespace, participants: Participant[]): string[] {
  const changes = participants.flatMap((each) => each.changes);
  const toProve = [
    ...new Set(changes.flatMap(({ policy, kind, proven }) => (proven || kind === 'cleanup' ? [] : policy))),
  ];
  // Hosts that stay at the completed revision still go by what was unproven there.
  const policies = new Map(namespace.unproven?.policies);
  for (const policy of toProve) policies.set(policy, provenRevisionOf(namespace, policy));
  namespace.unproven = { ...namespace.unproven, policies: [...policies] };
  return toProve;
}

async function startRollout(
  tx: Tx<ChangeRepositories>,
  namespace: Namespace,
  rollout: OpenRecord,
  participants: Participant[],
  limit: string[] = [],
): Promise<void> {
  rollout.toProve = markUnproven(namespace, participants);
  await saveGeneration(tx, namespace);
  await tx.rollouts.save(rollout);
  await tx.rollouts.saveParticipants(rollout.id, participants);

  // These need no step, since nothing that is enforced can change on them now. They may have a policy with `enforce: false`
  // to try, or a blocked one, which the reconciler defers for a step once it unblocks.
  const canGo = ({ changes }: Participant): boolean => changes.some(({ state }) => state === 'waiting');
  const taking = new Set(participants.filter(canGo).map(({ name }) => name));
  const enrolled = await tx.hosts.heads(limit.filter((name) => !taking.has(name)));
  const unaffected = [...enrolled.keys()];
  await tx.namespaces.setTargets(
    namespace.name,
    unaffected.map((name) => [name, rollout.revision]),
  );
  await tx.dirty.mark(unaffected);

  if (rollout.limit || taking.size > 0) return;
  await completeRevision({ tx, rollout, participants, proofs: new Proofs(participants, rollout.settings) });
}

export async function applyPlan(
  deps: ApplyDeps,
  stored: StoredPlan,
  options: ApplyOptions,
  request: Requester,
): Promise<Applied> {
  const { plan, revision } = stored;
  const objection = objectionTo(plan, options);
  if (objection !== undefined) throw new Refusal('gate-refused', `${objection} Nothing was changed.`, { plan });
  const settings = settingsOf(revision, plan.limit);
  // The fleet may have moved since the plan.
  const affected = settings && !plan.unchanged ? await affectedHosts(deps, stored) : [];

  const id = await deps.store.write(async (tx) => {
    const namespace = await tx.namespaces.get(revision.namespace);
    request.precondition?.(namespaceTag(namespace));
    const replaced = await refuseDuringRollout(tx, namespace.name, { hasLimit: plan.limit !== undefined });
    if (namespace.generation !== stored.generation) {
      throw new TrueupError('plan-outdated', 'The namespace has moved since this plan was made. Plan again.');
    }
    if (plan.unchanged) return undefined;
    await tx.plans.require(plan.id);

    const { number } = revision;
    await tx.revisions.add(revision);
    namespace.lastRevision = number;
    const { author } = request;
    const message = options.message ?? '';
    if (replaced) await endChange(tx, replaced, 'aborted', `Replaced by revision ${number}.`);
    const rollout = await beginChange(tx, namespace, {
      kind: 'apply',
      revision: number,
      author,
      message,
      plan: plan.id,
      settings,
      limit: plan.limit === undefined ? undefined : { target: plan.limit },
    });
    // A rollback then undoes all the tries, and not only the last.
    if (replaced) rollout.before = replaced.before;
    const applied = `${author} applied revision ${number}${message ? `: ${message}` : '.'}`;
    announce(
      tx,
      rollout,
      'revision.applied',
      rollout.tasks ? `${applied} (${describeTaskChanges(rollout.tasks)})` : applied,
    );
    if (settings && (affected.length > 0 || rollout.limit)) {
      await startRollout(tx, namespace, { ...rollout, settings }, affected, stored.limit);
    } else {
      await moveAll(tx, namespace, { revision: number, targets: [] });
      await endChange(tx, rollout, 'completed');
    }
    return rollout.id;
  });
  await caughtUp(deps);
  return { revision: revision.number, unchanged: plan.unchanged, rollout: id, plan };
}
