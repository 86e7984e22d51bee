// The admin API is what the CLI, the dashboard and CI jobs call. Its routes are declared once, in shared/api/routes.ts,
// each with its role and its schemas. For every route this file authenticates the token, authorises it, has Fastify
// check the request, opens the entry in the audit, and then runs the route's handler. The handlers (*-handlers.ts) only
// translate between HTTP and the features, and each group gets just the features that it calls.

import { apiPrefix, authoritiesHeader, serversHeader, unheardServersHeader } from '@trueup/shared/api/http';
import type { Route } from '@trueup/shared/api/route';
import { type RouteName, routes } from '@trueup/shared/api/routes';
import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { type Json, nestsBeyond } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import type { FastifyInstance, FastifyReply, FastifyRequest, HTTPMethods } from 'fastify';
import { authorise } from '../access/api-tokens.ts';
import { perMinute, RateLimiter } from '../common/rate-limiter.ts';
import { bearerToken, networkOf } from '../http/peer.ts';
import { type ProblemDeps, problemOf, sendProblem, sendTooMany } from '../http/problems.ts';
import type { Hints, Store, StoreOf } from '../store/store.ts';
import type { Caller } from '../store/tokens.ts';
import { AuditTrail } from './audit-trail.ts';
import { type Call, type Handlers, preconditionOf } from './call.ts';
import { KnownCallers } from './known-callers.ts';
import { LateAudit } from './late-audit.ts';
import { openApiDocument } from './openapi.ts';
import { requestSignal, throwIfRevoked } from './request-signal.ts';

interface AdminDeps extends ProblemDeps {
  store: StoreOf<'apiTokens' | 'audit'> & Hints & Pick<Store, 'health'>;
  clock: Clock;
  signal: AbortSignal;
  trust(): { ca: string };
  lease: { peerUrls(): string[]; unheardUrls(): string[] };
}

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
interface RequestState {
  trail: AuditTrail;
  caller?: Caller;
  signal?: AbortSignal;
}

function callOf({ trail, caller, signal }: RequestState, request: Incoming, reply: FastifyReply): Call<RouteName> {
  if (!caller || !signal) throw new TrueupError('unauthenticated', 'The request was not authenticated.');
  // An upload can take long.
  throwIfRevoked(signal);
  const { params, query, body, headers } = request;
  const call = {
    ...{ caller, params, query, body, request, reply, signal, trail },
    author: caller.name,
    precondition: preconditionOf(headers['if-match']),
    tag: (value: string) => void reply.header('etag', `"${value}"`),
  };
  // Fastify has checked the request against the same table that gives the handler its types.
  return call as unknown as Call<RouteName>;
}

/** The milliseconds that the sender of a refused request must wait; 0 within its limit. */
type RefusalLimiter = (state: RequestState, status: number, request: FastifyRequest) => number;

/**
 * Counts requests that were refused for their token or their role. Past its limit, such a request is told to wait, and
 * stays out of the audit. No other request is counted, so a valid token is served however many bad ones share its address.
 */
function refusalLimiter(clock: Clock): RefusalLimiter {
  const bySender = new RateLimiter(clock, perMinute(limits.refusalsPerMinute));
  const failedLogins = new RateLimiter(clock, perMinute(limits.failedLoginsPerMinute));
  return ({ trail, caller, signal }, status, { ip }) => {
    if (!caller) return status === 401 ? bySender.spend(`from ${networkOf(ip)}`) || failedLogins.spend('') : 0;
    return trail.isOpen && !signal ? bySender.spend(`token ${caller.id}`) : 0;
  };
}

/** What all routes share. */
interface Shared {
  waitAfter: RefusalLimiter;
  callers: KnownCallers;
  lateAudit: LateAudit;
}

