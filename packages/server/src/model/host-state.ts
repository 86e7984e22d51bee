import { isDeferred } from '@trueup/language/settle/slots';
import type { HostState } from '@trueup/shared/api/hosts';
import type { PolicyReport } from '@trueup/shared/protocol/report';
import { isDelivered } from './holds.ts';
import type { HostSummary } from './host.ts';
import { rebootMessages, rebootStatusOf } from './reboots.ts';

export interface StateWithReason {
  state: HostState;
  message?: string;
}

const bySeverity = ['failed', 'unknown', 'flapping', 'drifted', 'pending', 'skipped'];

/** The worst thing in a policy's report, as a sentence with one subject: the resource, or else the policy. */
export function troubleIn(report: PolicyReport): string {
  const { policy, status, message, resources } = report;
  if (message !== undefined) {
    return resources.some(({ id }) => message.startsWith(`${id}: `)) ? message : `${policy}: ${message}`;
  }
  const [worst] = resources.toSorted((a, b) => bySeverity.indexOf(a.status) - bySeverity.indexOf(b.status));
  if (!worst) return `${policy} is ${status}.`;
  if (worst.message === undefined) return `${worst.id} is ${worst.status}.`;
  return worst.message.startsWith(worst.id) ? worst.message : `${worst.id}: ${worst.message}`;
}

function aheadMessage({ name, ahead }: HostSummary): string {
  const cause = ahead?.unknownHost
    ? 'The store does not know this host.'
    : ahead?.catalog
      ? `It holds catalog ${ahead.catalog.version}, which this store may not have issued.`
      : 'The store was restored.';
  return `${cause} It keeps what it has until "trueup hosts resync ${name}".`;
}

function settledState(host: HostSummary, reports: readonly PolicyReport[]): StateWithReason {
  const [error] = host.desired.placements.flatMap((placement) => placement.errors);
  if (error) return { state: 'failed', message: `${error.policy} does not compile: ${error.message}` };
  const failed = reports.find(({ status }) => status === 'failed' || status === 'reverted');
  if (failed) return { state: 'failed', message: troubleIn(failed) };
  const obstacles = host.desired.placements.flatMap((placement) => placement.blocked);
  const blocked = obstacles.find((each) => !isDeferred(each));
  if (blocked) return { state: 'blocked', message: `${blocked.policy}: ${blocked.reason}` };
  for (const state of ['drifted', 'pending'] as const) {
    const report = reports.find(({ status }) => status === state);
    if (report) return { state, message: troubleIn(report) };
  }
  const [deferred] = obstacles;
  return deferred ? { state: 'pending', message: `${deferred.policy}: ${deferred.reason}` } : { state: 'converged' };
}

const undeliveredMessage =
  'A hold is not yet delivered, so the agent may still undo edits. To stop it now, run "trueup-agent pause" on the host.';

export function stateOf(host: HostSummary): StateWithReason {
  const { report, desired } = host;
  if (host.ahead) return { state: 'ahead', message: aheadMessage(host) };
  if (!report) return { state: 'unknown', message: host.notice?.message ?? 'It has not reported yet.' };
  const phase = rebootStatusOf(host)?.phase;
  if (phase === 'rebooting') return { state: 'converging', message: rebootMessages.rebooting };
  if (phase === 'overdue') return { state: 'failed', message: rebootMessages.overdue };
  const delivered = desired.holds.filter((hold) => isDelivered(host, hold));
  const hold = [...delivered, ...report.agent.holds].find(({ resource }) => resource === undefined);
  if (hold) return { state: 'paused', message: hold.reason };
  const undelivered = desired.holds.filter((hold) => !delivered.includes(hold));
  // A connected host is about to get it. Rollouts go by the state, and must pass the host over from now on.
  if (host.server !== null && undelivered.some(({ resource }) => resource === undefined)) {
    return { state: 'paused', message: undeliveredMessage };
  }
  const fatal = report.agent.problems.find((problem) => problem.fatal);
  if (fatal) return { state: 'failed', message: fatal.message };
  if (undelivered.length > 0) {
    return { state: host.server === null ? 'pending' : 'converging', message: undeliveredMessage };
  }
  if (phase === 'preparing' && host.server !== null) return { state: 'converging', message: rebootMessages.preparing };
  const behind = desired.version === 0 || report.agent.appliedVersion < desired.version;
  if (behind || report.policies.some(({ status }) => status === 'converging')) {
    return host.server === null
      ? { state: 'pending', message: 'It is offline, and has not reported on its latest catalog.' }
      : { state: 'converging' };
  }
  return settledState(host, report.policies);
}
