// What a template may know of a value before any host has reported: its type and its keys, from the facts' schema. The
// check of a site follows shapes through expressions, to find a misspelt fact such as `facts.os.familly`.
import { type FactHints, Facts } from './fact-schema.ts';

/** The part of JSON Schema that describes facts. With no `type`, a value may be anything. */
export interface ShapeSchema extends FactHints {
  type?: string;
  /** What a message calls such a value, where its parent's name and its key don't say. */
  title?: string;
  properties?: Record<string, ShapeSchema>;
  patternProperties?: Record<string, ShapeSchema>;
  additionalProperties?: boolean;
  items?: ShapeSchema;
}

/** What is known of a value on every host. Where nothing is known, the shape is `undefined`. */
export interface Shape {
  schema: ShapeSchema;
  /** What a message calls it: `facts.os.version`. */
  name: string;
}

const text = { type: 'string' };
const hostKeys = {
  name: text,
  labels: { type: 'object', patternProperties: { '': text } },
  groups: { type: 'array', items: text },
  draining: { type: 'boolean' },
};

export const factsShape: Shape = { name: 'facts', schema: Facts as ShapeSchema };

/** It allows any key, because another check reports a key that `host` lacks. */
export const hostShape: Shape = { name: 'host', schema: { type: 'object', properties: hostKeys } };

export const fleetShape: Shape = listOf('fleet(…)', {
  name: '',
  schema: {
    type: 'object',
    properties: { ...hostKeys, facts: factsShape.schema, data: {} },
    additionalProperties: false,
  },
});

export function nameBelow({ name }: Shape, key: string): string {
  return name === '' ? key : `${name}.${key}`;
}

function shapeOf(schema: ShapeSchema | undefined, name: string): Shape | undefined {
  return schema?.type === undefined ? undefined : { schema, name: schema.title ?? name };
}

function embedded(shape: Shape | undefined): ShapeSchema {
  return shape ? { ...shape.schema, title: shape.name } : {};
}

export function listOf(name: string, item: Shape | undefined): Shape {
  return { name, schema: { type: 'array', items: embedded(item) } };
}

export function itemOf(list: Shape | undefined): Shape | undefined {
  return list && shapeOf(list.schema.items, `${list.name}[…]`);
}

/** Any value of a map whose keys the host chooses. */
export function anyValueOf(map: Shape, key = 'NAME'): Shape | undefined {
  return shapeOf(Object.values(map.schema.patternProperties ?? {})[0], nameBelow(map, key));
}

/** One entry of such a map, as a pair whose value is under `valueKey`. */
export function entryOf(map: Shape, valueKey: string): Shape {
  return { name: `${map.name}[…]`, schema: { type: 'object', properties: { [valueKey]: embedded(anyValueOf(map)) } } };
}

export function canHaveKey({ schema }: Shape, key: string): boolean {
  if (schema.type === 'array' || schema.type === 'string') return /^-?\d+$/.test(key);
  if (schema.type !== 'object') return false;
  return schema.additionalProperties !== false || Object.hasOwn(schema.properties ?? {}, key);
}

export function shapeAt(parent: Shape, key: string): Shape | undefined {
  const { type, properties = {} } = parent.schema;
  if (type === 'array') return itemOf(parent);
  return Object.hasOwn(properties, key) ? shapeOf(properties[key], nameBelow(parent, key)) : anyValueOf(parent, key);
}
