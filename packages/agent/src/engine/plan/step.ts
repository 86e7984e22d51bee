import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@trueup/shared/errors';
import type { CatalogEntry, CustomProvider, RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { PolicyReport, ResourceReport } from '@trueup/shared/protocol/report';
import type { Revert, Trial } from '../../journal/records.ts';
import { Failure, type Provider, type Watch } from '../../providers/provider.ts';
import type { Pace } from '../schedule/retries.ts';
import { Vertex } from './graph.ts';

/** Why a step is not converged. */
export interface Trouble extends Pick<ResourceReport, 'status' | 'message' | 'action' | 'diff'> {
  /** What keeps the steps that depend on it from going on: itself, or what it waits for. */
  obstacle?: Obstacle;
}

export interface Obstacle {
  id: string;
  status: Trouble['status'];
}

/** The steps of one policy, which go one batch at a time. It outlives the policy while reverts remain. */
export class Lane {
  readonly key: string;
  /** What the catalog says. */
  entry: CatalogEntry | undefined;
  /** What its steps come from. That is an earlier entry, or none, once `confirm_within` has run out. */
  held: CatalogEntry | undefined;
  /** In written order. */
  steps: Step[] = [];
  reverts: Step[] = [];
  checks: Step[] = [];
  /** Checks that were last judged before the policy's latest change. */
  readonly unjudged = new Set<Step>();
  /** Another policy of its namespace has changed the machine since its checks were judged. */
  checksOutdated = false;
  /** Steps that have a try ahead which the report waits for. A mere look for drift is not one. */
  readonly due = new Set<Step>();
  readonly troubled = new Set<Step>();
  /** A step has converged at a new version since the lane's progress was journalled. */
  hasProgressed = false;
  /** Cleared by whatever changes it, but for the trial that it was made with. */
  report: PolicyReport | undefined;
  reportedTrial: Trial | undefined;

  constructor(
    readonly namespace: string,
    readonly policy: string,
  ) {
    this.key = policyKey(this);
  }
}

/** Gives a type's provider, or the reason why there is none. */
export type FindProvider = (type: string, namespace: string, custom: CustomProvider | undefined) => Provider | string;

interface Origin {
  version: number;
  enforce: boolean;
  custom: CustomProvider | undefined;
  level?: number;
  entry?: CatalogEntry;
  revert?: { key: string; record: Revert };
}

const none: readonly string[] = [];

/** One resource of one policy, or one revert, and how it stands. */
export class Step {
  readonly version: number;
  readonly enforce: boolean;
  readonly custom: CustomProvider | undefined;
  readonly revert: Origin['revert'];
  /** What it comes from. A revert has none, nor has a step of a candidate. */
  readonly entry: CatalogEntry | undefined;
  readonly provider: Provider | undefined;
  readonly lock: string | undefined;
  readonly provides: readonly string[] = none;
  readonly once: { text: string; idempotent: boolean } | undefined;
  /** Why it can't be worked on at all. */
  defect: string | undefined;
  /** The dependency cycle that it is part of. */
  cycle: string | undefined;

  readonly vertex = new Vertex(this);
  /** Its place in the order of all steps. */
  rank = 0;
  /** The version at which it last converged. */
  appliedVersion = 0;
  trouble: Trouble | undefined;
  pace: Pace | undefined;
  /** What the latest look revealed, such as where a link leads. */
  found: Watch[] | undefined;
  /** It has left the catalog, or it is a revert that is done. */
  retired = false;

  constructor(
    readonly lane: Lane,
    readonly resource: Resource,
    origin: Origin,
    findProvider: FindProvider,
  ) {
    this.version = origin.version;
    this.enforce = origin.enforce;
    this.custom = origin.custom;
    this.revert = origin.revert;
    this.entry = origin.entry;
    try {
      const found = findProvider(resource.type, lane.namespace, origin.custom);
      if (typeof found === 'string') this.defect = found;
      else this.provider = found;
      if (!this.provider || !this.rendered) return;
      const { correctedAt } = this.provider;
      if (correctedAt && origin.level) this.resource = { ...resource, level: Math.min(origin.level, correctedAt) };
      this.lock = this.provider.lock(this.resource);
      this.provides = this.provider.provides(this.resource);
      this.once = this.provider.once(this.resource);
    } catch (error) {
      this.#unreadable(error);
    }
  }

  get id(): string {
    return this.resource.id;
  }

  /** Unique among steps, and the same after a restart. */
  get key(): string {
    return this.revert?.key ?? `${this.lane.key} ${this.id}`;
  }

  /** Whether its name means nothing outside its namespace, as that of a command or of a site's own type. */
  get isLocal(): boolean {
    return this.custom !== undefined || (this.provider !== undefined && this.provider.kind !== 'state');
  }

  /** Where its id tells it from all else: in a policy, in a namespace or, if empty, on the whole machine. */
  get scope(): string {
    if (this.provider?.nameIsLabel) return this.lane.key;
    return this.isLocal ? this.lane.namespace : '';
  }

  /** What it is on the machine. A `line` that keeps its label and moves to another file is another thing. */
  get identity(): string {
    const { id, path, scope } = this;
    if (scope !== '') return `${id}\0${(this.provider?.nameIsLabel && this.lock) || ''}\0${scope}`;
    return path === undefined || path === this.resource.name ? id : `${id}\0${path}`;
  }

  /** The file that it changes. */
  get path(): string | undefined {
    return this.lock?.startsWith('path:') ? this.lock.slice('path:'.length) : undefined;
  }

  /** That file, and the paths that it provides. */
  get paths(): string[] {
    const things = this.lock === undefined ? this.provides : [this.lock, ...this.provides];
    return things.filter((thing) => thing.startsWith('path:')).map((thing) => thing.slice('path:'.length));
  }

  /** The paths that are its own as a whole, unlike a file of which it edits a part. */
  get ownPaths(): string[] {
    return this.paths.filter((path) => path === this.resource.name || this.provides.includes(`path:${path}`));
  }

  /** Whether what it does depends on the other resources, as a purge has more to remove once one below it has left. */
  get mindsOthers(): boolean {
    const watches = this.ask((provider, resource) => provider.watches(resource)) ?? [];
    return watches.some((watch) => 'path' in watch && watch.depth !== undefined);
  }

  /** Like `paths.some`, with no lists made. */
  touches(test: (step: Step, path: string) => boolean): boolean {
    const { path } = this;
    if (path !== undefined && test(this, path)) return true;
    return this.provides.some(
      (thing) => thing !== this.lock && thing.startsWith('path:') && test(this, thing.slice('path:'.length)),
    );
  }

  get rendered(): boolean {
    return this.resource.pending === undefined && !this.resource.withheld;
  }

  get hasConverged(): boolean {
    return this.appliedVersion >= this.version;
  }

  sameAs(other: Step): boolean {
    return (
      this.id === other.id &&
      this.rendered &&
      other.rendered &&
      this.resource.level === other.resource.level &&
      isDeepStrictEqual(this.resource.spec, other.resource.spec)
    );
  }

  /** Notes what a look at it revealed, and says whether that is news. */
  reveal(observed: unknown): boolean {
    const found = observed instanceof Failure ? undefined : this.ask((provider) => provider.watchesFound(observed));
    if (!found?.length || isDeepStrictEqual(found, this.found)) return false;
    this.found = found;
    return true;
  }

  /** Asks the provider about the resource. One that throws fails this step, and nothing else. */
  ask<Answer>(question: (provider: Provider, resource: Resource) => Answer): Answer | undefined {
    if (!this.provider || !this.rendered || this.defect) return undefined;
    try {
      return question(this.provider, this.resource);
    } catch (error) {
      return this.#unreadable(error);
    }
  }

  #unreadable(error: unknown): undefined {
    this.defect = `Its provider can't make sense of it${this.resource.sensitive ? '.' : `: ${messageOf(error)}`}`;
    return undefined;
  }
}

export function stepsOf(
  lane: Lane,
  policy: RenderedPolicy,
  versionOf: (id: string) => number,
  findProvider: FindProvider,
  entry?: CatalogEntry,
): Step[] {
  const { enforce, level } = policy;
  const custom = new Map(policy.providers?.map((provider) => [provider.type, provider]));
  return policy.resources.map((resource) => {
    const origin = { version: versionOf(resource.id), enforce, custom: custom.get(resource.type), level, entry };
    return new Step(lane, resource, origin, findProvider);
  });
}

export function revertStep(lane: Lane, key: string, record: Revert, findProvider: FindProvider): Step {
  const origin = { version: record.version, enforce: true, custom: record.provider, revert: { key, record } };
  return new Step(lane, record.resource, origin, findProvider);
}
