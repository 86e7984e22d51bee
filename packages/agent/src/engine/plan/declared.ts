import { posix } from 'node:path';
import { groupByEach } from '@trueup/shared/group-by';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey } from '@trueup/shared/protocol/keys';
import { allBelow } from '../../providers/common/edges.ts';
import { type FindProvider, Lane, pathsIn, Step } from './step.ts';
import { StepIndex, withAncestors } from './step-index.ts';

/** Where a name that isn't rendered yet stops being known: at a template, or at the `…` that stands for any text. */
const openEnd = /\{[{%#]|…/;

/** How a name or a path starts, if that is all that is known of it. Rendering would also have normalised it. */
function knownStart(written: string): string | undefined {
  const end = written.search(openEnd);
  if (end < 0) return undefined;
  const start = written.slice(0, end).trimEnd();
  return start.replace(/\/.*/s, (path) => posix.normalize(path).replace(/\/\.*$/, ''));
}

/** The paths that a resource may come to manage, of which little more than the name is known. */
function likelyPathsOf({ provider, resource }: Step): string[] {
  const { name, spec } = resource;
  if (name.startsWith('/')) return [allBelow(name)];
  try {
    // Some types name their file only when they are to remove it.
    return ['present', 'absent'].flatMap((state) => {
      const guess = { ...resource, spec: { path: '', ...spec, state } };
      const provided = (provider?.provides(guess) ?? []).flatMap((thing) => /^path:(.*)/s.exec(thing)?.[1] ?? []);
      return [...provided, ...pathsIn(provider?.watches(guess)).filter(Boolean)];
    });
  } catch {
    return typeof spec.path === 'string' ? [spec.path] : [];
  }
}

/** Two resources that share one of these keys may be the same thing. The keys need no rendered spec. */
function matchKeysOf({ provider, resource }: Step): string[] {
  const { type, name, spec } = resource;
  if (provider?.nameIsLabel) return [resource.id, `${type} in ${spec[provider.fileField]}`];
  return [resource.id, `${type}:${provider?.alias(resource) ?? name}`];
}

/** Resources that are wanted, and that can't be enforced yet. */
class Waiting {
  readonly #byMatchKey: Map<string, Step[]>;
  readonly #byPath: Map<string, Step[]>;
  readonly #openIds: [start: string, step: Step][] = [];
  readonly #openPaths: [start: string, step: Step][] = [];

  constructor(steps: Step[]) {
    this.#byMatchKey = groupByEach(steps, matchKeysOf);
    this.#byPath = groupByEach(steps, (step) =>
      likelyPathsOf(step).flatMap((path) => {
        const start = knownStart(path);
        if (start !== undefined) this.#openPaths.push([start, step]);
        return start === undefined ? [...withAncestors([posix.normalize(path)])] : [];
      }),
    );
    for (const step of steps) {
      const { id, type, spec } = step.resource;
      const mayEditAnyFile =
        step.provider?.nameIsLabel && knownStart(String(spec[step.provider.fileField] ?? '…')) !== undefined;
      const start = mayEditAnyFile ? `${type}:` : knownStart(id);
      if (start !== undefined) this.#openIds.push([start, step]);
    }
  }

  /** A waiting resource that may turn out to be this step's resource, to contain it, or to take over its path. */
  like(step: Step): Step | undefined {
    // The entries of a copied tree bear their folder's id as a tag.
    const keys = [...matchKeysOf(step), ...(step.resource.tags ?? [])];
    const candidates = [
      ...keys.flatMap((key) => this.#byMatchKey.get(key) ?? []),
      ...this.#openIds.flatMap(([start, open]) => (step.id.startsWith(start) ? open : [])),
      ...step.ownPaths.flatMap((path) => this.at(path) ?? []),
    ];
    return candidates.find(({ lane }) => !step.isLocal || lane.namespace === step.lane.namespace);
  }

  /** A waiting resource that may manage this path or something below it. */
  at(path: string): Step | undefined {
    return this.#byPath.get(path)?.[0] ?? this.openAt(path);
  }

  openAt(path: string): Step | undefined {
    return this.#openPaths.find(([start]) => path.startsWith(start) || start.startsWith(`${path}/`))?.[1];
  }
}

interface DeclaredSources {
  /** The policies that carry the catalog's manifests. */
  manifests: RenderedPolicy[];
  /** Policies that the catalog has, and that `confirm_within` keeps out. */
  unconfirmed: RenderedPolicy[];
  find: FindProvider;
}

/**
 * All that the operator wants on the host, which is more than the steps that are enforced. Nothing of it may be reverted
 * or purged: being blocked, or waiting for a value, is no wish to remove.
 */
export class Declared {
  /** Steps of earlier catalogs that may be the same thing as a waiting resource. They are neither enforced nor reverted. */
  dormant = new StepIndex([]);
  #waiting: Waiting | undefined;
  #waitingKeys: Set<string> | undefined;
  #unconfirmed: Waiting | undefined;

  constructor(
    readonly live: StepIndex,
    readonly sources: DeclaredSources = { manifests: [], unconfirmed: [], find: () => 'Nothing waits.' },
  ) {}

  /** Whether both come from the same manifests and unconfirmed policies. */
  hasSourcesOf(other: Declared): boolean {
    const policiesOf = ({ sources }: Declared): RenderedPolicy[] => [...sources.manifests, ...sources.unconfirmed];
    const [ours, theirs] = [policiesOf(this), policiesOf(other)];
    return ours.length === theirs.length && ours.every((policy, at) => policy === theirs[at]);
  }

  /** A waiting resource that may be the same thing as a step that has left. */
  waitingLike(step: Step): Step | undefined {
    return this.#waitingSteps().like(step);
  }

  /** Whether a revert that is still to do has to wait, since its resource may be wanted again. */
  defers(step: Step): boolean {
    const left = step.revert?.record.left;
    return left !== undefined && !left.unconfirmed && this.waitingLike(step) !== undefined;
  }

  /** Whether a policy of the step's namespace is known to want this very resource, and has to wait. */
  waitsFor({ lane, resource }: Step): boolean {
    this.#waitingKeys ??= new Set(
      this.sources.manifests.flatMap(({ namespace, manifest }) =>
        (manifest?.waiting ?? []).map((each) => `${namespace} ${declarationKey(each)}`),
      ),
    );
    return this.#waitingKeys.has(`${lane.namespace} ${declarationKey(resource)}`);
  }

  isInUnconfirmed(step: Step): boolean {
    return this.#unconfirmedSteps().like(step) !== undefined;
  }

  /** Whether a resource manages this path or something below it, or will. */
  manages(path: string): boolean {
    if (this.live.manages(path) || this.dormant.manages(path)) return true;
    return (this.#waitingSteps().at(path) ?? this.#unconfirmedSteps().at(path)) !== undefined;
  }

  /** Dormant ones count, because a policy that waits has not given up what it wanted before. */
  ofType(type: string): Resource[] {
    const steps = [...this.live.steps, ...this.dormant.steps];
    return steps.filter(({ resource, revert }) => resource.type === type && !revert).map(({ resource }) => resource);
  }

  blockedOfType(type: string): Resource[] {
    return this.#listed().flatMap(({ resource }) => (resource.type === type ? resource : []));
  }

  /** A waiting resource whose path isn't known well enough to tell whether it lies in this folder. */
  undecidedIn(folder: string): Step | undefined {
    return this.#waitingSteps().openAt(folder);
  }

  #waitingSteps(): Waiting {
    this.#waiting ??= new Waiting([
      ...this.live.steps.filter((step) => !step.rendered || !step.provider),
      ...this.#listed(),
    ]);
    return this.#waiting;
  }

  /** What the manifests list, unless another policy enforces it already. */
  #listed(): Step[] {
    const isEnforced = (resource: Resource): boolean =>
      this.live
        .withId(resource.id)
        .some((step) => step.rendered && declarationKey(step.resource) === declarationKey(resource));
    return this.sources.manifests.flatMap((policy) => {
      const { waiting = [], unrendered = [] } = policy.manifest ?? {};
      const resources = [...waiting, ...unrendered].filter((each) => !isEnforced(each));
      return this.#asWaiting({ ...policy, resources });
    });
  }

  #unconfirmedSteps(): Waiting {
    this.#unconfirmed ??= new Waiting(this.sources.unconfirmed.flatMap((policy) => this.#asWaiting(policy)));
    return this.#unconfirmed;
  }

  #asWaiting({ namespace, name, resources }: RenderedPolicy): Step[] {
    const lane = new Lane(namespace, name);
    const origin = { version: 0, enforce: false, custom: undefined };
    const pending = 'Its policy waits.';
    return resources.map((resource) => new Step(lane, { ...resource, pending }, origin, this.sources.find));
  }
}
