import { limits } from '@trueup/shared/limits';
import { digestsOf } from '../catalogs/issue.ts';
import type { Host, Placement } from '../model/host.ts';
import type { Goal, RolloutRecord } from '../model/rollout.ts';
import { isTask } from '../model/run.ts';
import { secretKey } from '../store/claims.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Revision, Snapshot } from '../store/revisions.ts';
import type { Sweep } from './sweep.ts';

export interface HostNeeds {
  /** As NAMESPACE/NUMBER. */
  revisions: Set<string>;
  /** By digest. */
  policies: Set<string>;
}

/** A blocked or failing policy stays at an earlier revision, and a rollback returns to what was assigned before. */
function revisionsAssigned({ target, assignments, previous }: Placement): number[] {
  const before = previous ? [previous.target, ...previous.revisions.map(([, revision]) => revision)] : [];
  return [target, ...assignments.map(({ revision }) => revision), ...before];
}

/** What each host is assigned, what it last reported on, and what an open run has for it. */
export async function readHostNeeds(sweep: Sweep): Promise<HostNeeds> {
  const needs: HostNeeds = { revisions: new Set(), policies: new Set() };
  const read = (last?: Host) => sweep.store.hosts.list({ after: last?.name }, limits.hostsPerBatch);
  for await (const hosts of sweep.pages(read)) {
    for (const { desired, report } of hosts) {
      for (const digest of digestsOf(desired)) needs.policies.add(digest);
      for (const { digest } of report?.policies ?? []) needs.policies.add(digest);
      for (const placement of desired.placements) {
        for (const revision of revisionsAssigned(placement)) needs.revisions.add(`${placement.namespace}/${revision}`);
      }
    }
  }
  for (const { id, namespace, work } of await sweep.store.runs.open()) {
    if (!isTask(work)) continue;
    needs.revisions.add(`${namespace}/${work.revision}`);
    for (const { digest } of await sweep.store.runs.inPhases(id, ['draining', 'offered', 'handed']))
      if (digest) needs.policies.add(digest);
  }
  return needs;
}

function revisionsIn({ revision, targets, unproven }: Goal): number[] {
  return [revision, ...[...targets, ...(unproven?.policies ?? [])].map(([, number]) => number)];
}

/** The revisions that the namespace is at, and those that an entry of its history went to or came from. */
export async function readHistoryNeeds(
  sweep: Sweep,
  { name, revision, unproven, staging }: Namespace,
): Promise<Set<number>> {
  const { namespaces, rollouts } = sweep.store;
  const needs = new Set(revisionsIn({ revision, targets: await namespaces.targets(name), unproven }));
  if (staging) needs.add(staging.settings);
  for await (const entries of sweep.pages<RolloutRecord>((last) => rollouts.list(name, 20, last?.id))) {
    for (const { revision: to, before } of entries) {
      for (const number of [to, ...revisionsIn(before)]) needs.add(number);
    }
  }
  return needs;
}

/** The files, by digest, and the secret versions of every plan and revision. A plan becomes a revision, so it goes first. */
export async function readSiteNeeds(sweep: Sweep): Promise<Set<string>> {
  const { plannedRevisions, revisions } = sweep.store.retention;
  const needs = new Set<string>();
  const add = ({ namespace, files, secrets }: Snapshot): void => {
    for (const { digest } of files) needs.add(digest);
    for (const [name, version] of Object.entries(secrets)) needs.add(secretKey(namespace, name, version));
  };
  for await (const plans of sweep.pages<{ id: string; revision: Revision }>(plannedRevisions)) {
    for (const { revision } of plans) add(revision);
  }
  for await (const page of sweep.pages(revisions)) page.forEach(add);
  return needs;
}
