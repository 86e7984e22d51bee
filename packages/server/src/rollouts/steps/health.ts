import { isDeferred } from '@trueup/language/settle/slots';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { resourceVersion } from '@trueup/shared/protocol/keys';
import type { PolicyReport } from '@trueup/shared/protocol/report';
import { traitsOfId } from '@trueup/shared/resources/traits';
import { allHolds, type Host, type Placement, placementOf, reportOn } from '../../model/host.ts';
import { troubleIn } from '../../model/host-state.ts';
import { rebootMessages, requestOf } from '../../model/reboots.ts';
import { hasGone, type Participant, type PolicyChange } from '../../model/rollout.ts';
import { convergingMessage } from '../../model/running-commands.ts';

/** A change that a healthy host doesn't have, and so can't prove. */
export interface Missing {
  policy: string;
  state: 'blocked' | 'missed';
  message: string;
}

export type Health =
  | { health: 'healthy'; missing?: Missing[] }
  | { health: 'failed'; message: string }
  /** The step's timeout counts from `timedFrom`, if that is after the step's start. `isAway`: it can answer no probe. */
  | { health: 'moving'; message: string; timedFrom?: number; isAway?: true }
  | { health: 'silent'; message: string; since: number };

const failed = (message: string): Health => ({ health: 'failed', message });

/** Only a connected host that changes what it is told to can show whether a revision works. */
export function canTakeStep(host: Host): boolean {
  return host.server !== null && !host.ahead && allHolds(host).every(({ resource }) => resource !== undefined);
}

function failuresIn({ digest, resources }: PolicyReport): string[] {
  return resources
    .filter(({ status }) => status === 'failed' || status === 'unknown')
    .map(({ id }) => `${digest} ${id}`);
}

/**
 * What a rollout should not be blamed for: the digest of each policy in trouble, and each resource that fails in it.
 * A report on what the host is no longer assigned is left out: the same bad policy may be on its way again.
 */
export function priorFailuresOf(host: Host, namespace: string): string[] {
  return (placementOf(host, namespace)?.assignments ?? [])
    .flatMap((assignment) => reportOn(host, namespace, assignment) ?? [])
    .flatMap((report) => {
      const failures = failuresIn(report);
      const isTroubled = failures.length > 0 || (report.status !== 'converged' && report.status !== 'converging');
      return isTroubled ? [report.digest, ...failures] : [];
    });
}

/** The reports on what the host is assigned, but for policies in which nothing fails that didn't before. */
function reportsThatCount(host: Host, placement: Placement, priorFailures: Set<string>): (PolicyReport | undefined)[] {
  return placement.assignments.flatMap((assignment) => {
    const report = reportOn(host, placement.namespace, assignment);
    const failedBefore =
      priorFailures.has(assignment.digest) && (!report || failuresIn(report).every((each) => priorFailures.has(each)));
    return failedBefore ? [] : [report];
  });
}

/** A hold is an operator's wish that the resource stays as it is. */
function driftsOnlyWhereHeld(host: Host, { resources }: PolicyReport): boolean {
  const held = new Set(allHolds(host).map(({ resource }) => resource));
  const drifted = resources.filter(({ status }) => status !== 'skipped');
  return drifted.length > 0 && drifted.every(({ id }) => held.has(id));
}

/** A rename counts as a change of labels: it too is an operator's act that can change what applies to the host. */
export const labelsDigest = ({ labels, renamedAt }: Host): string =>
  sha256(`${canonicalJson(labels)}${renamedAt ?? ''}`).slice(0, 12);

function missingOf(host: Host, placement: Placement, { policy, kind }: PolicyChange): Missing | undefined {
  if (kind === 'cleanup') return undefined;
  const stuck = placement.blocked.find((each) => each.policy === policy);
  if (stuck) {
    const message = isDeferred(stuck) ? `${policy}: ${stuck.reason}` : `${policy} is blocked. ${stuck.reason}`;
    return { policy, state: 'blocked', message };
  }
  const missed = (message: string): Missing => ({ policy, state: 'missed', message });
  const assignment = placement.assignments.find((each) => each.policy === policy);
  if (kind === 'removal') return assignment ? missed(`${policy} applies to it again.`) : heldOut(host, policy);
  if (!assignment) return missed(`${policy} no longer applies to it.`);
  const held = new Set(allHolds(host).map(({ resource }) => resource));
  const behind = reportOn(host, placement.namespace, assignment)?.resources.find(
    ({ id, appliedVersion }) => held.has(id) && appliedVersion < resourceVersion(assignment, id),
  );
  return behind && missed(`A hold keeps the change to ${behind.id} out.`);
}

