import { compareText, type Json } from '@trueup/shared/json';
import { Conformer } from '../schema/conform.ts';
import { conformParameter, parameterTypes, schemaOfParameter } from '../schema/parameters.ts';
import { patternFault } from '../schema/patterns.ts';
import { ParameterKeys, variableName } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Parameter } from '../site/site.ts';
import { quote } from '../site/wording.ts';
import { type Entry, isEmpty, jsonOf, type Node } from '../yaml/yaml-tree.ts';
import { dataNodeOf } from './parse-data.ts';
import { conformNode, isValidName, itemsOf, Section } from './section.ts';

type WithParameters = {
  problems: ProblemList;
  node(key: 'params'): Node | undefined;
  map(key: 'params'): Map<string, Entry>;
};

/** What other languages call the types. */
const borrowedTypes = new Map([
  ['str', 'string'],
  ['int', 'integer'],
  ['float', 'number'],
  ['bool', 'boolean'],
  ['array', 'list'],
  ['dict', 'map'],
  ['object', 'map'],
]);

function patternOf(section: Section<typeof ParameterKeys>, type: Parameter['type']): string | undefined {
  const pattern = section.value('pattern');
  if (pattern === undefined) return undefined;
  const refuse = (sentence: string): undefined =>
    section.problems.error(section.placeOf('pattern'), `${section.subject} ${sentence}`);
  if (section.node('choices')) return refuse('has both "choices" and "pattern". Keep one.');
  if (type !== 'string' && type !== 'list') return refuse('has a "pattern", so its type must be string or list.');
  const fault = patternFault(pattern);
  return fault === undefined ? pattern : refuse(`has a "pattern" that ${fault}`);
}

function parseLongForm(name: string, entry: Entry, problems: ProblemList): Parameter {
  const subject = `The parameter ${quote(name)}`;
  const section = new Section(entry, ParameterKeys, subject, problems);
  const type = section.value('type') ?? (section.node('pattern') ? 'string' : 'any');
  const [pattern, description] = [patternOf(section, type), section.node('description')];
  const item = schemaOfParameter({ type });
  const listed = section.value('choices') && section.node('choices');
  if (type === 'list' && listed?.kind === 'list' && listed.items.every(({ kind }) => kind === 'scalar')) {
    const fix = 'To limit each item, use a "pattern" such as "a|b".';
    problems.error(listed.place, `${subject} is a list, so each of its "choices" must be a whole list. ${fix}`);
    return { type, place: entry.place };
  }
  const choices =
    listed && conformNode({ node: listed, key: 'choices', subject }, { type: 'array', items: item }, problems);
  const parameter: Parameter = {
    type,
    place: entry.place,
    ...(choices ? { choices: choices as Json[] } : {}),
    ...(pattern !== undefined && { pattern }),
    ...(description?.kind === 'scalar' && { description: description.text }),
  };
  const node = section.entries.get('default')?.node;
  const required = section.value('required');
  if (node === undefined) return required === false ? { ...parameter, default: null } : parameter;
  if (required) problems.error(section.placeOf('required'), `${subject} has both "required" and "default". Keep one.`);
  if (isEmpty(node) || (type === 'any' && !choices)) {
    return { ...parameter, default: dataNodeOf(node, node.place, problems).value };
  }
  const value = conformNode({ node, key: 'default', subject }, schemaOfParameter(parameter), problems);
  const conformer = new Conformer();
  if (value !== undefined) conformParameter('default', parameter, value, conformer);
  for (const { sentence } of conformer.faults) problems.error(node.place, `${subject} ${sentence}`);
  return { ...parameter, default: value ?? null };
}

/** The short forms are nothing at all, the name of a type, and a default that is not a map. */
function parseParameter(name: string, entry: Entry, problems: ProblemList): Parameter {
  const { place, node } = entry;
  isValidName(name, place, variableName, problems);
  if (node.kind === 'map' || isEmpty(node)) return parseLongForm(name, entry, problems);
  const type = parameterTypes.find((each) => each === jsonOf(node));
  const meant = !type && node.kind === 'scalar' && node.plain ? borrowedTypes.get(node.text) : undefined;
  if (meant) problems.warn(place, `This gives ${quote(name)} a default. For the type, write "${meant}".`);
  return type ? { type, place } : { type: 'any', place, default: dataNodeOf(node, place, problems).value };
}

function parameterEntries(section: WithParameters): [string, Entry][] {
  const params = section.node('params');
  if (params?.kind !== 'list') return [...section.map('params')];
  return itemsOf(params).flatMap((node): [string, Entry][] => {
    const { place } = node;
    if (node.kind === 'scalar') return [[node.text, { place, node: { ...node, value: null } }]];
    section.problems.error(place, 'A list of "params" holds only names. For types and defaults, use a map.');
    return [];
  });
}

/** The `params` of a module or a task, in name order. */
export function parseParameters(section: WithParameters): Map<string, Parameter> {
  const entries = parameterEntries(section).sort(([a], [b]) => compareText(a, b));
  return new Map(entries.map(([name, entry]) => [name, parseParameter(name, entry, section.problems)]));
}
