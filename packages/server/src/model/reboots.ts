// A host's reboots, as the server sees them. The agent reports a request, and gets the turn in its catalog. It then
// announces the reboot, and goes down only if the acknowledgement agrees. So the turn is checked and used up in the very
// commit that stores the announcement. `reboots/turns.ts` gives and ends the turns.
import type { RebootStatus } from '@trueup/shared/api/reboots';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { AgentReport, RebootReport } from '@trueup/shared/protocol/report';
import { allHolds, type HostSummary, type PolicyRef } from './host.ts';
import { timestamp } from './timestamp.ts';

const policiesIn = ({ resources }: RebootReport): PolicyRef[] =>
  resources.map(({ namespace, policy }) => ({ namespace, policy }));

export const distinctPolicies = (policies: PolicyRef[]): PolicyRef[] => [
  ...new Map(policies.map((each) => [policyKey(each), each])).values(),
];

const overlap = (some: PolicyRef[], others: PolicyRef[]): boolean =>
  some.some((each) => others.some((other) => policyKey(each) === policyKey(other)));

/** The reboot of policies that the host has asked for, and has not been let go down for. */
export function requestOf({ report, rebooting }: HostSummary): RebootReport | undefined {
  const request = report?.agent.reboot;
  return request && request.run === undefined && request.resources.length > 0 && !rebooting ? request : undefined;
}

/** A hold counts from when it is set, even if it has yet to reach the host. */
function isFreeFor(host: HostSummary, { resources }: RebootReport): boolean {
  const held = new Set(allHolds(host).map(({ resource }) => resource));
  return !host.ahead && !held.has(undefined) && !resources.some(({ resource }) => held.has(resource));
}

/** Its request, if it could use a turn now. What it asked on an earlier connection may be long out of date. */
function liveRequestOf(host: HostSummary): RebootReport | undefined {
  const request = requestOf(host);
  return request && host.server !== null && host.seq > 0 && isFreeFor(host, request) ? request : undefined;
}

/** The policies whose turn it could use now, and has yet to be given. */
export function wantedTurns(host: HostSummary): PolicyRef[] {
  const request = liveRequestOf(host);
  return request && request.id !== host.rebootTurn?.request ? distinctPolicies(policiesIn(request)) : [];
}

/**
 * A turn that was never used ends as soon as it can't be. A used one lasts until the host is back, the turn's policies
 * have converged, and no other has begun to fail. So a reboot that breaks a host breaks no more than a batch.
 */
export function isTurnOver(host: HostSummary): boolean {
  const { rebootTurn: turn, report, desired } = host;
  if (!turn || !report) return false;
  if (turn.usedUnder === undefined) return liveRequestOf(host)?.id !== turn.request;
  const request = requestOf(host);
  if (host.rebooting || (request && overlap(policiesIn(request), turn.policies))) return false;
  const { appliedVersion, boot, problems } = report.agent;
  if (appliedVersion < desired.version || problems.some(({ fatal }) => fatal)) return false;
  // Under the same boot id the reboot has either failed, or was called off at the last moment by a hold.
  const hasRebooted = boot !== turn.usedUnder;
  return report.policies.every((each) => {
    const { status } = each;
    if (overlap([each], turn.policies)) return status === 'converged' || (status === 'drifted' && !hasRebooted);
    const isInDoubt = status === 'converging' || status === 'failed';
    return !hasRebooted || !isInDoubt || turn.failedBefore?.includes(policyKey(each));
  });
}

/** A host that was away while no server watched may have been back in time, so it gets the time to connect again. */
export function isOverdue({ rebooting, server, since = 0 }: HostSummary, now: number, watchingSince: number): boolean {
  const mayBeBack = server === null && since <= watchingSince && now < watchingSince + limits.runReconnectMs;
  return rebooting !== undefined && rebooting.deadline <= now && !mayBeBack;
}

/** Takes in the host's new report. Gives the id of the reboot that it announces, if that may go ahead. */
export function followReboot(host: HostSummary, before: AgentReport | undefined, now: number): string | undefined {
  const { reboot, boot = '' } = host.report?.agent ?? {};
  if (before?.reboot && !reboot) host.rebootEndedAt = now;
  if (host.rebooting?.id !== reboot?.id) host.rebooting = undefined;
  host.rebootAskedAt = reboot ? (host.rebootAskedAt ?? now) : undefined;
  if (reboot?.deadline === undefined || host.rebooting) return host.rebooting?.id;

  const { id, run, deadline } = reboot;
  if (run === undefined) {
    const turn = host.rebootTurn;
    const isCovered = policiesIn(reboot).every((each) => overlap([each], turn?.policies ?? []));
    if (turn?.request !== id || !isCovered || !isFreeFor(host, reboot)) return undefined;
    const failing = host.report?.policies.filter(({ status }) => status === 'failed').map(policyKey);
    host.rebootTurn = { ...turn, request: undefined, usedUnder: boot, failedBefore: turn.failedBefore ?? failing };
  }
  host.rebooting = { id, run, deadline };
  host.rebootAskedAt = undefined;
  return id;
}

export function rebootStatusOf(host: HostSummary): RebootStatus | undefined {
  const { rebooting, rebootTurn: turn } = host;
  const request = requestOf(host);
  const hasTurn = turn !== undefined;
  if (rebooting) {
    const phase = rebooting.isOverdue ? 'overdue' : 'rebooting';
    const deadline = timestamp(rebooting.deadline);
    return { phase, hasTurn, policies: turn?.policies ?? [], deadline, run: rebooting.run };
  }
  if (request) {
    const phase = turn?.request === request.id ? 'preparing' : 'waiting';
    return { phase, hasTurn, policies: distinctPolicies(policiesIn(request)) };
  }
  return turn?.usedUnder === undefined ? undefined : { phase: 'recovering', hasTurn, policies: turn.policies };
}

export const rebootMessages = {
  waiting: 'It waits for its turn to reboot.',
  preparing: 'It has its turn to reboot, and finishes its other work first.',
  rebooting: 'It is rebooting.',
  overdue: 'It did not come back from its reboot in time.',
};
