import { apiPrefix } from '@trueup/shared/api/http';

// The parts of OpenAPI that the server's document uses.

export interface Schema {
  type?: string;
  description?: string;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  patternProperties?: Record<string, Schema>;
  required?: string[];
}

type Content = { content?: Record<string, { schema?: Schema }> };

interface Described {
  operationId: string;
  summary: string;
  'x-role': string;
  'x-fleet-wide': boolean;
  parameters: { name: string; in: string; description?: string; schema: Schema }[];
  requestBody?: Content;
  responses: Record<string, Content>;
}

export interface ApiDocument {
  paths: Record<string, Record<string, Described>>;
}

export interface Endpoint extends Described {
  method: string;
  /** Below the API's prefix. */
  path: string;
}

export const documentPath = `${apiPrefix}/openapi.json`;

export function endpointsOf({ paths }: ApiDocument): Endpoint[] {
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, described]) => ({
      ...described,
      method: method.toUpperCase(),
      path: path.slice(apiPrefix.length),
    })),
  );
}

const topics: [title: string, paths: RegExp][] = [
  ['Hosts', /\/(hosts|summary|policies|resync)/],
  ['Activity', /^\/(operations|drift|blocked|event)/],
  ['Revisions and rollouts', /\/(plans|revisions|progress|roll|outputs)/],
  ['Access', /whoami|tokens|namespaces|audit/],
];

export const topicOf = ({ path }: Endpoint): string => topics.find(([, paths]) => paths.test(path))?.[0] ?? 'Server';

/** A schema, written the way that a programmer would write its type. */
export function outline(schema: Schema, indent = ''): string {
  const { type, anyOf, items, properties, patternProperties, required = [] } = schema;
  const choices = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (choices) return choices.map((choice) => JSON.stringify(choice)).join(' | ');
  if (anyOf) return anyOf.map((each) => outline(each, indent)).join(' | ');
  if (items) return `[${outline(items, indent)}]`;
  const [values] = Object.values(patternProperties ?? {});
  if (values) return `{ KEY: ${outline(values, indent)} }`;
  if (!properties) return type ?? 'any';
  const lines = Object.entries(properties).map(([name, inner]) => {
    const comment = inner.description ? `  // ${inner.description}` : '';
    return `${indent}  ${name}${required.includes(name) ? '' : '?'}: ${outline(inner, `${indent}  `)}${comment}\n`;
  });
  return `{\n${lines.join('')}${indent}}`;
}

export function curlLine({ method, path, requestBody }: Endpoint, origin: string): string {
  const filled = path
    .replace('{namespace}', 'default')
    .replace(/\{(\w+)\}/g, (_all, name: string) => name.toUpperCase());
  const [type] = Object.keys(requestBody?.content ?? {});
  const file = type === 'application/yaml' ? 'site.yaml' : 'body.json';
  return [
    'curl --cacert ca.pem -H "Authorization: Bearer $TOKEN"',
    ...(method === 'GET' ? [] : [`-X ${method}`]),
    ...(type ? [`-H 'Content-Type: ${type}' --data-binary @${file}`] : []),
    `'${origin}${apiPrefix}${filled}'`,
  ].join(' ');
}
