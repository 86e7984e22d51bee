import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Registry } from 'prom-client';
import type { Metrics } from '../common/metrics.ts';
import type { Reads } from '../store/store.ts';
import { fleetGauges, type GaugeStore } from './fleet-gauges.ts';

interface ProbeDeps {
  id: string;
  store: GaugeStore & Reads<'dirty'>;
  clock: Clock;
  metrics: Metrics;
  signal: AbortSignal;
}

let registry: Registry | undefined;

/** Its monitors can't be stopped, so a process has one set, and only once it is asked. */
function processMetrics(): Promise<string> {
  if (!registry) {
    registry = new Registry();
    collectDefaultMetrics({ register: registry });
    // These gauges are named like counters, and only add up others.
    for (const name of ['handles', 'requests', 'resources']) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  }
  return registry.metrics();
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
