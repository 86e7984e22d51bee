import { posix } from 'node:path';
import { addTo } from '@trueup/shared/group-by';
import { allBelow } from '../providers/files/path-batch.ts';
import type { Step } from './step.ts';

export function groupBy<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => Iterable<Key>): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) for (const key of keysOf(item)) addTo(groups, key, item);
  return groups;
}

function pathsOf(step: Step): string[] {
  const watches = step.ask((provider, resource) => provider.watches?.(resource)) ?? [];
  return [...step.paths, ...watches.flatMap((watch) => ('path' in watch ? [watch.path] : []))];
}

/** What waits for a store key has little more than its name, and nothing of it may be purged meanwhile. */
function likelyPathsOf({ provider, resource }: Step): string[] {
  const { name, spec } = resource;
  if (name.startsWith('/')) return [allBelow(name)];
  if (typeof spec.path === 'string') return [posix.normalize(spec.path)];
  try {
    const provided = (provider?.provides?.(resource) ?? []).flatMap((thing) => /^path:(.*)/s.exec(thing)?.[1] ?? []);
    const watched = (provider?.watches?.(resource) ?? []).flatMap((watch) => ('path' in watch && watch.path) || []);
    return [...provided, ...watched];
  } catch {
    return [];
  }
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
    return this.withId(step.id).filter((other) => other !== step && other.enforce && other.identity === step.identity);
  }

  provides(thing: string): boolean {
    this.#provided ??= new Set(this.steps.flatMap((step) => step.provides));
    return this.#provided.has(thing);
  }

  /** Whether a step manages this path or something below it. */
  manages(path: string): boolean {
    this.#paths ??= this.#managedPaths();
    return this.#paths.has(path);
  }

  #managedPaths(): Set<string> {
    const paths = new Set<string>();
    for (const step of this.steps) {
      for (let path of step.rendered && step.provider ? pathsOf(step) : likelyPathsOf(step)) {
        for (; !paths.has(path); path = path.slice(0, Math.max(1, path.lastIndexOf('/')))) paths.add(path);
      }
    }
    return paths;
  }
}
