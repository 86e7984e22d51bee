import { apiPrefix } from '@trueup/shared/api/http';
import { Problem, type Route } from '@trueup/shared/api/route';
import { routes } from '@trueup/shared/api/routes';
import { productVersion } from '@trueup/shared/version';

const siteContent = {
  'application/yaml': { schema: { type: 'string' } },
  'application/json': { schema: { type: 'object' } },
  'application/x-tar': {},
};

function operationOf(method: string, path: string, route: Route): object {
  const inPath = [...path.matchAll(/:(\w+)/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const inQuery = Object.entries(route.query?.properties ?? {}).map(([name, schema]) => ({
    name,
    in: 'query',
    description: (schema as { description?: string }).description,
    schema,
  }));
  const ifMatch = method === 'GET' ? [] : [{ name: 'If-Match', in: 'header', schema: { type: 'string' } }];
  const content = route.site ? siteContent : route.body && { 'application/json': { schema: route.body } };
  return {
    operationId: `${method.toLowerCase()}${path.replace(/\W+(\w)/g, (_all, first: string) => first.toUpperCase())}`,
    summary: route.summary,
    'x-role': route.role,
    'x-for-runners': route.forRunners ?? false,
    'x-fleet-wide': route.fleetWide ?? false,
    parameters: [...inPath, ...inQuery, ...ifMatch],
    requestBody: content && { content },
    responses: {
      200: { description: 'Success.', content: { [route.streams ?? 'application/json']: { schema: route.reply } } },
      default: {
        description: 'An RFC 9457 problem document.',
        content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
      },
    },
  };
}

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, route] of Object.entries(routes)) {
    const [method = '', path = ''] = name.split(' ');
    const template = `${apiPrefix}${path.replace(/:(\w+)/g, '{$1}')}`;
    paths[template] = { ...paths[template], [method.toLowerCase()]: operationOf(method, path, route) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Trueup admin API', version: productVersion },
    security: [{ token: [] }],
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } }, schemas: { Problem } },
    paths,
  };
}
