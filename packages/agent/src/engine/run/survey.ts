import type { Action } from '@trueup/shared/protocol/report';
import type { Failure, Notified, ProviderContext } from '../../providers/provider.ts';
import type { Vertex } from '../plan/graph.ts';
import type { Step } from '../plan/step.ts';
import { mayJoin } from '../schedule/scheduler.ts';
import { differenceOf, observe } from './provider-calls.ts';

/** Undefined: it is as declared. `why` is the agent's own words, so it is shown for a sensitive resource too. */
export type Finding =
  { action: Action; diff: string; removes?: string[]; redirects?: true; why?: string } | Failure | undefined;

/** Cuts steps that are in order into the batches that a run would form. */
export function batchesOf(steps: Step[]): Step[][] {
  const batches: Step[][] = [];
  let batch: Step[] = [];
  let behind = new Set<Vertex>();
  const markBehind = (vertex: Vertex): void => {
    for (const { to } of vertex.next) {
      if (behind.has(to)) continue;
      behind.add(to);
      if (!to.step) markBehind(to);
    }
  };
  for (const step of steps) {
    if (batch[0]?.lane !== step.lane || !mayJoin(batch, step) || behind.has(step.vertex)) {
      batch = [];
      behind = new Set();
      batches.push(batch);
    }
    batch.push(step);
    markBehind(step.vertex);
  }
  return batches;
}

/** Observes steps of one provider, and changes nothing. */
export async function survey(
  steps: Step[],
  context: ProviderContext,
  isNotified: (step: Step) => Notified = () => false,
): Promise<Map<Step, Finding>> {
  const provider = steps[0]?.provider;
  if (!provider) return new Map();
  const resources = steps.map((step) => step.resource);
  const observations = await observe(
    provider,
    resources,
    context,
    steps.map((step) => isNotified(step) !== false),
  );
  // A held step learns this in its own runs, which also act on it.
  for (const [at, step] of steps.entries()) if (!step.lane.held) step.reveal(observations[at]);
  return new Map(
    steps.map((step, at) => [step, differenceOf(provider, step.resource, observations[at], isNotified(step))]),
  );
}
