// Whether a host has converged on a policy that reads `draining`, and if not, why. Its catalog must be up to date.
import type { AwaitedReader } from '@trueup/shared/api/drains';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { DrainRead } from '../model/drain.ts';
import { allHolds, type Host, placementOf, reportOn } from '../model/host.ts';
import { troubleIn } from '../model/host-state.ts';

export type Lag = Pick<AwaitedReader, 'reason' | 'message'>;

/** The resources of a policy's body, by its digest. */
export type ResourcesOf = (digest: string) => Resource[];

function whyStuck(host: Host, { namespace, policy }: DrainRead): Lag {
  const placement = placementOf(host, namespace);
  const error = placement?.errors.find((each) => each.policy === policy);
  if (error) return { reason: 'failed', message: `${policy} does not compile: ${error.message}` };
  const message = placement?.blocked.find((each) => each.policy === policy)?.reason;
  return { reason: 'blocked', message: message ?? `A resource of ${policy} waits for a store key.` };
}

/** A held service is not reloaded, though the file that notifies it has converged. */
function heldNotification(host: Host, resources: Resource[]): Lag | undefined {
  const notified = new Set(resources.flatMap(({ notify = [] }) => notify));
  const targets = resources.filter(({ id, tags = [] }) => [id, ...tags].some((name) => notified.has(name)));
  const hold = allHolds(host).find(({ resource }) => targets.some(({ id }) => id === resource));
  return hold && { reason: 'paused', message: `${hold.resource} is held: ${hold.reason}` };
}

function whyNotConverged(host: Host, read: DrainRead, resourcesOf: ResourcesOf): Lag | undefined {
  const { namespace, policy, linked, version, state } = read;
  const assigned = placementOf(host, namespace)?.assignments ?? [];
  const agent = host.report?.agent;
  const fatal = agent?.problems.find((problem) => problem.fatal);
  const behind: Lag = fatal ? { reason: 'failed', message: fatal.message } : { reason: 'converging' };
  if (state === 'former' || !assigned.some((each) => each.policy === policy)) {
    // A policy that has left has no report. Only the agent's own says whether its reverts are done.
    if ((agent?.appliedVersion ?? 0) < version || fatal?.code === 'revert-failed') return behind;
    if (state === 'former') return undefined;
  }
  const assignments = assigned.filter((each) => each.policy === policy || linked.includes(each.policy));
  for (const assignment of assignments) {
    const report = reportOn(host, namespace, assignment);
    // An undrain brings back an earlier digest, and a report on that may be from before the drain.
    if (!report || report.appliedVersion < version || report.status === 'converging') return behind;
    if (report.status === 'converged') continue;
    const message = troubleIn(report);
    if (report.status === 'pending') return { reason: 'blocked', message };
    const isHeld = allHolds(host).some(({ resource }) => report.resources.some(({ id }) => id === resource));
    return { reason: report.status === 'drifted' && isHeld ? 'paused' : 'failed', message };
  }
  return heldNotification(
    host,
    assignments.flatMap(({ digest }) => resourcesOf(digest)),
  );
}

/** Undefined if the host has converged on what the policy gives it now. */
export function lagOf(host: Host, read: DrainRead, resourcesOf: ResourcesOf): Lag | undefined {
  if (host.ahead) return { reason: 'ahead', message: `See "trueup hosts resync ${host.name}".` };
  if (read.state === 'stuck') return whyStuck(host, read);
  const pause = allHolds(host).find(({ resource }) => resource === undefined);
  if (pause) return { reason: 'paused', message: pause.reason };
  const lag = whyNotConverged(host, read, resourcesOf);
  return lag && host.server === null ? { reason: 'offline' } : lag;
}
