import type { Server, ServerOptions } from 'node:https';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type FastifyInstance, type FastifyRequest, fastify } from 'fastify';
import { accessHandlers } from './admin/access-handlers.ts';
import { activityHandlers } from './admin/activity-handlers.ts';
import { addAdminRoutes } from './admin/admin-routes.ts';
import { changeHandlers } from './admin/change-handlers.ts';
import { drainHandlers } from './admin/drain-handlers.ts';
import { hostHandlers } from './admin/host-handlers.ts';
import { hostLifecycleHandlers } from './admin/host-lifecycle-handlers.ts';
import { namespaceHandlers } from './admin/namespace-handlers.ts';
import { operatingHandlers } from './admin/operating-handlers.ts';
import { rotationHandlers } from './admin/rotation-handlers.ts';
import { runHandlers } from './admin/run-handlers.ts';
import { taskHandlers } from './admin/task-handlers.ts';
import type { ControlPlane } from './control-plane.ts';
import { addAgentRoutes } from './gateway/agent-routes.ts';
import { acceptWebSockets } from './gateway/websocket.ts';
import { addDashboardRoutes } from './http/dashboard-routes.ts';
import { closeStalledClients } from './http/deadlines.ts';
import { problemOf, sendProblem } from './http/problems.ts';
import { UnauthenticatedSockets } from './http/unauthenticated-sockets.ts';
import { validatorFor } from './http/validation.ts';
import { readHealth } from './observability/health.ts';
import { logRequests } from './observability/logging.ts';
import { addProbeRoutes } from './observability/probe-routes.ts';

declare module 'fastify' {
  interface FastifyInstance {
    unauthenticated: UnauthenticatedSockets;
  }
  interface FastifyContextConfig {
    /** The handler reads the body itself. */
    streamsBody?: boolean;
  }
}

/** Any other body is JSON, whatever it claims to be: `curl -d` calls it a form. */
async function parseBody(_request: FastifyRequest, body: Buffer): Promise<unknown> {
  try {
    return body.length === 0 ? undefined : JSON.parse(body.toString());
  } catch {
    throw new TrueupError('invalid-request', 'The body is not JSON.');
  }
}

/** Builds the app, and doesn't listen. */
export function buildApp(
  plane: ControlPlane,
  tls: ServerOptions | null,
  spoolFolder: string,
  proxies: string[] = [],
): FastifyInstance<Server> {
  const { clock, log, metrics, gateway } = plane;
  const app = fastify({
    https: tls,
    trustProxy: proxies.length > 0 && proxies,
    forceCloseConnections: true,
    requestTimeout: limits.uploadMs,
    routerOptions: { maxParamLength: 512 },
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, problemOf(error, plane)),
  });
  const unauthenticated = new UnauthenticatedSockets(app.server, clock);
  app.decorate('unauthenticated', unauthenticated).addHook('preClose', async () => unauthenticated.dropIdle());
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, parseBody);
  app.setValidatorCompiler(validatorFor);
  app.setErrorHandler((error, _request, reply) => sendProblem(reply, problemOf(error, plane)));
  app.setNotFoundHandler(({ method, url }) => {
    throw new TrueupError('not-found', `There is no ${method} ${url.split('?')[0]}. See /api/v1/openapi.json.`);
  });

  closeStalledClients(app);
  logRequests(app, log, metrics);
  addAdminRoutes(app, plane, {
    ...hostHandlers(plane),
    ...drainHandlers(plane),
    ...hostLifecycleHandlers(plane),
    ...activityHandlers(plane),
    ...changeHandlers(plane, spoolFolder),
    ...runHandlers(plane),
    ...accessHandlers(plane),
    ...taskHandlers(plane),
    ...namespaceHandlers(plane),
    ...rotationHandlers(plane),
    ...operatingHandlers(plane),
    'GET /health': () => readHealth(plane),
  });
  addAgentRoutes(app, gateway);
  addDashboardRoutes(app);
  addProbeRoutes(app, plane);
  acceptWebSockets(app.server, gateway, unauthenticated);
  return app;
}
