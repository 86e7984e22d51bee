import { messageOf } from '@trueup/shared/errors';
import type { Resource } from '@trueup/shared/protocol/catalog';
import {
  type Difference,
  Failure,
  type Notified,
  type Provider,
  type ProviderContext,
} from '../../providers/provider.ts';

/** One result for each of `count` resources, whatever the provider does. */
export async function answersOf<Answer>(
  provider: Provider,
  count: number,
  call: () => Promise<(Answer | Failure)[]>,
): Promise<(Answer | Failure)[]> {
  if (count === 0) return [];
  try {
    const answers = await call();
    if (answers.length === count) return answers;
    throw new Error(`it gave ${answers.length} results for ${count} resources`);
  } catch (error) {
    return new Array(count).fill(new Failure(`The ${provider.type} provider failed: ${messageOf(error)}`));
  }
}

export function observe(
  provider: Provider,
  resources: Resource[],
  context: ProviderContext,
  notified?: boolean[],
): Promise<unknown[]> {
  return answersOf(provider, resources.length, () => provider.observe(resources, context, notified));
}

export function differenceOf(
  provider: Provider,
  resource: Resource,
  observed: unknown,
  notified: Notified,
): Difference | Failure | undefined {
  if (observed instanceof Failure) return observed;
  try {
    return provider.diff(resource, observed, notified);
  } catch (error) {
    return new Failure(`The ${provider.type} provider failed: ${messageOf(error)}`);
  }
}
