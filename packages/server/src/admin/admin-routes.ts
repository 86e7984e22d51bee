import { apiPrefix, authoritiesHeader } from '@trueup/shared/api/http';
import type { Route } from '@trueup/shared/api/route';
import { type RouteName, routes } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import type { FastifyInstance, FastifyReply, FastifyRequest, HTTPMethods } from 'fastify';
import { authenticate } from '../access/api-tokens.ts';
import type { Core } from '../core.ts';
import { bearerToken } from '../http/bearer-token.ts';
import { networkOf } from '../http/peer-address.ts';
import { problemOf, sendProblem, sendTooMany } from '../http/problems.ts';
import type { Caller } from '../store/tokens.ts';
import { accessHandlers } from './access-handlers.ts';
import { activityHandlers } from './activity-handlers.ts';
import { authorise } from './authorise.ts';
import type { Call, Handlers } from './call.ts';
import { changeHandlers } from './change-handlers.ts';
import { hostHandlers } from './host-handlers.ts';
import { preconditionOf } from './if-match.ts';
import { namespaceHandlers } from './namespace-handlers.ts';
import { openApiDocument } from './openapi.ts';
import { operatingHandlers } from './operating-handlers.ts';
import { Refusals } from './refusals.ts';
import { requestSignal, throwIfRevoked } from './request-signal.ts';
import { rotationHandlers } from './rotation-handlers.ts';
import { uploadBytes } from './site-upload.ts';
import { Trail } from './trail.ts';

const handlers: Handlers<RouteName> = {
  ...hostHandlers,
  ...activityHandlers,
  ...changeHandlers,
  ...accessHandlers,
  ...namespaceHandlers,
  ...rotationHandlers,
  ...operatingHandlers,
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

type Incoming = FastifyRequest<{ Params: Record<string, string>; Querystring: Record<string, unknown> }>;

/** What is known of a request once its headers are read. */
interface Visit {
  trail: Trail;
  caller?: Caller;
  signal?: AbortSignal;
}

function callOf(core: Core, { trail, caller, signal }: Visit, request: Incoming, reply: FastifyReply): Call<RouteName> {
  if (!caller || !signal) throw new TrueupError('unauthenticated', 'The request was not authenticated.');
  // An upload can take long.
  throwIfRevoked(signal);
  const { params, query, body, headers } = request;
  const call = {
    ...{ core, caller, params, query, body, request, reply, signal, trail },
    author: caller.name,
    precondition: preconditionOf(headers['if-match']),
    tag: (value: string) => void reply.header('etag', `"${value}"`),
  };
  // Fastify has checked the request against the same table that gives the handler its types.
  return call as unknown as Call<RouteName>;
}

/** Past its limit, a request that is turned away at the door is told to wait, and stays out of the audit. */
function waitAfter(
  refusals: Refusals,
  { trail, caller, signal }: Visit,
  status: number,
  request: FastifyRequest,
): number {
  if (!caller) return status === 401 ? refusals.failedLogin(networkOf(request.ip)) : 0;
  return trail.isOpen && !signal ? refusals.ofToken(caller.id) : 0;
}

function addRoute(app: FastifyInstance, core: Core, refusals: Refusals, name: RouteName): void {
  const route: Route = routes[name];
  const [method, path] = name.split(' ');
  const visits = new WeakMap<FastifyRequest, Visit>();
  const visitOf = (request: FastifyRequest): Visit => {
    const visit = visits.get(request) ?? { trail: new Trail(core, name, route, request) };
    visits.set(request, visit);
    return visit;
  };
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
    async onRequest(request, reply) {
      const visit = visitOf(request);
      const token = bearerToken(request);
      visit.caller = await authenticate(core.store, core.clock, token);
      visit.trail.by(visit.caller);
      app.strangers.vouchFor(request.socket);
      request.query = spellAsFlags(request.query, route);
      const namespace = request.params.namespace ?? request.query.namespace;
      authorise(visit.caller, route, namespace === undefined ? undefined : String(namespace));
      visit.signal = requestSignal(core, visit.caller, token, reply);
    },
    async preValidation(request) {
      if (route.body) request.body ??= {};
    },
    async handler(request, reply) {
      const call = callOf(core, visitOf(request), request, reply);
      reply.header('cache-control', 'no-store');
      await call.trail.begin(route, request);
      // A handler that streams its reply never returns if the reply is cut off.
      reply.raw.once('close', () => {
        if (reply.raw.headersSent && !reply.sent) void call.trail.end({ status: 500, code: 'interrupted' });
      });
      const result = await (handlers[name] as (call: Call<RouteName>) => Promise<unknown>)(call);
      await call.trail.end();
      reply.header(authoritiesHeader, fingerprintsIn(core.trust().ca).slice(0, limits.namedAuthorities).join());
      return result;
    },
    async errorHandler(error, request, reply) {
      const visit = visitOf(request);
      const problem = problemOf(error, core.log);
      const waitMs = waitAfter(refusals, visit, problem.status, request);
      if (waitMs > 0) return sendTooMany(reply, `${problem.detail} Too many requests were refused.`, waitMs);
      await visit.trail.end(problem);
      return sendProblem(reply, problem);
    },
  });
}

/** Every route comes from the one table, so none can be without its role, its schemas or its entry in the document. */
export function addAdminRoutes(app: FastifyInstance, core: Core): void {
  const refusals = new Refusals(core.clock);
  for (const name of Object.keys(routes) as RouteName[]) addRoute(app, core, refusals, name);
  app.get(`${apiPrefix}/openapi.json`, async () => openApiDocument());
}
