import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { FastifyInstance } from 'fastify';
import type { Metrics } from '../common/metrics.ts';
import { fleetGauges, type GaugeStore } from '../observability/fleet-gauges.ts';
import { processMetrics } from '../observability/process-metrics.ts';
import type { Reads } from '../store/store.ts';

interface ProbeDeps {
  id: string;
  store: GaugeStore & Reads<'dirty'>;
  clock: Clock;
  metrics: Metrics;
  signal: AbortSignal;
}

/** For load balancers and Prometheus. They need no token, and name no host. */
export function addProbeRoutes(app: FastifyInstance, { id, store, clock, metrics, signal }: ProbeDeps): void {
  const gauges = fleetGauges(store, clock, id);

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
