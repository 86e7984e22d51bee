import type { HostDetail, HostResource, HostStatus } from '@trueup/shared/api/hosts';
import { rebootNote, shownState } from '@trueup/shared/api/reboot-wording';
import type { RunSummary } from '@trueup/shared/api/runs';
import { isExplainedByHolds } from '@trueup/shared/api/wording';
import { isJsonObject, type Json } from '@trueup/shared/json';
import { align, table } from '../terminal/table.ts';
import { bold, dim, hanging, indent, linesOf, paragraphs, red, section, type Text } from '../terminal/text.ts';
import { count, firstLine, labelList, localTime, policyName, relativeTime } from '../terminal/wording.ts';
import { operationTable } from './activity.ts';
import { diffLines } from './changes.ts';
import { drainNote, drainSection } from './drains.ts';
import { deliveryAdvice, holdLines } from './holds.ts';
import { hostRolloutSection } from './open-rollouts.ts';
import { runningSection } from './running-commands.ts';
import { openRunsSection } from './runs.ts';
import { describeCounts, stateText, tally } from './states.ts';
import { updateColumns, updatesSection } from './updates.ts';

const holdsInNote = 3;

function note(host: HostStatus): string {
  const cause = [isExplainedByHolds(host) ? '' : firstLine(host.message), rebootNote(host)].filter(Boolean).join(' ');
  const holds = holdLines(host);
  const more = holds.length > holdsInNote ? `and ${count(holds.length - holdsInNote, 'more hold')}` : '';
  return [cause, drainNote(host), ...holds.slice(0, holdsInNote), more].filter((part) => part !== '').join('; ');
}

export function hostTable(hosts: HostStatus[], { labels = false, updates = false } = {}): Text[] {
  const rows = table(hosts, {
    HOST: (host) => host.name,
    STATE: (host) => stateText(shownState(host)),
    CONNECTED: (host) => (host.connected ? 'yes' : red('no')),
    CATALOG: (host) => `${host.catalogVersion}`,
    APPLIED: (host) => `${host.appliedVersion}`,
    VERSION: (host) => host.packageVersion,
    EPHEMERAL: (host) => host.ephemeral,
    ...(updates && updateColumns),
    LABELS: (host) => (labels ? labelList(host.labels) : ''),
    NOTE: note,
  });
  return paragraphs(rows, deliveryAdvice(hosts));
}

export function fleetSummary(hosts: HostStatus[]): string {
  const offline = hosts.filter(({ connected }) => !connected).length;
  const draining = hosts.filter((host) => host.draining).length;
  const states = describeCounts(tally(hosts.map(shownState)));
  return `${count(hosts.length, 'host')}: ${states}${offline > 0 ? `; ${offline} offline` : ''}${draining > 0 ? `; ${draining} draining` : ''}.`;
}

export const noHostsYet = 'No hosts yet. "trueup join-token create" makes a token with which one can join.';

export function resourceLines(resource: HostResource): Text[] {
  return [
    [stateText(resource.status), ' ', resource.id, dim(`  (${policyName(resource)})`)],
    ...indent([...linesOf(resource.message ?? ''), ...diffLines(resource.id, resource.diff)], 4),
  ];
}

/** One row per leaf, named as templates and --fact name it. */
function factRows(value: Json, path: string): Text[][] {
  if (!isJsonObject(value)) return [[path, typeof value === 'string' ? value : JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, inner]) => factRows(inner, path ? `${path}.${key}` : key));
}

function overview(host: HostDetail): Text[] {
  const since = host.since ? `, since ${localTime(host.since)} (${relativeTime(host.since)})` : '';
  const reboot = rebootNote(host);
  return align([
    [dim('Host'), bold(host.name)],
    [dim('State'), [stateText(shownState(host)), host.message ? `: ${firstLine(host.message)}` : '']],
    ...(reboot ? [[dim('Reboot'), reboot]] : []),
    [dim('Connected'), [host.connected ? 'yes' : red('no'), since]],
    ...(host.ephemeral ? [[dim('Ephemeral'), `removed once it has been away for ${host.ephemeral}`]] : []),
    [dim('Catalog'), `version ${host.catalogVersion}, applied ${host.appliedVersion}`],
    [dim('Resources'), describeCounts(tally(host.resources.map(({ status }) => status))) || 'none'],
    [dim('Labels'), labelList(host.labels) || 'none'],
    [dim('Agent'), `${host.agentVersion}, enrolled ${localTime(host.enrolledAt)}`],
  ]);
}

export function hostDetailLines(
  host: HostDetail,
  runs: RunSummary[],
  show: { facts?: boolean; resources?: boolean; updates?: boolean },
): Text[] {
  const resources = host.resources.filter(({ status }) => show.resources || status !== 'converged');
  const policies = table(host.policies, {
    POLICY: policyName,
    REVISION: ({ revision }) => `${revision}`,
    STATUS: ({ status }) => stateText(status),
    NOTE: ({ message }) => firstLine(message),
  });
  return paragraphs(
    overview(host),
    section(
      'Problems',
      host.problems.flatMap(({ message }) => hanging('', message)),
    ),
    section('Holds', [...holdLines(host), ...deliveryAdvice([host])]),
    drainSection(host),
    runningSection(host.running),
    hostRolloutSection(host.rollouts),
    openRunsSection(runs),
    updatesSection(host.updates, show.updates),
    section('Policies', policies),
    section(
      'Blocked',
      host.blocked.flatMap((entry) => hanging(`${policyName(entry)}: `, entry.reason)),
    ),
    section(show.resources ? 'Resources' : 'Not converged', resources.flatMap(resourceLines)),
    section('Latest operations', operationTable(host.operations)),
    section('Facts', show.facts ? align(factRows(host.facts, '')) : []),
  );
}
