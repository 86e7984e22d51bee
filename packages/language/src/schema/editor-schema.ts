import { builtInTypes } from '@trueup/shared/resources/built-in';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import type { Schema } from './conform.ts';
import { InstanceKeys, OutputKeys, ParameterKeys, ResourceKeys, SiteKeys } from './site-schema.ts';

const template = { type: 'string', pattern: '\\{[{%#]' };
const scalar = { type: ['string', 'number', 'boolean'] };

function mapValues(schemas: Record<string, Schema>, convert: (schema: Schema) => object): Record<string, object> {
  return Object.fromEntries(Object.entries(schemas).map(([key, schema]) => [key, convert(schema)]));
}

function mapForm(schema: Schema, loosen: (inner: Schema) => object): object {
  const { properties, patternProperties, additionalProperties } = schema;
  return {
    ...schema,
    ...(properties && { properties: mapValues(properties, loosen) }),
    ...(patternProperties && { patternProperties: mapValues(patternProperties, loosen) }),
    ...(typeof additionalProperties === 'object' && { additionalProperties: loosen(additionalProperties) }),
  };
}

/** The ways in which a site may write a value that the reader turns into what `schema` describes. */
function formsOf(schema: Schema, kind: string | undefined, loosen: (inner: Schema) => object): object[] {
  const branches = schema.anyOf ?? schema.oneOf;
  if (branches) return branches.map(loosen);
  if (schema.enum || schema.const !== undefined) return [schema];
  switch (schema.type) {
    case 'string':
      return [{ ...schema, ...scalar, ...(kind === 'mode' && { pattern: '^(0o|0)?([0-7]{3,4}|0)$' }) }];
    case 'boolean':
      return [schema, { type: 'string', pattern: '^([Yy](es|ES)|[Nn][Oo]|[Oo]([Nn]|ff|FF)|true|false)$' }];
    case 'integer':
    case 'number':
      return [schema, { type: 'string', pattern: '^[+-]?\\d+(\\.\\d+)?$' }];
    case 'array': {
      const items = loosen(schema.items ?? {});
      return [{ ...schema, items }, ...(kind === 'one-or-more' ? [items] : [])];
    }
    case 'object':
      return [mapForm(schema, loosen)];
    default:
      return [schema];
  }
}

function asWritten(schema: Schema, takesTemplates: boolean): object {
  const { description, 'x-kind': kind, 'x-expected': _expected, ...rest } = schema;
  const forms = formsOf(rest, kind, (inner) => asWritten(inner, takesTemplates));
  return { description, anyOf: [...forms, ...(takesTemplates ? [template] : []), { type: 'null' }] };
}

const asLiteral = (schema: Schema): object => asWritten(schema, false);
const asTemplated = (schema: Schema): object => asWritten(schema, true);

function whenType(type: string, then: object): object {
  return { if: { type: 'object', required: ['type'], properties: { type: { const: type } } }, then };
}

function resourceOf({ type, summary, name, fields }: ResourceType): object {
  const { properties = {}, required = [] } = fields as Schema;
  const common = Object.keys(ResourceKeys.properties).map((key) => [key, true]);
  const own = mapValues({ name: name as Schema, ...properties }, asTemplated);
  return whenType(type, {
    type: 'object',
    description: summary,
    required,
    properties: { ...Object.fromEntries(common), ...own },
    additionalProperties: false,
  });
}

function resourceSchema(): object {
  // Any other name may be a type that the site's `providers` bring.
  const type = { anyOf: [{ enum: [...builtInTypes.keys(), 'module'] }, { type: 'string' }] };
  return {
    type: 'object',
    required: ResourceKeys.required,
    properties: { ...mapValues(ResourceKeys.properties as Record<string, Schema>, asLiteral), type },
    allOf: [
      ...[...builtInTypes.values()].map(resourceOf),
      whenType('module', mapForm(InstanceKeys as Schema, asLiteral)),
    ],
  };
}

/** A JSON Schema of one file of a site, with which an editor completes keys and marks mistakes. */
export function editorSchema(): object {
  const terms = [scalar, { type: 'array', items: scalar, minItems: 1 }];
  const part = { anyOf: terms };
  const longTarget = {
    type: 'object',
    properties: { any: part, all: part, except: { anyOf: [...terms, { const: [] }] } },
  };
  const parameter = { anyOf: [{ not: { type: 'object' } }, mapForm(ParameterKeys as Schema, asLiteral)] };
  const isLongOutput = { type: 'object', anyOf: [{ required: ['value'] }, { required: ['waits_for'] }] };
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A file of a Trueup site',
    ...mapForm(SiteKeys as Schema, asLiteral),
    type: ['object', 'null'],
    definitions: {
      resource: resourceSchema(),
      target: { anyOf: [...terms, { ...longTarget, additionalProperties: false, minProperties: 1 }] },
      parameters: { type: ['object', 'array'], additionalProperties: parameter, items: { type: 'string' } },
      output: { anyOf: [{ not: isLongOutput }, mapForm(OutputKeys as Schema, asLiteral)] },
    },
  };
}
