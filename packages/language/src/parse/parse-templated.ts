import { booleanOf } from '../schema/conform.ts';
import { variableName } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Condition, Templated, Vars } from '../site/site.ts';
import { describeValue, quote } from '../site/wording.ts';
import { type Entry, jsonOf, type Node } from '../yaml/yaml-tree.ts';
import { isValidName } from './section.ts';

/** What templates see without any `vars`. */
export const givenNames = ['host', 'facts', 'data', 'store', 'item', 'params', 'secret', 'fleet'];

const templateMark = /\{[{%#]/;

/** `asTyped` is for fields, whose schemas say whether `True` is text or a boolean. */
export function templatedOf(node: Node, problems: ProblemList, asTyped = false): Templated {
  const { place } = node;
  if (node.tag === '!replace') problems.error(place, '"!replace" has a meaning only in data. Remove it.');
  if (node.tag === '!raw' || node.kind === 'broken') return { kind: 'literal', value: jsonOf(node, asTyped), place };
  if (node.kind === 'scalar') {
    return templateMark.test(node.text)
      ? { kind: 'template', source: node.text, place }
      : { kind: 'literal', value: jsonOf(node, asTyped), place };
  }
  if (node.kind === 'list') {
    const items = node.items.map((item) => templatedOf(item, problems, asTyped));
    const values = items.flatMap((item) => (item.kind === 'literal' ? [item.value] : []));
    return values.length === items.length ? { kind: 'literal', value: values, place } : { kind: 'list', items, place };
  }
  const entries = [...node.entries].map(([key, entry]): [string, Templated] => [
    key,
    templatedOf(entry.node, problems, asTyped),
  ]);
  const values = entries.flatMap(([key, each]) => (each.kind === 'literal' ? [[key, each.value] as const] : []));
  return values.length === entries.length
    ? { kind: 'literal', value: Object.fromEntries(values), place }
    : { kind: 'map', entries, place };
}

function conditionOf(node: Node, key: string, problems: ProblemList): Condition | undefined {
  if (node.kind === 'broken') return undefined;
  if (node.kind !== 'scalar' || node.value === null || node.text.trim() === '') {
    const found = describeValue(jsonOf(node));
    return problems.error(node.place, `"${key}" needs an expression such as data.port > 80, not ${found}.`);
  }
  const text = node.text.trim();
  const inner = /^\{\{(.*)\}\}$/s.exec(text)?.[1];
  const source = inner === undefined || inner.includes('{{') ? text : inner.trim();
  if (source.startsWith('{{')) {
    return problems.error(node.place, `"${key}" is an expression already. Remove the {{ and }} from it.`);
  }
  return { source: String(booleanOf(source) ?? source), place: node.place };
}

export function conditionsOf(entry: Entry | undefined, key: string, problems: ProblemList): Condition[] {
  if (entry === undefined) return [];
  const nodes = entry.node.kind === 'list' ? entry.node.items : [entry.node];
  return nodes.flatMap((node) => conditionOf(node, key, problems) ?? []);
}

export function varsOf(entries: Map<string, Entry>, problems: ProblemList): Vars {
  return [...entries].map(([name, { place, node }]) => {
    if (givenNames.includes(name)) problems.error(place, `Templates have ${quote(name)} already. Rename this one.`);
    isValidName(name, place, variableName, problems);
    return [name, templatedOf(node, problems)];
  });
}
