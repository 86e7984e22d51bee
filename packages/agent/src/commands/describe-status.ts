import { formatDuration } from '@trueup/shared/duration';
import { isEndless } from '@trueup/shared/endless';
import type { IdentifiedHold } from '@trueup/shared/protocol/holds';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Operation, PolicyReport, RunningCommand } from '@trueup/shared/protocol/report';
import type { HostStatus } from '../control/host-control.ts';

const indented = (text: string | undefined, spaces: number): string[] =>
  text
    ? text
        .trimEnd()
        .split('\n')
        .map((line) => ' '.repeat(spaces) + line)
    : [];

function describeLink(status: HostStatus): string {
  if (!status.running) return 'The agent is not running.';
  if (!status.connected) return `Not connected. ${status.failure?.message ?? 'The agent is starting.'}`;
  const ahead = ' The host is ahead of the server, until "trueup hosts resync".';
  return `Connected to ${status.url}${status.through ? ` through ${status.through}` : ''}.${status.ahead ? ahead : ''}`;
}

export function describeProxy({ proxy }: HostStatus): string[] {
  if (!proxy) return [];
  const { http, https, noProxy, kept } = proxy;
  const addresses = http === https ? http : `${https ?? 'none'} for https and ${http ?? 'none'} for http`;
  const source = kept ? 'kept by "trueup-agent install"' : "from the agent's environment";
  return [`Proxy: ${addresses}, ${source}.${noProxy ? ` Not for ${noProxy}.` : ''}`];
}

function describePolicy(report: PolicyReport, width: number): string[] {
  return [
    `  ${policyKey(report).padEnd(width)}  revision ${report.revision}  ${report.status}`,
    ...indented(report.message, 4),
    ...report.resources.flatMap(({ id, status, message }) => [`    ${id}  ${status}`, ...indented(message, 6)]),
    ...(report.omitted ? [`    and ${report.omitted} more`] : []),
  ];
}

/** A running agent of 0.1.0 gives no id. */
export function describeHold({ id, resource, until, by, reason }: IdentifiedHold, where: string, now: number): string {
  const left = isEndless(until) ? 'until resumed' : `for ${formatDuration(Math.ceil((until - now) / 1000) * 1000)}`;
  return `${resource ?? 'The host'} is paused ${left}${id ? ` (hold ${id})` : ''} by ${by} ${where}${reason ? `: ${reason}` : '.'}`;
}

export function describeHolds({ holds, serverHolds }: HostStatus, now: number): string[] {
  return [
    ...holds.map((hold) => describeHold(hold, 'on this host', now)),
    ...serverHolds.map((hold) => describeHold(hold, 'on the server', now)),
  ];
}

function describeCommand(command: RunningCommand, now: number): string {
  const age = formatDuration(Math.max(1, Math.floor((now - command.since) / 1000)) * 1000);
  const note = command.abandoned ? ' Its change was undone, so nothing waits for it.' : '';
  return `${command.resource} of ${policyKey(command)} has been running for ${age}.${note}`;
}

export function describeOperations(operations: Operation[]): string[] {
  if (operations.length === 0) return ['Nothing was changed.'];
  return operations.flatMap(({ action, resource, outcome, diff }) => [
    `${action} ${resource}: ${outcome}`,
    ...indented(diff, 2),
  ]);
}

export function describeStatus(status: HostStatus, now: number): string[] {
  const { name, version, catalogVersion, appliedVersion, policies } = status;
  const width = policies.reduce((widest, report) => Math.max(widest, policyKey(report).length), 0);
  const progress = appliedVersion >= catalogVersion ? 'applied' : 'not fully applied yet';
  return [
    `${name}, agent ${version}`,
    describeLink(status),
    ...describeProxy(status),
    ...describeHolds(status, now),
    ...status.problems.map(({ fatal, message }) => `${fatal ? 'Error' : 'Warning'}: ${message}`),
    catalogVersion === 0 ? 'No catalog yet.' : `Catalog ${catalogVersion}, ${progress}.`,
    ...policies.flatMap((report) => describePolicy(report, width)),
    ...(status.commands ?? []).map((command) => describeCommand(command, now)),
  ];
}
