import { TrueupError } from '@trueup/shared/errors';
import type { FastifyInstance } from 'fastify';
import type { Core } from '../core.ts';
import { fleetGauges } from '../observability/fleet-gauges.ts';
import { processMetrics } from '../observability/process-metrics.ts';

/** For load balancers and Prometheus. They need no token, and name no host. */
export function addProbeRoutes(app: FastifyInstance, core: Core): void {
  const { store, metrics, signal } = core;
  const gauges = fleetGauges(core);

  app.get('/healthz', async () => 'ok\n');

  app.get('/readyz', async () => {
    if (signal.aborted) throw new TrueupError('unavailable', 'The server is shutting down.');
    await store.dirty.lastTicket().catch(() => {
      throw new TrueupError('unavailable', 'The store does not answer.');
    });
    return 'ok\n';
  });

  app.get('/metrics', async (_request, reply) =>
    reply
      .type(metrics.registry.contentType)
      .send(`${await gauges()}\n${await metrics.registry.metrics()}${await processMetrics()}`),
  );
}
