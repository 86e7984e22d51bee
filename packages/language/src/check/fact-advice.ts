// What to tell a site's author about a fact that no host has, or a comparison that can't mean what it says.
import { factsShape, nameBelow, type Shape, shapeAt } from '@trueup/shared/facts/shape';
import type { Json } from '@trueup/shared/json';
import { describeValue, nearestName, printable, quote, suggest } from '../site/wording.ts';
import { kindOf } from '../templates/values/data.ts';

const kinds = new Map([
  ['string', 'text'],
  ['number', 'a number'],
  ['boolean', 'a boolean'],
  ['array', 'a list'],
  ['object', 'a map'],
]);

/** What Ansible, Puppet and os-release call some of the facts. */
const borrowedNames = new Map([
  ['facts.os_family', 'facts.os.family'],
  ['facts.osfamily', 'facts.os.family'],
  ['facts.distribution', 'facts.os.name'],
  ['facts.distribution_version', 'facts.os.version'],
  ['facts.distribution_major_version', 'facts.os.major'],
  ['facts.distribution_release', 'facts.os.codename'],
  ['facts.default_ipv4', 'facts.network.ipv4'],
  ['facts.processor_vcpus', 'facts.cpu.count'],
  ['facts.os.id', 'facts.os.name'],
  ['facts.os.release', 'facts.os.version'],
  ['facts.os.version.major', 'facts.os.major'],
  ['facts.kernel.version', 'facts.kernel.release'],
]);

export function kindOfShape({ schema }: Shape): string {
  return kinds.get(schema.type ?? '') ?? '';
}

/** The fact of this name in any section: `facts.family` means `facts.os.family`. */
function factNamed(key: string): string | undefined {
  const sections = Object.keys(factsShape.schema.properties ?? {}).flatMap((each) => shapeAt(factsShape, each) ?? []);
  const section = sections.find(({ schema }) => Object.hasOwn(schema.properties ?? {}, key));
  return section && nameBelow(section, key);
}

export function unknownKey(parent: Shape, key: string): string {
  const name = nameBelow(parent, key);
  const keys = Object.keys(parent.schema.properties ?? {});
  const nearest = nearestName(key, keys);
  const elsewhere = /^facts(\.\w+)?$/.test(parent.name) && keys.length > 0 ? factNamed(key) : undefined;
  const meant = borrowedNames.get(name) ?? (nearest === undefined ? elsewhere : nameBelow(parent, nearest));
  const fault = `${quote(name)} is undefined on every host.`;
  if (meant !== undefined) return `${fault} Did you mean ${quote(meant)}?`;
  if (keys.length === 0) {
    const fix = parent.schema.type === 'array' ? 'Take one item first, as with [0].' : `Remove ${quote(key)}.`;
    return `${fault} ${quote(parent.name)} is ${kindOfShape(parent)}. ${fix}`;
  }
  const custom = parent.name === 'facts' ? ` A custom fact is ${quote(`facts.custom.${key}`)}.` : '';
  return fault + suggest(key, keys) + custom;
}

const looksNumeric = (text: string): boolean => /^\d+(\.\d+)?$/.test(text);

/** `typed` is the value as it was written, which tells 24.10 from 24.1. */
function retyped(shape: Shape, value: Json, typed: string): string {
  const { type, properties = {} } = shape.schema;
  if (type === 'string' && typeof value !== 'object') return `Write ${quote(typed)}, with the quotes.`;
  if (type === 'number' && typeof value === 'string' && looksNumeric(value)) return `Write ${value}, with no quotes.`;
  if (type === 'boolean') return 'Write true or false, with no quotes.';
  if (type === 'array' || (type === 'string' && Array.isArray(value))) return 'To look in a list, use "in".';
  const [key] = Object.keys(properties);
  if (key !== undefined) return `Compare one of its keys, such as ${quote(nameBelow(shape, key))}.`;
  return `Compare it with ${kindOfShape(shape)}.`;
}

function isOtherKind(shape: Shape, value: Json): boolean {
  // `get()` gives none for a missing key, and the engine takes 1 for true.
  if (value === null || (shape.schema.type === 'boolean' && (value === 0 || value === 1))) return false;
  return kindOf(value) !== kindOfShape(shape);
}

function describeTyped(value: Json, typed: string): string {
  if (typeof value === 'object') return kindOf(value);
  return typeof value === 'string' ? `the text ${quote(value)}` : `the ${typeof value} ${printable(typed)}`;
}

export function neverEqual(shape: Shape, value: Json, typed: string): string | undefined {
  const { name, schema } = shape;
  if (isOtherKind(shape, value)) {
    const fault = `${quote(name)} is ${kindOfShape(shape)}, so it never equals ${describeTyped(value, typed)}.`;
    const major = name === 'facts.os.version' && /^\d+$/.test(typed) ? ' Or use "facts.os.major", a number.' : '';
    return `${fault} ${retyped(shape, value, typed)}${major}`;
  }
  if (typeof value !== 'string') return undefined;
  const [spelt = {}, lower] = [schema['x-spelt'], value.toLowerCase()];
  const meant = Object.hasOwn(spelt, lower) ? spelt[lower] : nearestName(value, schema['x-usual'] ?? []);
  if (meant === undefined || meant === value) return undefined;
  return `${quote(name)} is never ${describeValue(value)}. Did you mean ${quote(meant)}?`;
}

/** `operator` is as it would read with the fact on the left. `value` is left out where the other side is not written. */
export function wronglyOrdered(shape: Shape, operator: string, value?: Json, typed = '…'): string | undefined {
  const { name, schema } = shape;
  const asVersion = `Write ${printable(name)} is version(${quote(typed)}, "${operator}").`;
  const isVersionMeant = schema['x-version'] === true || (schema.type === 'string' && /^\d+(\.\d+)*$/.test(typed));
  if (value !== undefined && isOtherKind(shape, value)) {
    const fault = `${quote(name)} is ${kindOfShape(shape)}, so it can't be ordered with ${describeTyped(value, typed)}.`;
    return `${fault} ${isVersionMeant ? asVersion : retyped(shape, value, typed)}`;
  }
  return isVersionMeant ? `${quote(name)} is ordered as text here, so "9" comes after "10". ${asVersion}` : undefined;
}
