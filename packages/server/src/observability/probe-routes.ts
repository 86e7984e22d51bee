import { TrueupError } from '@trueup/shared/errors';
import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Registry } from 'prom-client';
import type { Metrics } from '../common/metrics.ts';
import { type GaugeDeps, gauges } from './fleet-gauges.ts';
import { currentFaults, stopsWork } from './health.ts';

type ProbeDeps = GaugeDeps & { metrics: Metrics; signal: AbortSignal };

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
export function addProbeRoutes(app: FastifyInstance, deps: ProbeDeps): void {
  const { store, metrics, signal } = deps;
  const readGauges = gauges(deps);

  app.get('/healthz', async () => 'ok\n');

  app.get('/readyz', async () => {
    if (signal.aborted) throw new TrueupError('unavailable', 'The server is shutting down.');
    await store.health.check();
    const faults = currentFaults(deps);
    const lines = faults.map(({ cause, advice }) => `${cause} ${advice}`);
    if (faults.some(stopsWork)) throw new TrueupError('unavailable', lines.join(' '));
    return ['ok', ...lines, ''].join('\n');
  });

  app.get('/metrics', async (_request, reply) =>
    reply
      .type(metrics.registry.contentType)
      .send(`${await readGauges()}\n${await metrics.registry.metrics()}${await processMetrics()}`),
  );
}
