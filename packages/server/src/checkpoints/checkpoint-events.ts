import { groupBy } from '@trueup/shared/group-by';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Operation, PolicyReport } from '@trueup/shared/protocol/report';
import { isDrift, type Report } from '../model/host.ts';
import type { NewEvent } from '../store/write.ts';

const namedInSummary = 5;

function eventFor(host: string, operation: Operation): NewEvent | undefined {
  const { id, namespace, policy, resource, outcome, cause, message = '' } = operation;
  const about = { host, namespace, data: { operation: id, policy, resource } };
  if (outcome === 'kept')
    return { ...about, type: 'operation.kept', message: `${resource} was not undone. ${message}` };
  if (outcome !== 'succeeded') {
    const what = outcome === 'failed' ? 'failed' : 'was interrupted';
    return { ...about, type: 'operation.failed', message: `${resource} ${what}: ${message}` };
  }
  if (cause === 'drift')
    return { ...about, type: 'drift.repaired', message: `${resource} had drifted, and was repaired.` };
  return undefined;
}

/** Changes that went as planned are summed up, so that a first run of 10,000 resources is not 10,000 events. */
export function operationEvents(host: string, operations: Operation[]): NewEvent[] {
  const events = operations.flatMap((operation) => eventFor(host, operation) ?? []);
  const routine = operations.filter(({ outcome, cause }) => outcome === 'succeeded' && cause !== 'drift');
  for (const [namespace, all] of groupBy(routine, ({ namespace }) => namespace)) {
    const resources = all.slice(0, namedInSummary).map(({ resource }) => resource);
    const more = all.length > resources.length ? ` and ${all.length - resources.length} more` : '';
    const message = `Changed ${resources.join(', ')}${more}.`;
    events.push({ type: 'resources.changed', host, namespace, message, data: { count: all.length, resources } });
  }
  return events;
}

/** Drift that stays, and policies that an agent reverted by itself, when they first show. */
export function reportEvents(host: string, before: Report | undefined, reports: PolicyReport[]): NewEvent[] {
  let stored: Map<string, PolicyReport> | undefined;
  return reports.flatMap((report) => {
    if (report.status === 'converged') return [];
    const { namespace, policy } = report;
    stored ??= new Map(before?.policies.map((each) => [policyKey(each), each]));
    const earlier = stored.get(policyKey(report));
    const known = new Map(earlier?.resources.map(({ id, status }) => [id, status]));
    const events: NewEvent[] = report.resources
      .filter((resource) => isDrift(resource) && known.get(resource.id) !== resource.status)
      .map(({ id, status }) => ({
        type: 'drift.found',
        host,
        namespace,
        message: status === 'flapping' ? `${id} keeps being changed back.` : `${id} has drifted.`,
        data: { policy, resource: id, status },
      }));
    if (report.status === 'reverted' && earlier?.status !== 'reverted') {
      const message = `${policy} was reverted by the host. ${report.message ?? ''}`;
      events.push({ type: 'policy.reverted', host, namespace, message, data: { policy } });
    }
    return events;
  });
}
