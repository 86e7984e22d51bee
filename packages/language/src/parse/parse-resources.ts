import type { JsonObject } from '@trueup/shared/json';
import { label } from '@trueup/shared/resources/fields';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import { checkKnownParts, checkResource, type ResourceProblem } from '../schema/check-resource.ts';
import type { Schema } from '../schema/conform.ts';
import { InstanceKeys, ResourceKeys } from '../schema/site-schema.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { ResourceDeclaration, Templated } from '../site/site.ts';
import { describeValue, nearestName, printable, quote, suggest } from '../site/wording.ts';
import { type Entry, isEmpty, jsonOf, type Node } from '../yaml/yaml-tree.ts';
import { conditionsOf, templatedOf, varsOf } from './parse-templated.ts';
import { conformNode, Section } from './section.ts';

export interface ResourceContext {
  problems: ProblemList;
  types: ReadonlyMap<string, ResourceType>;
}

type ResourceSection = Section<typeof ResourceKeys>;

const commonKeys = Object.keys(ResourceKeys.properties);
const instanceName: Schema = label();

/** What other tools call the keys that every resource takes. */
const borrowedKeys = new Map([
  ['loop', 'for_each'],
  ['with_items', 'for_each'],
  ['with_dict', 'for_each'],
  ['require', 'after'],
  ['requires', 'after'],
  ['depends_on', 'after'],
  ['no_log', 'sensitive'],
  ['ensure', 'state'],
  ['src', 'source'],
  ['dest', 'name'],
  ['path', 'name'],
]);

export function splitFields(fields: Record<string, Templated>): { fields: JsonObject; deferred: string[] } {
  const entries = Object.entries(fields);
  const known = entries.flatMap(([key, each]) => (each.kind === 'literal' ? [[key, each.value] as const] : []));
  const deferred = entries.filter(([, each]) => each.kind !== 'literal').map(([key]) => key);
  return { fields: Object.fromEntries(known), deferred };
}

function textAt(node: Node, key: string): string | undefined {
  const value = node.kind === 'map' ? node.entries.get(key)?.node : undefined;
  return value?.kind === 'scalar' && value.value !== null ? value.text : undefined;
}

function edgesOf(section: ResourceSection, key: 'after' | 'notify' | 'tag'): Partial<ResourceDeclaration> {
  const node = section.node(key);
  if (node === undefined) return {};
  // A template is text too, so its shape can be checked now.
  const value = section.value(key);
  const templated = templatedOf(node, section.problems, true);
  return value ? { [key]: templated.kind === 'literal' ? { ...templated, value } : templated } : {};
}

function forEachOf(section: ResourceSection): Partial<ResourceDeclaration> {
  const node = section.entries.get('for_each')?.node;
  if (node === undefined) return {};
  const forEach = templatedOf(node, section.problems);
  if (node.kind === 'scalar' && forEach.kind === 'literal') {
    const fix = typeof node.value === 'string' ? ` Did you mean ${quote(`{{ ${node.text} }}`)}?` : '';
    const found = describeValue(node.value);
    section.problems.error(node.place, `${section.subject} needs a list or a map for "for_each", not ${found}.${fix}`);
  }
  return { forEach };
}

function commonPartsOf(section: ResourceSection, type: string, name: Node): ResourceDeclaration {
  const { problems } = section;
  const sensitive = section.value('sensitive');
  const onRemove = section.value('on_remove');
  return {
    type,
    place: section.place,
    name: templatedOf(name, problems, true),
    fields: {},
    when: conditionsOf(section.entries.get('when'), 'when', problems),
    vars: varsOf(section.map('vars'), problems),
    ...forEachOf(section),
    ...edgesOf(section, 'after'),
    ...edgesOf(section, 'notify'),
    ...edgesOf(section, 'tag'),
    ...(sensitive === undefined ? {} : { sensitive }),
    ...(onRemove === undefined ? {} : { onRemove }),
  };
}

function parseInstance(entry: Entry, subject: string, problems: ProblemList): ResourceDeclaration | undefined {
  const section = new Section(entry, InstanceKeys, subject, problems);
  const [name, use] = [section.node('name'), section.value('use')];
  if (name === undefined || use === undefined) return undefined;
  const declaration = commonPartsOf(section as unknown as ResourceSection, 'module', name);
  if (declaration.name.kind === 'literal') conformNode({ node: name, key: 'name', subject }, instanceName, problems);
  const params = [...section.map('params')].map(([key, { node }]) => [key, templatedOf(node, problems)]);
  return { ...declaration, use, fields: Object.fromEntries(params) };
}

