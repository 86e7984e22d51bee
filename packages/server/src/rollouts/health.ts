import { allHolds, type Host, holdingOf, reportOn } from '../hosts/host.ts';
import { troubleIn } from '../hosts/host-state.ts';

export type Health =
  | { health: 'healthy' }
  | { health: 'moving' | 'failed'; message: string }
  | { health: 'silent'; message: string; since: number };

const moving = (message: string): Health => ({ health: 'moving', message });
const failed = (message: string): Health => ({ health: 'failed', message });

/** Only a connected host that changes what it is told to can show whether a revision works. */
export function canTakeStep(host: Host): boolean {
  return host.server !== null && !host.ahead && allHolds(host).every(({ resource }) => resource !== undefined);
}

/** The policies that a rollout should not be blamed for. */
export function troubledDigests(host: Host, namespace: string): string[] {
  return (host.report?.policies ?? [])
    .filter(
      (report) => report.namespace === namespace && report.status !== 'converged' && report.status !== 'converging',
    )
    .map(({ digest }) => digest);
}

/** `enforces` says whether a digest's policy changes the machine. Drift under one that doesn't is no fault. */
export function healthOf(
  host: Host,
  rollout: { namespace: string; revision: number },
  excused: string[],
  enforces: (digest: string) => boolean,
): Health {
  const holding = holdingOf(host, rollout.namespace);
  if (holding?.target !== rollout.revision) return moving('Its catalog is being compiled.');
  const [error] = holding.errors;
  if (error) return failed(`${error.policy} does not compile: ${error.message}`);

  const judged = holding.assignments.filter(({ digest }) => !excused.includes(digest));
  const reports = judged.map((assignment) => reportOn(host, rollout.namespace, assignment));
  const broken = reports.find((report) => report?.status === 'failed' || report?.status === 'reverted');
  if (broken) return failed(troubleIn(broken));
  if (host.server === null) return { health: 'silent', message: 'It went silent.', since: host.since ?? 0 };
  const fatal = host.report?.agent.problems.find((problem) => problem.fatal);
  if (fatal) return failed(fatal.message);
  if (!canTakeStep(host)) return moving(host.ahead ? 'It is ahead of the store.' : 'It is paused.');

  const waiting = holding.blocked.find(({ cause }) => cause === 'waits_for');
  if (waiting) return moving(`${waiting.policy}: ${waiting.reason}`);
  const applied = (host.report?.agent.appliedVersion ?? 0) >= host.desired.version;
  for (const report of reports) {
    if (!report || report.status === 'converging') return moving('It is converging.');
    if (report.status === 'pending' || (report.status === 'drifted' && enforces(report.digest))) {
      return moving(troubleIn(report));
    }
  }
  return applied ? { health: 'healthy' } : moving('It is converging.');
}
