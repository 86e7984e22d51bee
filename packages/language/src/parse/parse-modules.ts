import { compareText, type Json } from '@trueup/shared/json';
import { parameterTypes, schemaOfParameter } from '../schema/parameters.ts';
import { ModuleKeys, ParameterKeys, variableName } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Module, Parameter } from '../site/site.ts';
import { quote } from '../site/wording.ts';
import { type Entry, isEmpty, jsonOf } from '../yaml/yaml-tree.ts';
import { dataNodeOf } from './parse-data.ts';
import { parseResources, type ResourceContext } from './parse-resources.ts';
import { varsOf } from './parse-templated.ts';
import { conformNode, isValidName, itemsOf, Section } from './section.ts';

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

function parseLongForm(name: string, entry: Entry, problems: ProblemList): Parameter {
  const subject = `The parameter ${quote(name)}`;
  const section = new Section(entry, ParameterKeys, subject, problems);
  const type = section.value('type') ?? 'any';
  const item = schemaOfParameter({ type });
  const listed = section.value('choices') && section.node('choices');
  const choices =
    listed && conformNode({ node: listed, key: 'choices', subject }, { type: 'array', items: item }, problems);
  const parameter = { type, place: entry.place, ...(choices ? { choices: choices as Json[] } : {}) };
  const node = section.entries.get('default')?.node;
  const required = section.value('required');
  if (node === undefined) return required === false ? { ...parameter, default: null } : parameter;
  if (required) problems.error(section.placeOf('required'), `${subject} has both "required" and "default". Keep one.`);
  if (isEmpty(node) || (type === 'any' && !choices)) {
    return { ...parameter, default: dataNodeOf(node, node.place, problems).value };
  }
  const value = conformNode({ node, key: 'default', subject }, schemaOfParameter(parameter), problems);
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

function parameterEntries(section: Section<typeof ModuleKeys>): [string, Entry][] {
  const params = section.node('params');
  if (params?.kind !== 'list') return [...section.map('params')];
  return itemsOf(params).flatMap((node): [string, Entry][] => {
    const { place } = node;
    if (node.kind === 'scalar') return [[node.text, { place, node: { ...node, value: null } }]];
    section.problems.error(place, 'A list of "params" holds only names. For types and defaults, use a map.');
    return [];
  });
}

export function parseModule(name: string, entry: Entry, context: ResourceContext): Module {
  const { problems } = context;
  const section = new Section(entry, ModuleKeys, `The module ${quote(name)}`, problems);
  const params = parameterEntries(section).sort(([a], [b]) => compareText(a, b));
  return {
    name,
    place: entry.place,
    params: new Map(params.map(([key, each]) => [key, parseParameter(key, each, problems)])),
    vars: varsOf(section.map('vars'), problems),
    resources: parseResources(section.node('resources'), context),
  };
}
