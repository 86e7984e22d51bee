import { groupChanges } from '@trueup/shared/api/change-groups';
import { diffWithoutHeader } from '@trueup/shared/api/wording';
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

export function diffLines(resource: string, diff = ''): Text[] {
  return linesOf(diffWithoutHeader(resource, diff)).map((line) => {
    if (line.startsWith('+')) return green(line);
    if (line.startsWith('-')) return red(line);
    return line.startsWith('@@') ? cyan(line) : line;
  });
}

export function changeLines(change: Change): Text[] {
  const heading = [marks[change.action] ?? change.action, ' ', change.resource, dim(`  (${policyName(change)})`)];
  return [heading, ...indent(diffLines(change.resource, change.diff), 4)];
}

export function groupedChangeLines(changes: [host: string, change: Change][]): Text[] {
  return groupChanges(changes).flatMap(({ hosts, changes }, at) => [
    ...(at > 0 ? [''] : []),
    [bold(`${count(hosts.length, 'host')}: `), nameSome(hosts)],
    ...indent(changes.flatMap(changeLines)),
  ]);
}
