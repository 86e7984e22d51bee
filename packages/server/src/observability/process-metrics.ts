import { collectDefaultMetrics, Registry } from 'prom-client';

let registry: Registry | undefined;

/** Its monitors can't be stopped, so a process has one set, and only once it is asked. */
export function processMetrics(): Promise<string> {
  if (!registry) {
    registry = new Registry();
    collectDefaultMetrics({ register: registry });
    // These gauges are named like counters, and only add up others.
    for (const name of ['handles', 'requests', 'resources']) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  }
  return registry.metrics();
}