/** A misspelt key may be meant as one of the type's fields, or as one that every resource takes. */
function isKnownField(section: ResourceSection, type: ResourceType, key: string): boolean {
  const { properties = {}, additionalProperties, patternProperties } = type.fields as Schema;
  if (Object.hasOwn(properties, key) || additionalProperties !== false || patternProperties) return true;
  const known = [...Object.keys(properties), ...commonKeys];
  const borrowed = borrowedKeys.get(key) ?? '';
  const meant = known.includes(borrowed) ? borrowed : nearestName(key, known);
  const fix = meant === undefined ? suggest(key, Object.keys(properties)) : ` Did you mean ${quote(meant)}?`;
  section.problems.error(section.placeOf(key), `${section.subject} has no field ${quote(key)}.${fix}`);
  return false;
}

function fieldsOf(section: ResourceSection, type: ResourceType): Record<string, Templated> {
  const fields: Record<string, Templated> = {};
  for (const [key, { place, node }] of section.entries) {
    if (Object.hasOwn(ResourceKeys.properties, key) || !isKnownField(section, type, key)) continue;
    if (node.kind === 'scalar' && node.value === null && node.text === '') {
      section.problems.warn(place, `${section.subject} has no value for ${quote(key)}, so it counts as left out.`);
    }
    fields[key] = templatedOf(node, section.problems, true);
  }
  return fields;
}

/** Only a template that is one `{{ … }}` and nothing else keeps its value's type. */
function isSurelyText(templated: Templated | undefined): boolean {
  return templated?.kind === 'template' && !/^\{.*\}$/s.test(templated.source.trim());
}

function check(declaration: ResourceDeclaration, type: ResourceType, subject: string): ResourceProblem[] {
  const name = declaration.name.kind === 'literal' ? declaration.name.value : undefined;
  const { fields, deferred } = splitFields(declaration.fields);
  if (name === undefined || deferred.length > 0) {
    const texts = deferred.filter((key) => isSurelyText(declaration.fields[key]));
    return checkKnownParts(type, subject, { name, fields, deferred, texts });
  }
  const result = checkResource(type, name, fields);
  if ('problems' in result) return result.problems;
  declaration.checked = result.resource;
  return [];
}

function parseResource(node: Node, { problems, types }: ResourceContext): ResourceDeclaration | undefined {
  const typeName = textAt(node, 'type');
  if (node.kind === 'broken') return undefined;
  if (node.kind !== 'map' || typeName === undefined) {
    return problems.error(node.place, 'A resource needs "type" and "name", as in { type: file, name: /etc/motd }.');
  }
  const entry = { place: node.place, node };
  const subject = printable(`${typeName}:${textAt(node, 'name') ?? '…'}`);
  if (typeName === 'module') return parseInstance(entry, subject, problems);
  const type = types.get(typeName);
  if (type === undefined) {
    const fix = suggest(typeName, [...types.keys(), 'module']);
    const place = node.entries.get('type')?.place ?? node.place;
    return problems.error(place, `There is no resource type ${quote(typeName)}.${fix}`);
  }
  const section = new Section(entry, ResourceKeys, subject, problems, () => true);
  const fields = fieldsOf(section, type);
  const name = section.node('name');
  if (name === undefined || name.kind === 'broken') return undefined;
  const declaration = commonPartsOf(section, typeName, name);
  declaration.fields = fields;
  const isBroken = (key: string): boolean => section.entries.get(key)?.node.kind === 'broken';
  const isWhole = [...node.entries.keys()].every(
    (key) => !isBroken(key) && (Object.hasOwn(fields, key) || Object.hasOwn(ResourceKeys.properties, key)),
  );
  const faults = check(declaration, type, subject);
  for (const { field, message } of faults) {
    // What seems to be missing may be the key that was just reported.
    if (field !== undefined || isWhole) problems.error(section.placeOf(field ?? ''), message);
  }
  for (const { field, sentence } of (faults.length === 0 && type.warnings?.(splitFields(fields).fields)) || []) {
    problems.warn(section.placeOf(field), `${subject} ${sentence}`);
  }
  return declaration;
}

export function parseResources(
  node: Node | undefined,
  context: ResourceContext,
  key = 'resources',
): ResourceDeclaration[] {
  if (node?.kind === 'list') return node.items.flatMap((item) => parseResource(item, context) ?? []);
  if (node && node.kind !== 'broken' && !isEmpty(node)) {
    const found = describeValue(jsonOf(node));
    context.problems.error(node.place, `"${key}" must be a list, not ${found}. Start each resource with "- ".`);
  }
  return [];
}
