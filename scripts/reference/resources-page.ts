import type { Schema } from '@trueup/language/schema/conform';
import { ResourceKeys } from '@trueup/language/schema/site-schema';
import { builtInTypes } from '@trueup/shared/resources/built-in';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import { page, table } from './markdown.ts';

const kindWords: Record<string, string> = { path: 'path', mode: 'mode', regex: 'regular expression' };
const typeWords: Record<string, string> = { string: 'text', object: 'map' };

function kindOf(schema: Schema): string {
  if (schema.enum) return schema.enum.map((each) => `\`${each}\``).join(', ');
  if (schema.anyOf) return [...new Set(schema.anyOf.map(kindOf))].join(' or ');
  if (schema.items) return `${schema['x-kind'] === 'one-or-more' ? 'one or more' : 'list'}: ${kindOf(schema.items)}`;
  if (schema['x-expected']?.startsWith('a duration')) return 'duration';
  const type = String(schema.type ?? 'any');
  return kindWords[schema['x-kind'] ?? ''] ?? typeWords[type] ?? type;
}

function rowsOf({ properties = {}, required = [] }: Schema, prefix = ''): string[][] {
  return Object.entries(properties).flatMap(([name, schema]) => [
    [`\`${prefix}${name}\`${required.includes(name) ? ' (required)' : ''}`, kindOf(schema), schema.description ?? ''],
    ...rowsOf(schema, `${prefix}${name}.`),
  ]);
}

const head = ['Field', 'Value', 'Meaning'];

function sectionOf({ type, summary, name, fields, notifiable }: ResourceType): string[] {
  const rows = [...rowsOf({ properties: { name: name as Schema }, required: ['name'] }), ...rowsOf(fields as Schema)];
  return [`## ${type}`, `${summary}${notifiable ? ' It can be notified.' : ''}`, table(head, rows)];
}

export function resourcesPage(): string {
  const types = [...builtInTypes.values()];
  return page('Resources', 'packages/shared/src/resources', [
    types.map(({ type }) => `[${type}](#${type})`).join(' · '),
    "A resource's id is `type:name`. A field that is left out is left alone on the machine. See also [files](files.md), " +
      '[packages, services and accounts](system.md), [DNS](dns.md) and [your own types](custom-providers.md).',
    '## Every resource',
    table(head, rowsOf(ResourceKeys as Schema)),
    ...types.flatMap(sectionOf),
  ]);
}
