// Which policies a revision changes on which hosts. A change is measured twice: against what the host has, which says
// whether it must move, and against the policy's last proven revision, which says whether that needs a canary. The two
// differ on hosts that are late for an earlier revision, or that an unfinished rollout has left ahead of the others.

import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import type { Slot } from '@trueup/language/settle/slots';
import type { Plan } from '@trueup/shared/api/changes';
import { isRemoval } from '@trueup/shared/api/plan-contents';
import { groupBy } from '@trueup/shared/group-by';
import type { Change } from '@trueup/shared/protocol/report';
import { eachFittingBatch } from '../compiler/batches.ts';
import { manifestOf, placementOf } from '../model/host.ts';
import { newParticipant, type Participant, type PolicyChange } from '../model/rollout.ts';
import { CompilePass } from '../reconcile/compile-pass.ts';
import { labelsDigest } from '../rollouts/steps/health.ts';
import { inStepOrder } from '../rollouts/steps/order.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { StoredPlan } from '../store/plans.ts';
import { type ProposalDeps, type ProposedCatalog, proposeFor } from './proposed-catalogs.ts';

/** A policy on a host, with its last proven revision as that renders today. Null: that revision doesn't compile. */
interface Comparison {
  proposed: ProposedCatalog;
  slot: Slot;
  revision: number;
  proven: PolicyIndex | undefined | null;
}

export function provenRevisionOf({ revision, unproven }: Namespace, policy: string): number {
  return unproven?.policies.find(([name]) => name === policy)?.[1] ?? revision;
}

async function compare(deps: ProposalDeps, namespace: Namespace, batch: ProposedCatalog[]): Promise<Comparison[]> {
  const comparisons = batch.flatMap((proposed) => {
    // A host that has lost an unproven policy has no slot for it, and can still prove its removal.
    const lost = (namespace.unproven?.policies ?? [])
      .filter(([policy]) => !proposed.slots.some((slot) => slot.policy === policy))
      .map(([policy]): Slot => ({ namespace: namespace.name, policy, linked: [] }));
    const slots = placementOf(proposed.host, namespace.name) ? [...proposed.slots, ...lost] : proposed.slots;
    return slots.map((slot): Comparison => {
      const revision = provenRevisionOf(namespace, slot.policy);
      return { proposed, slot, revision, proven: slot.current?.revision === revision ? slot.current.index : undefined };
    });
  });
  const pass = await CompilePass.begin(deps);
  const unknown = comparisons.filter(({ revision, proven }) => revision > 0 && !proven);
  for (const [revision, group] of groupBy(unknown, (each) => each.revision)) {
    const jobs = group.map(({ proposed, slot }) => ({ host: proposed.host, only: [slot.policy] }));
    const results = await pass.compile(await pass.revision(namespace.name, revision), jobs);
    for (const [index, each] of group.entries()) {
      const compiled = results[index]?.find(({ policy }) => policy === each.slot.policy);
      if (compiled?.outcome === 'rendered') each.proven = deps.sites.indexOf(compiled.rendered);
      else if (compiled?.outcome === 'error') each.proven = null;
    }
  }
  return comparisons;
}

/** `planned` is what the host said that it would do, if it was asked and answered. */
function changeOf({ proposed, slot, proven }: Comparison, planned: Change[] | undefined): PolicyChange | undefined {
  const { policy, wanted, current, error, obstacle, written } = slot;
  // A policy that doesn't compile changes nothing, so its host can be no canary. It fails in its step, as any other would.
  if (error !== undefined)
    return { policy, kind: 'update', state: 'waiting', idle: true, proven: proven === null || undefined };
  const isProven = written ? proven === null : proven !== null && wanted?.index.digest === proven?.digest;
  const moves = written !== undefined || wanted?.index.digest !== current?.index.digest;
  if ((wanted?.index ?? current?.index ?? proven)?.policy.enforce === false) return undefined;
  // What is proven and blocked needs nothing of this rollout. It joins by itself if it unblocks.
  if (isProven && (!moves || obstacle)) return undefined;
  const kind = wanted || written ? 'update' : 'removal';
  if (obstacle) return { policy, kind, state: 'blocked' };
  // A host that never had the policy says nothing about losing it.
  const before = placementOf(proposed.host, slot.namespace)?.previous?.revisions;
  if (!moves && kind === 'removal' && !before?.some(([name]) => name === policy)) return undefined;
  if (!moves) return proven === null ? undefined : { policy, kind, state: 'waiting', installed: true };
  const idle = planned?.every((change) => change.policy !== policy) || undefined;
  return { policy, kind, state: 'waiting', idle, proven: isProven || undefined };
}

/** With no policy changing, a new manifest can still let a host do a removal that a blocked policy had put off. */
function cleanupsOf({ host, manifest }: ProposedCatalog, namespace: string, planned: Change[] = []): PolicyChange[] {
  if (manifest?.digest === manifestOf(host, namespace)) return [];
  const policies = new Set(planned.filter(isRemoval).map(({ policy }) => policy));
  return [...policies].map((policy) => ({ policy, kind: 'cleanup', state: 'waiting' }));
}

/** The hosts on which the revision can change or break something, in the order of their steps. */
export async function affectedHosts(
  deps: ProposalDeps,
  {
    revision,
    plan,
    limit,
    converging,
  }: Pick<StoredPlan, 'revision' | 'limit' | 'converging'> & { plan: Pick<Plan, 'hosts'> },
): Promise<Participant[]> {
  const namespace = await deps.store.namespaces.get(revision.namespace);
  const answers = new Map(plan.hosts.map(({ name, changes }) => [name, changes]));
  const inLimit = new Set(limit);
  // A host with nothing to do may only be yet to lose what the revision brings back, as in the middle of a rollback.
  const unreliable = new Set(converging);
  const affected: Participant[] = [];
  let allAreAhead = true;
  await eachFittingBatch(await deps.store.hosts.namesConcerning(namespace.name), async (names) => {
    const batch = await proposeFor(deps, { revision, withhold: false }, names);
    const byHost = groupBy(await compare(deps, namespace, batch), ({ proposed }) => proposed);
    for (const proposed of batch) {
      const { host, slots } = proposed;
      const planned = answers.get(host.name);
      const reliable = unreliable.has(host.name) ? undefined : planned;
      const changes = byHost.get(proposed)?.flatMap((each) => changeOf(each, reliable) ?? []) ?? [];
      if (changes.every(({ state }) => state === 'blocked'))
        changes.push(...cleanupsOf(proposed, namespace.name, planned));
      if (changes.length === 0) continue;
      const stuck = slots.find(({ policy }) =>
        changes.some((each) => each.policy === policy && each.state === 'blocked'),
      );
      const isAtRevision = (placementOf(host, namespace.name)?.target ?? namespace.revision) === namespace.revision;
      affected.push({
        ...newParticipant(host.name, 0, changes),
        message: stuck && `${stuck.policy} is blocked. ${stuck.obstacle?.reason}`,
        labels: labelsDigest(host),
        inLimit: inLimit.has(host.name) || undefined,
        leftOver: !isAtRevision || changes.some(({ installed }) => installed) || undefined,
      });
      allAreAhead &&= host.ahead?.resync === false;
    }
  });
  // After lost history no host could be a canary, so the newest site could never be applied before the resync.
  // An apply with a limit is a trial, and has to wait for its hosts.
  return allAreAhead && !limit ? [] : inStepOrder(affected, revision.summary);
}
