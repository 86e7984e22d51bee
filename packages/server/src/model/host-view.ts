import type { Blocked } from '@trueup/shared/api/activity';
import type { HoldEntry, HostPolicy, HostResource, HostStatus } from '@trueup/shared/api/hosts';
import { formatDuration } from '@trueup/shared/duration';
import type { Hold } from '@trueup/shared/protocol/catalog';
import { holdId } from '@trueup/shared/protocol/holds';
import { resourceVersion } from '@trueup/shared/protocol/keys';
import { drainOf, isDraining } from './drain.ts';
import { isDelivered, lingeringHolds } from './holds.ts';
import { type Assignment, type Host, type HostHead, type HostSummary, type Placement, reportOn } from './host.ts';
import { stateOf, troubleIn } from './host-state.ts';
import { rebootStatusOf } from './reboots.ts';
import { commandsOf } from './running-commands.ts';
import { timestamp } from './timestamp.ts';

function holdEntry(hold: Hold, setOn: HoldEntry['setOn'], delivered: boolean): HoldEntry {
  const { resource, reason, by, until } = hold;
  return { id: holdId(hold), resource, reason, by, until: timestamp(until), setOn, delivered };
}

export function statusOf(host: HostSummary): HostStatus {
  const lingering = lingeringHolds(host);
  return {
    name: host.name,
    connected: host.server !== null,
    ...stateOf(host),
    catalogVersion: host.desired.version,
    appliedVersion: host.report?.agent.appliedVersion ?? 0,
    labels: host.labels,
    holds: [
      ...host.desired.holds.map((hold) => holdEntry(hold, 'server', isDelivered(host, hold))),
      ...(host.report?.agent.holds ?? []).map((hold) => holdEntry(hold, 'host', true)),
    ],
    endedHolds: lingering.length > 0 ? lingering.map((hold) => holdEntry(hold, 'server', true)) : undefined,
    since: host.since === undefined ? undefined : timestamp(host.since),
    ephemeral: host.ephemeralMs === undefined ? undefined : formatDuration(host.ephemeralMs),
    running: commandsOf(host),
    updates: host.updates?.summary,
    ...(host.drain && { [isDraining(host.drain) ? 'draining' : 'undraining']: drainOf(host.name, host.drain) }),
    reboot: rebootStatusOf(host),
  };
}

/** It leaves out what only waits for a rollout's step. */
export function blockedOf(host: HostHead): (Blocked & { token?: string })[] {
  return host.desired.placements.flatMap(({ namespace, target, blocked }) =>
    blocked.flatMap(({ policy, cause, reason, since, token }) =>
      cause === 'rollout'
        ? []
        : { namespace, policy, host: host.name, revision: target, cause, reason, since: timestamp(since), token },
    ),
  );
}

export function policiesOf(host: Host, { namespace, target, assignments, errors }: Placement): HostPolicy[] {
  const assigned = assignments.map((assignment): HostPolicy => {
    const { policy, revision } = assignment;
    const error = errors.find((each) => each.policy === policy);
    if (error) return { namespace, policy, revision, status: 'failed', message: error.message };
    const report = reportOn(host, namespace, assignment);
    if (!report) return { namespace, policy, revision, status: host.server === null ? 'pending' : 'converging' };
    const quiet = report.status === 'converged' || report.status === 'converging';
    return { namespace, policy, revision, status: report.status, message: quiet ? undefined : troubleIn(report) };
  });
  const neverAssigned = errors.filter(({ policy }) => !assignments.some((each) => each.policy === policy));
  return [...assigned, ...neverAssigned.map((error) => ({ namespace, revision: target, status: 'failed', ...error }))];
}

/** A report lists only the exceptions, so a resource that it leaves out has converged, if its version was tried. */
export function resourcesOf(host: Host, namespace: string, assignment: Assignment, ids: string[]): HostResource[] {
  const { policy } = assignment;
  const report = host.report?.policies.find((each) => each.namespace === namespace && each.policy === policy);
  const listed = new Map(report?.resources.map((resource) => [resource.id, resource]));
  return ids.map((id) => {
    const version = resourceVersion(assignment, id);
    const exception = listed.get(id);
    const base = { namespace, policy, id, version };
    if (exception) {
      const { appliedVersion, status, message, diff } = exception;
      return { ...base, appliedVersion, status, message, diff };
    }
    if (!report || version > report.appliedVersion || host.ahead) {
      return { ...base, appliedVersion: 0, status: host.server === null || host.ahead ? 'pending' : 'converging' };
    }
    if (report.omitted || report.status === 'reverted') return { ...base, appliedVersion: 0, status: 'unknown' };
    return { ...base, appliedVersion: version, status: 'converged' };
  });
}
