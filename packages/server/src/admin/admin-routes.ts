import { apiPrefix } from '@trueup/shared/api/request-line';
import type { Route } from '@trueup/shared/api/route';
import { type RouteName, routes } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import type { FastifyInstance, FastifyReply, FastifyRequest, HTTPMethods } from 'fastify';
import { bearerToken } from '../http/bearer-token.ts';
import { authenticate, type Caller } from '../workflows/api-tokens.ts';
import type { Core } from '../workflows/core.ts';
import { accessHandlers } from './access-handlers.ts';
import { activityHandlers } from './activity-handlers.ts';
import { authorise } from './authorise.ts';
import type { Call, Handlers } from './call.ts';
import { changeHandlers } from './change-handlers.ts';
import { hostHandlers } from './host-handlers.ts';
import { preconditionOf } from './if-match.ts';
import { openApiDocument } from './openapi.ts';
import { uploadBytes } from './site-upload.ts';

const handlers: Handlers<RouteName> = {
  ...hostHandlers,
  ...activityHandlers,
  ...changeHandlers,
  ...accessHandlers,
};

const pathValues = { type: 'object', additionalProperties: { type: 'string', pattern: '^[^\\0]+$' } };

/** `?wait` means true, and `allowFailures` or `allow_failures` the flag that is spelt `allow-failures`. */
function spellAsFlags(query: Record<string, unknown>, route: Route): Record<string, unknown> {
  const entries = Object.entries(query).map(([given, value]) => {
    const name = given.replace(/_|(?<=[a-z])(?=[A-Z])/g, '-').toLowerCase();
    const isFlag = (route.query?.properties[name] as { type?: string } | undefined)?.type === 'boolean';
    return [name, isFlag && (value === '' || value === '1') ? 'true' : value];
  });
  return Object.fromEntries(entries);
}

/** Aborts when the reply ends or the server shuts down. AbortSignal.any would keep each request alive until then. */
function signalOf(core: Core, reply: FastifyReply): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  core.signal.addEventListener('abort', abort, { signal: controller.signal });
  reply.raw.once('close', abort);
  return controller.signal;
}

function addRoute(app: FastifyInstance, core: Core, name: RouteName): void {
  const route: Route = routes[name];
  const [method, path] = name.split(' ');
  const callers = new WeakMap<FastifyRequest, Caller>();
  app.route<{ Params: Record<string, string>; Querystring: Record<string, unknown> }>({
    method: method as HTTPMethods,
    url: `${apiPrefix}${path}`,
    schema: {
      params: pathValues,
      querystring: route.query ?? { type: 'object', additionalProperties: false },
      ...(route.body && { body: route.body }),
    },
    bodyLimit: route.site ? uploadBytes : undefined,
    config: { rawBody: route.site },
    // Before the body is read, so that a stranger can't make the server hold one.
    async onRequest(request) {
      const caller = await authenticate(core, bearerToken(request));
      request.query = spellAsFlags(request.query, route);
      const namespace = request.params.namespace ?? request.query.namespace;
      authorise(caller, route, namespace === undefined ? undefined : String(namespace));
      callers.set(request, caller);
    },
    async preValidation(request) {
      if (route.body) request.body ??= {};
    },
    handler(request, reply) {
      const caller = callers.get(request);
      if (!caller) throw new TrueupError('unauthenticated', 'The request was not authenticated.');
      const { params, query, body, headers } = request;
      const call = {
        ...{ core, caller, params, query, body, request, reply },
        author: caller.name,
        precondition: preconditionOf(headers['if-match']),
        tag: (value: string) => void reply.header('etag', `"${value}"`),
        signal: signalOf(core, reply),
      };
      reply.header('cache-control', 'no-store');
      // Fastify has checked the request against the same table that gives the handler its types.
      return (handlers[name] as (call: Call<RouteName>) => Promise<unknown>)(call as unknown as Call<RouteName>);
    },
  });
}

/** Every route comes from the one table, so none can be without its role, its schemas or its entry in the document. */
export function addAdminRoutes(app: FastifyInstance, core: Core): void {
  for (const name of Object.keys(routes) as RouteName[]) addRoute(app, core, name);
  app.get(`${apiPrefix}/openapi.json`, async () => openApiDocument());
}
