import { changesByHost } from '@trueup/shared/api/change-groups';
import type { Plan } from '@trueup/shared/api/changes';
import { bold, dim, hanging, paragraphs, red, section, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome } from '../terminal/wording.ts';
import { groupedChangeLines } from './changes.ts';

export function hostsWith(plan: Plan, kind: 'changes' | 'drift'): string[] {
  return plan.hosts.filter((host) => host[kind].length > 0).map(({ name }) => name);
}

function failedHosts(plan: Plan): string[] {
  return [...new Set(plan.failures.map(({ host }) => host))];
}

function summary(plan: Plan): string {
  const changing = hostsWith(plan, 'changes').length;
  const changes = count(changesByHost(plan, 'changes').length, 'change');
  const others = {
    drifted: hostsWith(plan, 'drift').length,
    blocked: new Set(plan.blocked.map(({ host }) => host)).size,
    failed: failedHosts(plan).length,
    offline: plan.offline.length,
    ahead: plan.ahead.length,
  };
  const notes = Object.entries(others).flatMap(([what, hosts]) => (hosts > 0 ? `${count(hosts, 'host')} ${what}` : []));
  if (plan.hosts.length === 0 && notes.length === 0) return 'No changes: no host is affected.';
  const main =
    changing > 0
      ? `${changes} on ${changing} of ${count(plan.hosts.length, 'host')}`
      : `No changes on ${count(plan.hosts.length, 'host')}`;
  return `${[main, ...notes].join('; ')}.`;
}

function blockedLines({ blocked }: Plan): Text[] {
  const hostsByReason = new Map<string, string[]>();
  for (const { host, policy, reason } of blocked) {
    const line = `${policy}: ${reason}`;
    const hosts = hostsByReason.get(line) ?? [];
    hostsByReason.set(line, hosts);
    hosts.push(host);
  }
  return [...hostsByReason].flatMap(([line, hosts]) => hanging([bold(nameSome(hosts)), '  '], line));
}

/** `relocate` rewrites the places that a message names. */
export function planLines(plan: Plan, relocate: (message: string) => string = (message) => message): Text[] {
  const names = (hosts: string[]): Text[] => (hosts.length > 0 ? [hosts.join(', ')] : []);
  const failures = plan.failures.flatMap(({ host, reason, message }) =>
    hanging([bold(host), dim(`  ${reason}  `)], relocate(message)),
  );
  return paragraphs(
    groupedChangeLines(changesByHost(plan, 'changes')),
    section(yellow('Drifted (what a repair would do)'), groupedChangeLines(changesByHost(plan, 'drift'))),
    section(yellow('Blocked'), blockedLines(plan)),
    section(yellow('Offline (they catch up when they are back)'), names(plan.offline)),
    section(yellow('Ahead of this server (they take nothing until "trueup hosts resync")'), names(plan.ahead)),
    section(red('Failures'), failures),
    [bold(summary(plan))],
  );
}
