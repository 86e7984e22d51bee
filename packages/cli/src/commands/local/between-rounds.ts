import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { Change } from '@trueup/shared/protocol/report';
import { fieldIn } from '@trueup/shared/resources/resource-type';
import { type Failure, type Inputs, policyFailure, type Runnable } from './compiled-site.ts';

/** The types' schemas take long to load, and most runs have one round and never need them. */
const loadTypes = async () => (await import('@trueup/shared/resources/built-in')).builtInTypes;

/** Each policy that still waits, with the first one that it waits for. */
export function waitsIn(policies: Runnable[], converged: Set<string>): Map<string, string> {
  return new Map(
    policies.flatMap(({ policy, waitsFor }) =>
      waitsFor
        .filter((other) => !converged.has(other))
        .slice(0, 1)
        .map((other) => [policy.name, other]),
    ),
  );
}

const policyWaits = 'Its policy waits.';

/** Pending resources are left alone, but a notification that reaches one is owed until it can run. */
export function markedWaiting(policy: RenderedPolicy): RenderedPolicy {
  return { ...policy, resources: policy.resources.map((resource) => ({ ...resource, pending: policyWaits })) };
}

export function unmarked(policy: RenderedPolicy): RenderedPolicy {
  const resources = policy.resources.map((it) => (it.pending === policyWaits ? { ...it, pending: undefined } : it));
  return { ...policy, resources };
}

/** A command whose guard stays open would run in every round. Once it has run, only a notification runs it again. */
export class RanCommands {
  readonly #ran = new Map<string, JsonObject>();

  async note(policies: RenderedPolicy[], changes: Change[]): Promise<void> {
    const ids = new Set(changes.filter(({ action }) => action === 'run').map(({ resource }) => resource));
    if (ids.size === 0) return;
    const types = await loadTypes();
    for (const { id, type, spec } of policies.flatMap(({ resources }) => resources)) {
      const restrained = ids.has(id) && types.get(type)?.onlyWhenNotified?.(spec);
      if (restrained) this.#ran.set(JSON.stringify([id, spec]), restrained);
    }
  }

  restrain(policy: RenderedPolicy): RenderedPolicy {
    if (this.#ran.size === 0) return policy;
    const resources = policy.resources.map((each) => {
      const spec = this.#ran.get(JSON.stringify([each.id, each.spec]));
      return spec ? { ...each, spec } : each;
    });
    return { ...policy, resources };
  }
}

/** Notices a remembered value that changes in every round. */
export class LoopGuard {
  readonly #changes = new Map<string, number>();

  loopingKey(before: Inputs['store'], after: Inputs['store']): string | undefined {
    for (const [key, { value }] of Object.entries(after)) {
      if (before[key]?.value !== value) this.#changes.set(key, (this.#changes.get(key) ?? 0) + 1);
    }
    return [...this.#changes].find(([, times]) => times > limits.localStoreChanges)?.[0];
  }
}

export async function loopFailure(policies: RenderedPolicy[], key: string): Promise<Failure> {
  const types = await loadTypes();
  const writer = policies.find(({ resources }) =>
    resources.some(({ type, spec }) => fieldIn(spec, types.get(type)?.remembers?.keyField) === key),
  );
  const message = `store.${key} never settles: the command that remembers it keeps running, with new output.`;
  return policyFailure(writer?.name ?? '', message);
}
