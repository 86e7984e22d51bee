import { chosen } from '@trueup/language/settle/slots';
import type { Applied, ApplyOptions } from '@trueup/shared/api/changes';
import { objectionTo } from '@trueup/shared/api/plan-contents';
import { TrueupError } from '@trueup/shared/errors';
import { Refusal, type Requester } from '../common/refusal.ts';
import { type CatchUpDeps, caughtUp } from '../reconcile/reconcile.ts';
import { type Affected, stepOrder } from '../rollouts/order.ts';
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
import type { StoredPlan } from '../store/plans.ts';
import type { Revision } from '../store/revisions.ts';
import type { StoreOf } from '../store/store.ts';
import { type ProposalDeps, proposedCatalogs } from './proposed-catalogs.ts';

export type ApplyDeps = ProposalDeps & CatchUpDeps & { store: StoreOf<ChangeRepositories | 'plans' | 'revisions'> };

/** The hosts on which the revision can change or break something. The fleet may have moved since the plan. */
async function affectedHosts(deps: ProposalDeps, revision: Revision): Promise<Affected[]> {
  const affected: Affected[] = [];
  let allAreAhead = true;
  for await (const { host, slots } of proposedCatalogs(
    deps,
    { revision, withhold: false },
    await deps.store.hosts.namesConcerning(revision.namespace),
  )) {
    const changing = slots.filter((slot) => {
      const next = chosen(slot)?.index;
      if (slot.error !== undefined) return true;
      return next?.digest !== slot.current?.index.digest && (next ?? slot.current?.index)?.policy.enforce;
    });
    if (changing.length === 0) continue;
    affected.push({ name: host.name, policies: changing.map(({ policy }) => policy) });
    allAreAhead &&= host.ahead?.resync === false;
  }
  // After lost history no host could be a canary, so the newest site could never be applied before the resync.
  return allAreAhead ? [] : affected;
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
  const settings = revision.summary.rollout;
  const changing = new Set(plan.hosts.filter(({ changes }) => changes.length > 0).map(({ name }) => name));
  const order =
    settings && !plan.unchanged ? stepOrder(await affectedHosts(deps, revision), revision.summary, changing) : [];

  const id = await deps.store.write(async (tx) => {
    const namespace = await tx.namespaces.get(revision.namespace);
    request.precondition?.(namespaceTag(namespace));
    await refuseDuringRollout(tx, namespace.name);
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
    const rollout = await beginChange(tx, namespace, {
      kind: 'apply',
      revision: number,
      author,
      message,
      plan: plan.id,
      settings,
    });
    announce(tx, rollout, 'revision.applied', `${author} applied revision ${number}${message ? `: ${message}` : '.'}`);
    if (order.length === 0) {
      await moveAll(tx, namespace, { revision: number, targets: [] });
      await endChange(tx, rollout, 'completed');
    } else {
      await saveGeneration(tx, namespace);
      await tx.rollouts.save(rollout);
      await tx.rollouts.saveParticipants(
        rollout.id,
        order.map((host, rank) => ({ ...host, rank, step: 0, status: 'waiting', priorFailures: [] })),
      );
    }
    return rollout.id;
  });
  await caughtUp(deps);
  return { revision: revision.number, unchanged: plan.unchanged, rollout: id, plan };
}
