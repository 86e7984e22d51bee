import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@trueup/shared/errors';
import { firstLevel } from '@trueup/shared/level';
import type { CatalogEntry, CustomProvider, RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { ResourceReport } from '@trueup/shared/protocol/report';
import type { Revert } from '../../journal/records.ts';
import { Failure, type Provider, type RebootTerms, type Watch } from '../../providers/provider.ts';

/** Why a step is not converged. */
export interface Trouble extends Pick<ResourceReport, 'status' | 'message' | 'action' | 'diff'> {
  /** What keeps the steps that depend on it from going on: itself, or what it waits for. */
  obstacle?: Obstacle;
}

export interface Obstacle {
  id: string;
  status: Trouble['status'];
}

export interface Edge {
  from: Vertex;
  to: Vertex;
  automatic: boolean;
}

/** A step or, without one, a hub: n steps after m others take n + m edges through it. */
export class Vertex {
  before: Edge[] = [];
  next: Edge[] = [];
  /** Its place in the graph's `vertices`. */
  index = 0;

  constructor(readonly step?: Step) {}
}

/** The steps of one policy, which go one batch at a time. It outlives the policy while reverts remain. */
export class Lane {
  readonly key: string;
  /** What the catalog says. */
  entry: CatalogEntry | undefined;
  /** The entry that its steps come from. That is an earlier one, or none, once `confirm_within` has run out. */
  enforced: CatalogEntry | undefined;
  /** In written order. */
  steps: Step[] = [];
  reverts: Step[] = [];
  checks: Step[] = [];
  /** Checks that last ran before the policy's latest change. */
  readonly staleChecks = new Set<Step>();
  /** Another policy of its namespace has changed the machine since its checks ran. */
  checksOutdated = false;
  /** Steps that must be tried before the policy can count as converged. A routine look for drift doesn't make one due. */
  readonly due = new Set<Step>();
  /** A step has converged at a new version since the lane's progress was journalled. */
  hasProgressed = false;
  readonly #troubled = new Set<Step>();
  #troubleVersion = 0;

  constructor(
    readonly namespace: string,
    readonly policy: string,
  ) {
    this.key = policyKey(this);
  }

  get troubled(): ReadonlySet<Step> {
    return this.#troubled;
  }

  /** Grows whenever the trouble of one of its steps starts, changes or ends. */
  get troubleVersion(): number {
    return this.#troubleVersion;
  }

  /** Only the step itself calls this. */
  track(step: Step): void {
    this.#troubleVersion++;
    if (step.trouble && !step.retired) this.#troubled.add(step);
    else this.#troubled.delete(step);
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
  /** `key` is that of the record in the journal, from which it is gone once it is `done`. */
  revert?: { key: string; record: Revert; done: boolean };
}

export const pathsIn = (watches: Watch[] = []): string[] =>
  watches.flatMap((watch) => ('path' in watch ? watch.path : []));

const none: readonly string[] = [];

/** One resource of one policy, or one revert, with its current status. */
export class Step {
  readonly version: number;
  readonly enforce: boolean;
  /** That of its policy. A revert has none. */
  readonly level: number | undefined;
  readonly custom: CustomProvider | undefined;
  readonly revert: Origin['revert'];
  /** What it comes from. A revert has none, nor has a step of a candidate. */
  readonly entry: CatalogEntry | undefined;
  readonly provider: Provider | undefined;
  readonly lock: string | undefined;
  readonly provides: readonly string[] = none;
  readonly once: { text: string; idempotent: boolean } | undefined;
  readonly reboot: RebootTerms | undefined;
  /** Why it can't be worked on at all. */
  defect: string | undefined;
  /** The dependency cycle that it is part of. */
  cycle: string | undefined;

  readonly vertex = new Vertex(this);
  /** Its place in the order of all steps. */
  rank = 0;
  /** The version at which it last converged. */
  appliedVersion = 0;
  /** This version had converged, and has got a higher level since. */
  hasNewLevel = false;
  /** Watches that only observing reveals, such as on where a link leads. */
  foundWatches: Watch[] | undefined;
  #trouble: Trouble | undefined;
  #retired = false;

  constructor(
    readonly lane: Lane,
    readonly resource: Resource,
    origin: Origin,
    findProvider: FindProvider,
  ) {
    this.version = origin.version;
    this.enforce = origin.enforce;
    this.level = origin.level;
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
      this.reboot = this.provider.reboots(this.resource);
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

  get trouble(): Trouble | undefined {
    return this.#trouble;
  }

  set trouble(trouble: Trouble | undefined) {
    if (this.#retired || this.#trouble === trouble || isDeepStrictEqual(this.#trouble, trouble)) return;
    this.#trouble = trouble;
    this.lane.track(this);
  }

  /** It is in no plan any more. A batch may still be running it. */
  get retired(): boolean {
    return this.#retired;
  }

  retire(): void {
    this.#retired = true;
    this.lane.due.delete(this);
    this.lane.staleChecks.delete(this);
    this.lane.track(this);
  }

  markConverged(): void {
    this.lane.hasProgressed ||= !this.hasConverged;
    this.appliedVersion = this.version;
    this.trouble = undefined;
  }

  get isCheck(): boolean {
    return this.provider?.kind === 'check';
  }

  get isCommand(): boolean {
    return this.provider?.kind === 'command';
  }

  /** Whether its name means nothing outside its namespace, as that of a command or of a site's own type. */
  get isLocal(): boolean {
    return this.custom !== undefined || (this.provider !== undefined && this.provider.kind !== 'state');
  }

  /** Where its id is unique: in a policy, in a namespace or, if empty, on the whole machine. */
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

  /** That file, or the only one that it provides, as a service does its unit file. */
  get changedFile(): string | undefined {
    const { paths } = this;
    return this.path ?? (paths.length === 1 ? paths[0] : undefined);
  }

  /** The file that it changes, and the paths that it provides. */
  get paths(): string[] {
    const things = this.lock === undefined ? this.provides : [this.lock, ...this.provides];
    return things.filter((thing) => thing.startsWith('path:')).map((thing) => thing.slice('path:'.length));
  }

  /** The paths that are its own as a whole, unlike a file of which it edits a part. */
  get ownPaths(): string[] {
    return this.paths.filter((path) => path === this.resource.name || this.provides.includes(`path:${path}`));
  }

  get watches(): Watch[] {
    return this.ask((provider, resource) => provider.watches(resource)) ?? [];
  }

  /** Its `paths`, and those that it only watches. */
  get relatedPaths(): string[] {
    return [...this.paths, ...pathsIn(this.watches)];
  }

  /** Whether what it does depends on the resources below its path. A purge has more to remove once one has left. */
  get dependsOnNeighbours(): boolean {
    return this.watches.some((watch) => 'path' in watch && watch.depth !== undefined);
  }

  get purges(): boolean {
    return this.provider?.purges(this.resource.spec) === true;
  }

  get rendered(): boolean {
    return this.resource.pending === undefined && !this.resource.withheld;
  }

  /** Whether it has a higher level than the other. */
  isAbove(other: Step): boolean {
    return (this.resource.level ?? firstLevel) > (other.resource.level ?? firstLevel);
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

  /** Updates `foundWatches` from an observation, and says whether they changed. */
  findWatches(observed: unknown): boolean {
    const found = observed instanceof Failure ? undefined : this.ask((provider) => provider.watchesFound(observed));
    if (!found?.length || isDeepStrictEqual(found, this.foundWatches)) return false;
    this.foundWatches = found;
    return true;
  }

  /** Asks the provider about the resource. One that throws fails this step, and nothing else. */
  ask<Result>(question: (provider: Provider, resource: Resource) => Result): Result | undefined {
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

/** The steps of a candidate have no entry, and so version 0. */
export function stepsOf(lane: Lane, policy: RenderedPolicy, findProvider: FindProvider, entry?: CatalogEntry): Step[] {
  const { enforce, level } = policy;
  // Looking an id up in a plain object makes V8 intern it, which is slow for 10,000 of them.
  const versions = new Map(Object.entries(entry?.changed ?? {}));
  const custom = new Map(policy.providers?.map((provider) => [provider.type, provider]));
  return policy.resources.map((resource) => {
    const version = versions.get(resource.id) ?? entry?.since ?? 0;
    const origin = { version, enforce, custom: custom.get(resource.type), level, entry };
    return new Step(lane, resource, origin, findProvider);
  });
}

export function revertStep(lane: Lane, key: string, record: Revert, findProvider: FindProvider): Step {
  const revert = { key, record, done: false };
  const origin = { version: record.version, enforce: true, custom: record.provider, revert };
  return new Step(lane, record.resource, origin, findProvider);
}
