import type { JsonObject } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import {
  type Applied,
  type Difference,
  Failure,
  type Notified,
  type Provider,
  type ProviderContext,
  type Work,
} from '../provider.ts';

/** Plain JSON, as is the answer, so that both can travel to another machine. */
export interface DriveRequest {
  type: string;
  mode: 'preview' | 'enforce';
  resources: { name: string; spec: JsonObject }[];
  notified?: Notified;
  level?: number;
  /** The specs are inverses. */
  isInverse?: true;
}

/** Empty if the resource was as declared. */
export interface Outcome extends Partial<Difference>, Applied {
  error?: string;
  /** The spec that puts back what it replaced. */
  inverse?: JsonObject;
}

function compare(provider: Provider, resource: Resource, observed: unknown, notified: Notified): Outcome {
  const difference = observed instanceof Failure ? observed : provider.diff(resource, observed, notified);
  return difference instanceof Failure ? { error: difference.message } : { ...difference };
}

async function observeAll(
  provider: Provider,
  resources: Resource[],
  context: ProviderContext,
  notified: Notified,
): Promise<unknown[]> {
  const flags = resources.map(() => Boolean(notified));
  const observed = resources.length === 0 ? [] : await provider.observe(resources, context, flags);
  if (observed.length === resources.length) return observed;
  return resources.map(() => new Failure(`observe gave ${observed.length} results for ${resources.length} resources.`));
}

type Step = Work<JsonObject, unknown> & { outcome: Outcome };

async function confirm(provider: Provider, steps: Step[], context: ProviderContext): Promise<void> {
  const open = steps.filter(({ outcome }) => !outcome.error);
  const resources = open.map((step) => step.resource);
  const observed = await observeAll(provider, resources, context, false);
  for (const [index, { resource, outcome }] of open.entries()) {
    const left = compare(provider, resource, observed[index], false);
    if (left.error || left.action) outcome.error = left.error ?? `It still differs after apply:\n${left.diff}`;
  }
}

/** Takes one batch through a provider as the engine does, without a journal: observe, diff, apply, observe again. */
export async function drive(provider: Provider, context: ProviderContext, request: DriveRequest): Promise<Outcome[]> {
  const { type, notified = false, level, isInverse } = request;
  const resources = request.resources.map(({ name, spec }) => ({
    id: `${type}:${name}`,
    type,
    name,
    spec,
    level,
    isInverse,
  }));
  const observed = await observeAll(provider, resources, context, notified);
  const outcomes = resources.map((resource, index) => compare(provider, resource, observed[index], notified));
  const steps = resources.flatMap((resource, index): Step[] => {
    const outcome = outcomes[index];
    if (!outcome?.action) return [];
    const difference = { action: outcome.action, diff: outcome.diff ?? '' };
    return [{ resource, observed: observed[index], difference, notified, operation: context.clock.id(), outcome }];
  });
  if (request.mode === 'preview' || steps.length === 0) return outcomes;

  for (const step of steps) step.outcome.inverse = await provider.inverse(step.resource, step.observed, context);
  const results = await provider.apply(steps, context);
  for (const [index, { outcome }] of steps.entries()) {
    const result = results[index] ?? new Failure('apply gave no result for it.');
    Object.assign(outcome, result instanceof Failure ? { error: result.message } : result);
  }
  if (provider.kind !== 'command') await confirm(provider, steps, context);
  return outcomes;
}
