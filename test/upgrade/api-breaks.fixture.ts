// Compares two OpenAPI documents, for what would break a client of the older one.
import { type Direction, type Schema, schemaBreaks } from './schema-breaks.fixture.ts';

type Content = Record<string, { schema?: Schema }>;

interface Operation {
  operationId: string;
  'x-role': string;
  'x-fleet-wide': boolean;
  parameters: { name: string; in: string; required?: boolean; schema: Schema }[];
  requestBody?: { content: Content };
  responses: Record<string, { content: Content }>;
}

export interface ApiDocument {
  paths: Record<string, Record<string, Operation>>;
}

const roles = ['viewer', 'operator', 'admin'];

const byMediaType = (content: Content): Schema => ({
  properties: Object.fromEntries(Object.entries(content).map(([type, { schema = {} }]) => [type, schema])),
});

function requestOf({ parameters, requestBody }: Operation): Schema {
  const nameOf = (parameter: Operation['parameters'][number]) => `${parameter.in}.${parameter.name}`;
  const body = byMediaType(requestBody?.content ?? {});
  const needsBody = body.properties['application/json']?.required?.length > 0;
  return {
    properties: { ...Object.fromEntries(parameters.map((each) => [nameOf(each), each.schema])), body },
    required: [...parameters.filter(({ required }) => required).map(nameOf), ...(needsBody ? ['body'] : [])],
  };
}

const replyOf = ({ responses }: Operation): Schema => ({
  properties: Object.fromEntries(
    Object.entries(responses).map(([status, { content }]) => [status, byMediaType(content)]),
  ),
});

export function apiBreaks(released: ApiDocument, today: ApiDocument): string[] {
  return Object.entries(released.paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, before]) => {
      const route = `${method.toUpperCase()} ${path}`;
      const now = today.paths[path]?.[method];
      if (!now) return [`${route} is gone`];
      const compare = (direction: Direction, part: string, schemaOf: (operation: Operation) => Schema) =>
        schemaBreaks(direction, `${route} ${part}`, [schemaOf(before), schemaOf(now)], [released, today]);
      const asksMore =
        roles.indexOf(now['x-role']) > roles.indexOf(before['x-role']) ||
        (now['x-fleet-wide'] && !before['x-fleet-wide']);
      return [
        ...(asksMore ? [`${route} needs a stronger token`] : []),
        ...(now.operationId === before.operationId ? [] : [`${route} has another operationId`]),
        ...compare('input', 'request', requestOf),
        ...compare('output', 'reply', replyOf),
      ];
    }),
  );
}
