import { append } from '@trueup/shared/group-by';
import { compareText, type Json } from '@trueup/shared/json';
import { booleanOf } from '../schema/conform.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { DataNode } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { quote } from '../site/wording.ts';
import type { Node } from '../yaml/yaml-tree.ts';
import { entriesOf } from './section.ts';

function mapOf(place: Place, unsorted: Iterable<[string, DataNode]>, replace: boolean): DataNode {
  const entries = [...unsorted].sort(([a], [b]) => compareText(a, b));
  const value = Object.freeze(Object.fromEntries(entries.map(([key, node]) => [key, node.value])));
  return { place, value, entries: new Map(entries), ...(replace ? { replace } : {}) };
}

function warnOfSurprise({ text, plain, place }: Node & { kind: 'scalar' }, problems: ProblemList): void {
  const meaning = booleanOf(text);
  if (plain && meaning !== undefined && !/^(true|false)$/i.test(text)) {
    problems.warn(place, `${text} stays text in data. Write ${meaning} for a boolean, or ${quote(text)} for the text.`);
  }
  if (text.includes('{{')) {
    problems.warn(place, 'Data is never rendered, so this {{ … }} stays text. Move it to "vars", or mark it !raw.');
  }
}

/** The value of data or a default, frozen, since hosts share it. */
export function dataNodeOf(node: Node, place: Place, problems: ProblemList, isInRaw = false): DataNode {
  const isRaw = isInRaw || node.tag === '!raw';
  switch (node.kind) {
    case 'broken':
      return { place, value: null };
    case 'scalar':
      if (!isRaw && typeof node.value === 'string') warnOfSurprise(node, problems);
      return { place, value: node.value };
    case 'list': {
      const items = node.items.map((item) => dataNodeOf(item, item.place, problems, isRaw).value);
      return { place, value: Object.freeze(items) as Json };
    }
    case 'map': {
      const entries = [...node.entries].map(([key, entry]): [string, DataNode] => [
        key,
        dataNodeOf(entry.node, entry.place, problems, isRaw),
      ]);
      return mapOf(place, entries, node.tag === '!replace');
    }
  }
}

export function dataOf(node: Node | undefined, problems: ProblemList): { data?: DataNode } {
  entriesOf(node, '"data"', problems);
  return node?.kind === 'map' ? { data: dataNodeOf(node, node.place, problems) } : {};
}

/** Joins the `data` of several files. They may share maps, but no two may set one value. */
export function joinData(nodes: DataNode[], problems: ProblemList, path = 'data'): DataNode | undefined {
  const [first, second] = nodes;
  if (first === undefined || second === undefined) return first;
  const whole = nodes.find((node) => node.entries === undefined);
  if (whole) return problems.definedTwice(quote(path), first.place, whole === first ? second.place : whole.place);
  const byKey = new Map<string, DataNode[]>();
  for (const [key, node] of nodes.flatMap(({ entries = [] }) => [...entries])) append(byKey, key, node);
  const entries = [...byKey].flatMap(([key, parts]): [string, DataNode][] => {
    const joined = joinData(parts, problems, `${path}.${key}`);
    return joined ? [[key, joined]] : [];
  });
  return mapOf(first.place, entries, false);
}
