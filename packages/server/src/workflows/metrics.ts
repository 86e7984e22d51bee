import { Counter, Registry } from 'prom-client';

/** No metric has a label per host. */
export class Metrics {
  readonly registry = new Registry();

  readonly checkpoints = new Counter({
    name: 'trueup_checkpoints_total',
    help: 'Checkpoints received, by verdict.',
    labelNames: ['verdict'],
    registers: [this.registry],
  });

  readonly refusals = new Counter({
    name: 'trueup_refusals_total',
    help: 'Messages and connections of agents that were refused, by code.',
    labelNames: ['code'],
    registers: [this.registry],
  });

  readonly catalogsSent = new Counter({
    name: 'trueup_catalogs_sent_total',
    help: 'Catalogs sent to hosts.',
    registers: [this.registry],
  });

  constructor() {
    for (const verdict of ['accept', 'stale', 'duplicate', 'gap']) this.checkpoints.inc({ verdict }, 0);
  }
}
