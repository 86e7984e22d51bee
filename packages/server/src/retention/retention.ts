const dayMs = 86_400_000;

/** How long things are kept. Issued catalog ids and revocations are kept for ever. */
export interface Retention {
  eventsMs: number;
  operationsMs: number;
  auditMs: number;
  plansMs: number;
  /** From a run's end. */
  runsMs: number;
  /** Applies and rollbacks in each namespace. */
  history: number;
}

export function retentionOf({
  eventsMs = 30 * dayMs,
  operationsMs = 90 * dayMs,
  auditMs = 400 * dayMs,
  plansMs = 7 * dayMs,
  runsMs = 30 * dayMs,
  history = 100,
}: Partial<Retention> = {}): Retention {
  return { eventsMs, operationsMs, auditMs, plansMs, runsMs, history };
}
