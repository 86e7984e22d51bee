import type { Plan } from '@trueup/shared/api/changes';
import { completePlan, contentsOf, hostsIn, type PlanContents, waitingIn } from '@trueup/shared/api/plan-contents';
import { plannedTaskLines } from '@trueup/shared/api/task-wording';
import { appendOnce } from '@trueup/shared/group-by';
import { bold, dim, hanging, indent, paragraphs, red, section, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome } from '../terminal/wording.ts';
import { groupedChangeLines, groupedLines, headings, marks, unmanagedLine } from './changes.ts';
import { plannedRolloutLines } from './planned-rollout.ts';

function summary(plan: Plan, { removals, unmanaged, changes, drift }: PlanContents): string {
  const others = {
    drifted: hostsIn(drift),
    blocked: new Set(plan.blocked.map(({ host }) => host)).size,
    failed: new Set(plan.failures.map(({ host }) => host)).size,
    offline: plan.offline.length,
    ahead: plan.ahead.length,
  };
  const notes = Object.entries(others).flatMap(([what, hosts]) => (hosts > 0 ? `${count(hosts, 'host')} ${what}` : []));
  const within = plan.limit === undefined ? '' : ' of the limit';
  const tasks = plan.tasks && `${count(plan.tasks.length, 'task')} ${plan.tasks.length === 1 ? 'changes' : 'change'}`;
  if (tasks) notes.unshift(tasks);
  if (tasks && plan.hosts.length === 0 && notes.length === 1) return `${tasks}; no host${within} is affected.`;
  if (plan.hosts.length === 0 && notes.length === 0) return `No changes: no host${within} is affected.`;
  const total = removals.length + changes.length;
  const all = count(new Set([...plan.hosts, ...plan.unanswered].map(({ name }) => name)).size, 'host');
  const main = [
    total > 0 && `${count(total, 'change')} on ${hostsIn(removals, changes)} of ${all}`,
    removals.length > 0 && count(removals.length, 'removal'),
    plan.leaving.length > 0 &&
      (plan.leaving.length === 1 ? '1 policy leaves' : `${plan.leaving.length} policies leave`),
    unmanaged.length > 0 && `${count(unmanaged.length, 'resource')} no longer managed`,
  ].filter(Boolean);
  if (main.length === 0)
    main.push(`No changes ${waitingIn(plan).length > 0 ? 'yet ' : ''}on ${count(plan.hosts.length, 'host')}`);
  return `${[...main, ...notes].join('; ')}.`;
}

function limitNote({ limit }: Plan): Text[] {
  return limit === undefined ? [] : [yellow(`Limited to ${limit}: the other hosts were not previewed.`)];
}

function blockedLines({ blocked }: Plan): Text[] {
  const hostsByReason = new Map<string, string[]>();
  for (const { host, policy, reason, unknown } of blocked) {
    appendOnce(hostsByReason, [`${policy}: ${reason}`, ...unknown.map((id) => `? unknown ${id}`)].join('\n'), host);
  }
  return [...hostsByReason].flatMap(([line, hosts]) => hanging([bold(nameSome(hosts)), '  '], line));
}

function taskLines({ tasks = [] }: Plan): Text[] {
  return tasks.flatMap((change) => [
    [marks[change.action] ?? change.action, ' ', bold(change.name)],
    ...indent(plannedTaskLines(change), 4),
  ]);
}

/** `relocate` rewrites the places that a message names. */
export function planLines(given: Plan, relocate: (message: string) => string = (message) => message): Text[] {
  const plan = completePlan(given);
  const names = (hosts: string[]): Text[] => (hosts.length > 0 ? [hosts.join(', ')] : []);
  const failures = plan.failures.flatMap(({ host, reason, message }) =>
    hanging([bold(host), dim(`  ${reason}  `)], relocate(message)),
  );
  const contents = contentsOf(plan);
  const leaving = plan.leaving.map(({ policy, hosts }) => [
    bold(policy),
    ` leaves ${count(hosts.length, 'host')}: ${nameSome(hosts)}`,
  ]);
  const first = paragraphs(
    section(red('Policies that leave'), leaving),
    section(headings.removals, groupedChangeLines(contents.removals)),
    section(
      headings.unmanaged,
      groupedLines(contents.unmanaged, (resource) => [unmanagedLine(resource)]),
    ),
  );
  const changes = groupedChangeLines(contents.changes);
  return paragraphs(
    first,
    first.length > 0 ? section(bold('Other changes'), changes) : changes,
    section(bold('Tasks (they run only when started, or at their times)'), taskLines(plan)),
    section(yellow('Drifted (what a repair would do)'), groupedChangeLines(contents.drift)),
    section(yellow('Blocked'), blockedLines(plan)),
    section(yellow('Offline (they catch up when they are back)'), names(plan.offline)),
    section(yellow('Ahead of this server (they take nothing until "trueup hosts resync")'), names(plan.ahead)),
    section(red('Failures'), failures),
    section('Rollout', plannedRolloutLines(plan)),
    [bold(summary(plan, contents)), ...limitNote(plan)],
  );
}
