import { addTo } from '@trueup/shared/group-by';
import type { Step } from './step.ts';

export function groupBy<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => Iterable<Key>): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) for (const key of keysOf(item)) addTo(groups, key, item);
  return groups;
}

export function pathsOf(step: Step): string[] {
  const watches = step.ask((provider, resource) => provider.watches(resource)) ?? [];
  return [...step.paths, ...watches.flatMap((watch) => ('path' in watch ? [watch.path] : []))];
}

export function withAncestors(paths: Iterable<string>): Set<string> {
  const all = new Set<string>();
  for (let path of paths)
    for (; !all.has(path); path = path.slice(0, Math.max(1, path.lastIndexOf('/')))) all.add(path);
  return all;
}

/** Finds steps. Each index is built when it is first used, because most runs need few of them. */
export class StepIndex {
  #byId: Map<string, Step[]> | undefined;
  #byLock: Map<string, Step[]> | undefined;
  #byReference: Map<string, Step[]> | undefined;
  #provided: Set<string> | undefined;
  #paths: Set<string> | undefined;

  constructor(readonly steps: readonly Step[]) {}

  withId(id: string): Step[] {
    this.#byId ??= groupBy(this.steps, (step) => [step.id]);
    return this.#byId.get(id) ?? [];
  }

  inNamespace(namespace: string, id: string): Step[] {
    return this.withId(id).filter(({ lane }) => lane.namespace === namespace);
  }

  withLock(lock: string | undefined): Step[] {
    if (lock === undefined) return [];
    this.#byLock ??= groupBy(this.steps, (step) => (step.lock === undefined ? [] : [step.lock]));
    return this.#byLock.get(lock) ?? [];
  }

  /** The steps of a namespace that have this id or tag. */
  reachedBy(namespace: string, reference: string): Step[] {
    this.#byReference ??= groupBy(this.steps, ({ lane, resource }) =>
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
    this.#paths ??= withAncestors(this.steps.flatMap(pathsOf));
    return this.#paths.has(path);
  }
}
