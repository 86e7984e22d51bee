import type { Change } from '@trueup/shared/protocol/report';
import { bold, cyan, dim, green, indent, linesOf, red, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome, policyName } from '../terminal/wording.ts';

const marks: Record<string, Text> = {
  create: green('+ create'),
  update: yellow('~ update'),
  delete: red('- delete'),
  run: cyan('> run'),
  unknown: dim('? unknown'),
};

/** The header of a text diff is left out where the resource's id already names the file. */
export function diffLines(resource: string, diff = ''): Text[] {
  const shown = diff.replace(/^--- .*\n\+\+\+ (.*)\n(?=@@)/m, (header, file) =>
    file === '/dev/null' || resource.endsWith(file) ? '' : header,
  );
  return linesOf(shown).map((line) => {
    if (line.startsWith('+')) return green(line);
    if (line.startsWith('-')) return red(line);
    return line.startsWith('@@') ? cyan(line) : line;
  });
}

export function changeLines(change: Change): Text[] {
  const heading = [marks[change.action] ?? change.action, ' ', change.resource, dim(`  (${policyName(change)})`)];
  return [heading, ...indent(diffLines(change.resource, change.diff), 4)];
}

export interface ChangeGroup {
  hosts: string[];
  changes: Change[];
}

/** Each distinct change appears once, under exactly the hosts that share it. The widest group comes first. */
export function groupChanges(changes: [host: string, change: Change][]): ChangeGroup[] {
  const distinct = new Map<string, { change: Change; hosts: Set<string> }>();
  for (const [host, change] of changes) {
    const key = JSON.stringify([change.namespace, change.policy, change.resource, change.action, change.diff]);
    const entry = distinct.get(key) ?? { change, hosts: new Set() };
    distinct.set(key, entry);
    entry.hosts.add(host);
  }
  const groups = new Map<string, ChangeGroup>();
  for (const { change, hosts } of distinct.values()) {
    const key = [...hosts].join(' ');
    const group = groups.get(key) ?? { hosts: [...hosts], changes: [] };
    groups.set(key, group);
    group.changes.push(change);
  }
  return [...groups.values()].sort((a, b) => b.hosts.length - a.hosts.length);
}

export function groupedChangeLines(changes: [host: string, change: Change][]): Text[] {
  return groupChanges(changes).flatMap(({ hosts, changes }, at) => [
    ...(at > 0 ? [''] : []),
    [bold(`${count(hosts.length, 'host')}: `), nameSome(hosts)],
    ...indent(changes.flatMap(changeLines)),
  ]);
}