function addRoute(
  app: FastifyInstance,
  deps: AdminDeps,
  { waitAfter, callers, lateAudit }: Shared,
  name: RouteName,
  handler: Handlers<RouteName>[RouteName],
): void {
  const route: Route = routes[name];
  const [method, path] = name.split(' ');
  const states = new WeakMap<FastifyRequest, RequestState>();
  const stateOf = (request: FastifyRequest): RequestState => {
    const state = states.get(request) ?? { trail: new AuditTrail(deps, lateAudit, name, route, request) };
    states.set(request, state);
    return state;
  };
  app.route<{ Params: Record<string, string>; Querystring: Record<string, unknown> }>({
    method: method as HTTPMethods,
    url: `${apiPrefix}${path}`,
    schema: {
      params: pathValues,
      querystring: route.query ?? { type: 'object', additionalProperties: false },
      ...(route.body && { body: route.body }),
    },
    config: { streamsBody: route.site },
    // Before the body is read, so that a caller without a token can't make the server buffer one.
    async onRequest(request, reply) {
      const state = stateOf(request);
      const token = bearerToken(request);
      state.caller = await (route.duringFaults === 'without-store'
        ? callers.authenticateOrRecall(token)
        : callers.authenticate(token));
      state.trail.by(state.caller);
      app.unauthenticated.markAuthenticated(request.socket);
      request.query = spellAsFlags(request.query, route);
      const namespace = request.params.namespace ?? request.query.namespace;
      authorise(state.caller, route, namespace === undefined ? undefined : String(namespace));
      state.signal = requestSignal(deps, state.caller, token, reply);
    },
    async preValidation(request) {
      if (!route.body) return;
      request.body ??= {};
      if (nestsBeyond(request.body as Json, limits.messageNesting))
        throw new TrueupError('invalid-request', `The request nests more than ${limits.messageNesting} deep.`);
    },
    async handler(request, reply) {
      const call = callOf(stateOf(request), request, reply);
      reply.header('cache-control', 'no-store');
      await call.trail.begin(route, request);
      // A handler that streams its reply never returns if the reply is cut off.
      reply.raw.once('close', () => {
        if (reply.raw.headersSent && !reply.sent) void call.trail.end({ status: 500, code: 'interrupted' });
      });
      const result = await (handler as (call: Call<RouteName>) => Promise<unknown>)(call);
      await call.trail.end();
      reply.header(authoritiesHeader, fingerprintsIn(deps.trust().ca).slice(0, limits.namedAuthorities).join());
      reply.header(serversHeader, deps.lease.peerUrls().join(' '));
      reply.header(unheardServersHeader, deps.lease.unheardUrls().join(' '));
      return result;
    },
    async errorHandler(error, request, reply) {
      const state = stateOf(request);
      const problem = problemOf(error, deps);
      const waitMs = waitAfter(state, problem.status, request);
      if (waitMs > 0) return sendTooMany(reply, `${problem.detail} Too many requests were refused.`, waitMs);
      await state.trail.end(problem);
      return sendProblem(reply, problem);
    },
  });
}

/** Every route comes from the one table, so none can be without its role, its schemas or its entry in the document. */
export function addAdminRoutes(app: FastifyInstance, deps: AdminDeps, handlers: Handlers<RouteName>): void {
  const { store, clock, log } = deps;
  const shared = {
    waitAfter: refusalLimiter(clock),
    callers: new KnownCallers(store, clock),
    lateAudit: new LateAudit(store, log),
  };
  const names = Object.keys(routes) as RouteName[];
  const takesSite = (name: RouteName): boolean => (routes[name] as Route).site === true;
  for (const name of names) if (!takesSite(name)) addRoute(app, deps, shared, name, handlers[name]);
  app.register(async (uploads) => {
    // These handlers read the body themselves, as it arrives.
    uploads.removeAllContentTypeParsers();
    uploads.addContentTypeParser('*', (_request, _body, done) => done(null));
    for (const name of names.filter(takesSite)) addRoute(uploads, deps, shared, name, handlers[name]);
  });
  app.get(`${apiPrefix}/openapi.json`, async () => openApiDocument());
}
