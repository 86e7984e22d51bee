import { groupBy, groupByEach } from '@trueup/shared/group-by';
import type { Step } from './step.ts';

/** Equal for resources that are one thing under two names. */
function aliasKeyOf({ provider, resource, rendered }: Step): string[] {
  const alias = rendered || !provider?.nameIsLabel ? provider?.alias(resource) : undefined;
  return alias === undefined ? [] : [`${resource.type}:${alias}`];
}

export const areAliases = (a: Step, b: Step): boolean => aliasKeyOf(a).some((key) => aliasKeyOf(b).includes(key));

export function withAncestors(paths: Iterable<string>): Set<string> {
  const all = new Set<string>();
  for (let path of paths)
    for (; !all.has(path); path = path.slice(0, Math.max(1, path.lastIndexOf('/')))) all.add(path);
  return all;
}

/** Finds steps. Each index is built when it is first used, because most runs need few of them. */
export class StepIndex {
  #byId: Map<string, Step[]> | undefined;
  #byLock: Map<string | undefined, Step[]> | undefined;
  #byReference: Map<string, Step[]> | undefined;
  #byAlias: Map<string, Step[]> | undefined;
  #provided: Set<string> | undefined;
  #paths: Set<string> | undefined;

  constructor(readonly steps: readonly Step[]) {}

  withId(id: string): Step[] {
    this.#byId ??= groupBy(this.steps, (step) => step.id);
    return this.#byId.get(id) ?? [];
  }

  /** The steps that stand for the same thing on the machine. One that isn't rendered yet may well be that thing. */
  withIdentity(identity: string): Step[] {
    const [id = identity, , scope = ''] = identity.split('\0');
    return this.withId(id).filter((step) => step.identity === identity || (!step.rendered && step.scope === scope));
  }

  /** A step that is the same thing as the given one, under another name. */
  aliasOf(step: Step): Step | undefined {
    this.#byAlias ??= groupByEach(this.steps, aliasKeyOf);
    return aliasKeyOf(step).flatMap((key) => this.#byAlias?.get(key) ?? [])[0];
  }

  inNamespace(namespace: string, id: string): Step[] {
    return this.withId(id).filter(({ lane }) => lane.namespace === namespace);
  }

  withLock(lock: string | undefined): Step[] {
    if (lock === undefined) return [];
    this.#byLock ??= groupBy(this.steps, (step) => step.lock);
    return this.#byLock.get(lock) ?? [];
  }

  /** The steps of a namespace that have this id or tag. */
  reachedBy(namespace: string, reference: string): Step[] {
    this.#byReference ??= groupByEach(this.steps, ({ lane, resource }) =>
      [resource.id, ...(resource.tags ?? [])].map((name) => `${lane.namespace} ${name}`),
    );
    return this.#byReference.get(`${namespace} ${reference}`) ?? [];
  }

  /** The same thing in other policies. Whichever step comes first may make the change for them all. */
  twinsOf(step: Step): Step[] {
    const isSame = (other: Step): boolean =>
      other.identity === step.identity || (step.provider?.nameIsLabel === true && other.sameAs(step));
    return this.withId(step.id).filter((other) => other !== step && other.enforce && isSame(other));
  }

  provides(thing: string): boolean {
    this.#provided ??= new Set(this.steps.flatMap((step) => step.provides));
    return this.#provided.has(thing);
  }

  /** Whether a step manages this path or something below it. Those that aren't rendered are left to `Declared`. */
  manages(path: string): boolean {
    this.#paths ??= withAncestors(this.steps.flatMap((step) => step.relatedPaths));
    return this.#paths.has(path);
  }
}
