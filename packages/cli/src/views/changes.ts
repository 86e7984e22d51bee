import { type ByHost, groupChanges } from '@trueup/shared/api/plan-contents';
import { diffWithoutHeader } from '@trueup/shared/api/wording';
import type { Change, ResourceRef } from '@trueup/shared/protocol/report';
import { bold, cyan, dim, green, indent, linesOf, red, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome, policyName } from '../terminal/wording.ts';

export const marks: Record<string, Text> = {
  create: green('+ create'),
  update: yellow('~ update'),
  delete: red('- delete'),
  run: cyan('> run'),
  unknown: dim('? unknown'),
};

export const headings = {
  removals: red('Removed or reverted'),
  unmanaged: red('No longer managed (it stays on the machine as it is)'),
};

export function diffLines(resource: string, diff = ''): Text[] {
  return linesOf(diffWithoutHeader(resource, diff)).map((line) => {
    if (line.startsWith('+')) return green(line);
    if (line.startsWith('-')) return red(line);
    return line.startsWith('@@') ? cyan(line) : line;
  });
}

function headingOf(mark: Text, place: ResourceRef): Text {
  return [mark, ' ', place.resource, dim(`  (${policyName(place)})`)];
}

export function changeLines(change: Change): Text[] {
  const { resource, action, diff, removes = [], reverts } = change;
  const mark = reverts ? red('< revert') : (marks[action] ?? action);
  const details = [...removes.map((thing) => red(`removes ${thing}`)), ...diffLines(resource, diff)];
  return [headingOf(mark, change), ...indent(details, 4)];
}

export const unmanagedLine = (resource: ResourceRef): Text => headingOf(red('! unmanaged'), resource);

export function groupedChangeLines(changes: ByHost<Change>): Text[] {
  return groupedLines(changes, changeLines);
}

export function groupedLines<Item extends ResourceRef>(items: ByHost<Item>, linesFor: (item: Item) => Text[]): Text[] {
  return groupChanges(items).flatMap(({ hosts, changes }, at) => [
    ...(at > 0 ? [''] : []),
    [bold(`${count(hosts.length, 'host')}: `), nameSome(hosts)],
    ...indent(changes.flatMap(linesFor)),
  ]);
}
