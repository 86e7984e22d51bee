import type { FastifyInstance } from 'fastify';
import { withoutTokens } from '../common/without-tokens.ts';
import type { Core } from '../core.ts';

/** Only the route and its parameters are logged: a header, a query, a body or a mistyped path can hold a secret. */
export function logRequests(app: FastifyInstance, { log, metrics }: Core): void {
  app.addHook('onResponse', async ({ method, routeOptions, params, ip }, { statusCode: status, elapsedTime }) => {
    const route = routeOptions.url;
    metrics.requests.inc({ status });
    const level = method === 'GET' && status < 400 ? 'debug' : 'info';
    const fields = {
      method,
      route,
      params: route && JSON.parse(withoutTokens(JSON.stringify(params))),
      status,
      ms: Math.round(elapsedTime),
      from: ip,
    };
    log[level](fields, 'A request was answered.');
  });
}
