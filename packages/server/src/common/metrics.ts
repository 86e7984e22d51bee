import { Counter, Histogram, Registry } from 'prom-client';
import { eventTypes } from './event-topics.ts';

const buckets = [0.01, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

/** No metric has a label per host. */
export class Metrics {
  readonly registry = new Registry();

  readonly checkpoints = this.#counter('checkpoints', 'Checkpoints received, by verdict.', 'verdict');
  readonly refusals = this.#counter(
    'refusals',
    'Messages and connections of agents that were refused, by code.',
    'code',
  );
  readonly catalogsSent = this.#counter('catalogs_sent', 'Catalogs sent to hosts.');
  readonly events = this.#counter('events', 'Events stored, by type.', 'type');
  readonly operations = this.#counter('operations', 'Operations stored, by outcome.', 'outcome');
  readonly runResults = this.#counter('run_results', "Hosts' results of runs that were stored, by status.", 'status');
  readonly requests = this.#counter('http_requests', 'Requests answered, by status.', 'status');
  readonly webhookDeliveries = this.#counter('webhook_deliveries', 'Tries to send an event, by outcome.', 'outcome');

  readonly compileSeconds = this.#histogram('compile', 'Time to compile one revision for one batch of hosts.');
  readonly gateSeconds = this.#histogram('gate', 'Time for the drift gate to ask all hosts.');
  readonly convergenceSeconds = this.#histogram(
    'convergence',
    'Time from a new catalog, or from a later connect, until the host reports that it has converged.',
  );

  /** A rate needs a series that was there, at zero, before its first rise. */
  constructor() {
    for (const type of Object.values(eventTypes).flat()) this.events.inc({ type }, 0);
    for (const outcome of ['succeeded', 'failed', 'unknown', 'kept']) this.operations.inc({ outcome }, 0);
    for (const outcome of ['delivered', 'failed', 'dropped']) this.webhookDeliveries.inc({ outcome }, 0);
    for (const status of ['succeeded', 'failed', 'timed-out', 'unknown']) this.runResults.inc({ status }, 0);
    for (const verdict of ['accept', 'stale', 'duplicate', 'gap']) this.checkpoints.inc({ verdict }, 0);
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name: `trueup_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  #histogram(name: string, help: string): Histogram {
    return new Histogram({ name: `trueup_${name}_duration_seconds`, help, buckets, registers: [this.registry] });
  }
}
