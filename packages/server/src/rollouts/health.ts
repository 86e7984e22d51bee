import { resourceVersion } from '@trueup/shared/protocol/keys';
import type { PolicyReport } from '@trueup/shared/protocol/report';
import { allHolds, type Host, type Placement, placementOf, reportOn } from '../model/host.ts';
import { troubleIn } from '../model/host-state.ts';
import type { Participant } from '../model/rollout.ts';

export type Health =
  /** `missing` says what of the revision's change it doesn't have. */
  | { health: 'healthy'; missing?: string }
  | { health: 'moving' | 'failed'; message: string }
  | { health: 'silent'; message: string; since: number };

const moving = (message: string): Health => ({ health: 'moving', message });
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

function missingChangeOf(
  host: Host,
  { namespace, assignments, blocked }: Placement,
  policies: string[],
): string | undefined {
  const stuck = blocked.find(({ policy }) => policies.includes(policy));
  if (stuck) return `${stuck.policy} is blocked. ${stuck.reason}`;
  const held = new Set(allHolds(host).map(({ resource }) => resource));
  for (const assignment of assignments.filter(({ policy }) => policies.includes(policy))) {
    const behind = reportOn(host, namespace, assignment)?.resources.find(
      ({ id, appliedVersion }) => held.has(id) && appliedVersion < resourceVersion(assignment, id),
    );
    if (behind) return `A hold keeps the change to ${behind.id} out.`;
  }
  return undefined;
}

/** `enforces` says whether a digest's policy changes the machine. Drift under one that doesn't is no fault. */
export function healthOf(
  host: Host,
  rollout: { namespace: string; revision: number },
  { priorFailures, policies }: Pick<Participant, 'priorFailures' | 'policies'>,
  enforces: (digest: string) => boolean,
): Health {
  const placement = placementOf(host, rollout.namespace);
  if (placement?.target !== rollout.revision) return moving('Its catalog is being compiled.');
  const [error] = placement.errors;
  if (error) return failed(`${error.policy} does not compile: ${error.message}`);

  const reports = reportsThatCount(host, placement, new Set(priorFailures));
  const broken = reports.find((report) => report?.status === 'failed' || report?.status === 'reverted');
  if (broken) return failed(troubleIn(broken));
  if (host.server === null) return { health: 'silent', message: 'It went silent.', since: host.since ?? 0 };
  const fatal = host.report?.agent.problems.find((problem) => problem.fatal);
  if (fatal) return failed(fatal.message);
  if (!canTakeStep(host)) return moving(host.ahead ? 'It is ahead of the store.' : 'It is paused.');

  const waiting = placement.blocked.find(({ cause }) => cause === 'waits_for');
  if (waiting) return moving(`${waiting.policy}: ${waiting.reason}`);
  const applied = (host.report?.agent.appliedVersion ?? 0) >= host.desired.version;
  for (const report of reports) {
    if (!report || report.status === 'converging') return moving('It is converging.');
    const differs = report.status === 'drifted' && enforces(report.digest) && !driftsOnlyWhereHeld(host, report);
    if (differs || report.status === 'pending') return moving(troubleIn(report));
  }
  return applied
    ? { health: 'healthy', missing: missingChangeOf(host, placement, policies) }
    : moving('It is converging.');
}
