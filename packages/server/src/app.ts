import type { Server, ServerOptions } from 'node:https';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type FastifyInstance, type FastifyRequest, fastify } from 'fastify';
import { addAdminRoutes } from './admin/admin-routes.ts';
import { addAgentRoutes } from './gateway/agent-routes.ts';
import type { Gateway } from './gateway/gateway.ts';
import { acceptWebSockets } from './gateway/websocket.ts';
import { addDashboardRoutes } from './http/dashboard-routes.ts';
import { addProbeRoutes } from './http/probe-routes.ts';
import { problemOf, sendProblem } from './http/problems.ts';
import { Strangers } from './http/strangers.ts';
import { validatorFor } from './http/validation.ts';
import { logRequests } from './observability/log-requests.ts';

declare module 'fastify' {
  interface FastifyInstance {
    strangers: Strangers;
  }
  interface FastifyContextConfig {
    /** The handler gets the body's bytes. */
    rawBody?: boolean;
  }
}

/** Any other body is JSON, whatever it claims to be: `curl -d` calls it a form. */
async function parseBody(request: FastifyRequest, body: Buffer): Promise<unknown> {
  if (request.routeOptions.config.rawBody) return body;
  try {
    return body.length === 0 ? undefined : JSON.parse(body.toString());
  } catch {
    throw new TrueupError('invalid-request', 'The body is not JSON.');
  }
}

/** Builds the app, and doesn't listen. */
export function buildApp(gateway: Gateway, tls: ServerOptions | null, proxies: string[] = []): FastifyInstance<Server> {
  const { core } = gateway;
  const app = fastify({
    https: tls,
    trustProxy: proxies.length > 0 && proxies,
    forceCloseConnections: true,
    requestTimeout: limits.uploadMs,
    routerOptions: { maxParamLength: 512 },
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, problemOf(error, core.log)),
  });
  const strangers = new Strangers(app.server, core.clock);
  app.decorate('strangers', strangers).addHook('preClose', async () => strangers.dropIdle());
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, parseBody);
  app.setValidatorCompiler(validatorFor);
  app.setErrorHandler((error, _request, reply) => sendProblem(reply, problemOf(error, core.log)));
  app.setNotFoundHandler(({ method, url }) => {
    throw new TrueupError('not-found', `There is no ${method} ${url.split('?')[0]}. See /api/v1/openapi.json.`);
  });

  logRequests(app, core);
  addAdminRoutes(app, core);
  addAgentRoutes(app, gateway);
  addDashboardRoutes(app);
  addProbeRoutes(app, core);
  acceptWebSockets(app.server, gateway, strangers);
  return app;
}