/** A change shows whether it works only after the reboot that it calls for, which may be in any of the policies. */
function heldReboot(reports: (PolicyReport | undefined)[], { policy, kind }: PolicyChange): Missing | undefined {
  const resources = kind === 'cleanup' ? [] : reports.flatMap((report) => report?.resources ?? []);
  const held = resources.find(({ id, status }) => traitsOfId(id).takesHostDown && status === 'drifted');
  return held && { policy, state: 'missed', message: `A hold keeps ${held.id} from rebooting it.` };
}

/** No report says which reverts a hold has put off, so any hold makes a removal's proof doubtful. */
function heldOut(host: Host, policy: string): Missing | undefined {
  const [hold] = allHolds(host);
  return (
    hold && { policy, state: 'missed', message: `A hold on ${hold.resource} may keep the removal of ${policy} out.` }
  );
}

/** A policy that came in a step and has left by the host's own facts. The change itself may have broken what they tell of. */
function switchedOff(
  host: Host,
  { took = [], assignments, blocked }: Placement,
  { changes, labels }: Judged,
): string | undefined {
  const isThere = (policy: string): boolean => [...assignments, ...blocked].some((each) => each.policy === policy);
  const gone = changes.find((change) => hasGone(change) && took.includes(change.policy) && !isThere(change.policy));
  return gone && labels === labelsDigest(host) ? gone.policy : undefined;
}

/** A host that has announced its reboot is not silent until the deadline, and what fails as it shuts down doesn't count. */
function whileRebooting({ rebooting, server }: Host): Health | undefined {
  if (!rebooting) return undefined;
  const { isOverdue, deadline } = rebooting;
  if (!isOverdue) return { health: 'moving', message: rebootMessages.rebooting, timedFrom: deadline, isAway: true };
  return server === null
    ? { health: 'silent', message: rebootMessages.overdue, since: deadline }
    : { health: 'moving', message: rebootMessages.overdue, timedFrom: deadline };
}

/** A policy that waited for its reboot before the rollout came, and that the rollout leaves as it is, doesn't count. */
function awaitsReboot(host: Host, { namespace, assignments }: Placement, priorFailures: string[]): boolean {
  const isExcused = (policy: string): boolean =>
    assignments.some((each) => each.policy === policy && priorFailures.includes(each.digest));
  return requestOf(host)?.resources.some((each) => each.namespace === namespace && !isExcused(each.policy)) ?? false;
}

type Judged = Pick<Participant, 'priorFailures' | 'changes' | 'labels'>;

/** `enforces` says whether a digest's policy changes the machine. Drift under one that doesn't is no fault. */
export function healthOf(
  host: Host,
  rollout: { namespace: string; revision: number },
  participant: Judged,
  enforces: (digest: string) => boolean,
): Health {
  const moving = (message: string): Health => ({ health: 'moving', message, timedFrom: host.rebootEndedAt });
  const placement = placementOf(host, rollout.namespace);
  if (placement?.target !== rollout.revision || placement.admission) return moving('Its catalog is being compiled.');
  const [error] = placement.errors;
  if (error) return failed(`${error.policy} does not compile: ${error.message}`);
  const gone = switchedOff(host, placement, participant);
  if (gone) return failed(`Its facts changed after it took ${gone}, and now keep that policy from applying to it.`);

  const rebooting = whileRebooting(host);
  if (rebooting) return rebooting;

  const reports = reportsThatCount(host, placement, new Set(participant.priorFailures));
  const broken = reports.find((report) => report?.status === 'failed' || report?.status === 'reverted');
  if (broken) return failed(troubleIn(broken));
  if (host.server === null) return { health: 'silent', message: 'It went silent.', since: host.since ?? 0 };
  const fatal = host.report?.agent.problems.find((problem) => problem.fatal);
  if (fatal) return failed(fatal.message);
  if (!canTakeStep(host)) return moving(host.ahead ? 'It is ahead of the store.' : 'It is paused.');

  if (awaitsReboot(host, placement, participant.priorFailures)) {
    const message = host.rebootTurn?.request ? rebootMessages.preparing : rebootMessages.waiting;
    return { health: 'moving', message, timedFrom: Number.POSITIVE_INFINITY };
  }
  const applied = (host.report?.agent.appliedVersion ?? 0) >= host.desired.version;
  for (const report of reports) {
    if (!report || report.status === 'converging') return moving(convergingMessage(host, rollout.namespace));
    const differs = report.status === 'drifted' && enforces(report.digest) && !driftsOnlyWhereHeld(host, report);
    if (differs || report.status === 'pending') return moving(troubleIn(report));
  }
  if (!applied) return moving(convergingMessage(host, rollout.namespace));
  const enforcing = reports.filter((report) => report && enforces(report.digest));
  return {
    health: 'healthy',
    missing: participant.changes.flatMap(
      (change) => missingOf(host, placement, change) ?? heldReboot(enforcing, change) ?? [],
    ),
  };
}
