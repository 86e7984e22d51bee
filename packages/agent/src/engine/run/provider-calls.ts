// Calls to providers, made safe: whatever a provider throws or returns, each step gets a result or a failure.
import { messageOf } from '@trueup/shared/errors';
import { isAtLevel } from '@trueup/shared/level';
import {
  type Difference,
  Failure,
  type Notified,
  type Provider,
  type ProviderContext,
} from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';

const providerFailure = ({ type }: Provider, error: unknown): Failure =>
  new Failure(`The ${type} provider failed: ${messageOf(error)}`);

/** Calls the provider that the steps of a batch share. */
export async function callProvider<Result>(
  steps: Step[],
  call: (provider: Provider) => Promise<(Result | Failure)[]>,
): Promise<(Result | Failure)[]> {
  const provider = steps[0]?.provider;
  if (!provider) return [];
  try {
    const results = await call(provider);
    if (results.length === steps.length) return results;
    throw new Error(`it gave ${results.length} results for ${steps.length} resources`);
  } catch (error) {
    return new Array(steps.length).fill(providerFailure(provider, error));
  }
}

/** A guard that has always gone the direct way might fail through an inherited proxy, and set off its command. */
export const takeKeptProxyOnly = (steps: readonly Step[]): boolean =>
  !steps.every((step) => step.revert || isAtLevel(step, 2));

export function observe(steps: Step[], context: ProviderContext, notified?: boolean[]): Promise<unknown[]> {
  const resources = steps.map((step) => step.resource);
  // A preview has one context for all its batches, and its commands must get the proxy that they would in a run.
  const keptProxyOnly = takeKeptProxyOnly(steps);
  const run: ProviderContext['run'] = (command) => context.run({ ...command, keptProxyOnly });
  return callProvider(steps, (provider) => provider.observe(resources, { ...context, run }, notified));
}

export function differenceOf(
  { provider, resource }: Step,
  observed: unknown,
  notified: Notified,
): Difference | Failure | undefined {
  if (observed instanceof Failure) return observed;
  try {
    return provider?.diff(resource, observed, notified);
  } catch (error) {
    return provider && providerFailure(provider, error);
  }
}

/** Observes a batch, and gives how each step differs when it isn't notified. */
export async function compare(
  steps: Step[],
  context: ProviderContext,
): Promise<Map<Step, Difference | Failure | undefined>> {
  const observations = await observe(steps, context);
  return new Map(steps.map((step, at) => [step, differenceOf(step, observations[at], false)]));
}
