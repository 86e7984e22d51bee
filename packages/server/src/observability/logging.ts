import type { Log } from '@trueup/shared/log';
import type { FastifyInstance } from 'fastify';
import { eventTypes } from '../common/event-topics.ts';
import type { Metrics } from '../common/metrics.ts';
import { withoutTokens } from '../common/without-tokens.ts';
import type { NewEvent } from '../store/write.ts';

/** These come for every host at every change. */
const routine = ['host.status', 'host.commands', 'resources.changed', 'policy.blocked', 'policy.unblocked'];

/** Counts and logs an event. Only the server that stored it does, so sums over servers are right. */
export function reportEvent(log: Log, metrics: Metrics, { type, host, namespace, message, data }: NewEvent): void {
  metrics.events.inc({ type });
  const level = eventTypes.failure.includes(type) ? 'warn' : routine.includes(type) ? 'debug' : 'info';
  log[level]({ event: type, host, namespace, data }, message);
}

/** Only the route and its parameters are logged: a header, a query, a body or a mistyped path can contain a secret. */
export function logRequests(app: FastifyInstance, log: Log, metrics: Metrics): void {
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
