// Compiling turns a site and one host into a body for each policy that targets the host. This file is the interface, and
// `create-compiler.ts` implements it with one `LoadedSite` for each revision. A policy takes three steps: `draft.ts` renders
// its resources, `linker.ts` resolves their references to the host's other policies, and `body.ts` writes the JSON and its
// digest. A failure in any step is an outcome of that one policy, and never an exception.
import type { Json, JsonObject } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { FolderReading, PackedEntries } from '../parse/packed-folder.ts';
import type { RolloutSettings } from '../site/rollout-settings.ts';
import type { Parameter, TaskPace } from '../site/site.ts';
import type { Place, SiteFiles, SiteProblem, SourceFile } from '../site/site-files.ts';

/** A host as templates and targets see it. */
export interface ViewedHost {
  name: string;
  labels: Record<string, string>;
  facts: JsonObject;
}

export interface FleetHost extends ViewedHost {
  /** The namespaces that it was given to. It is in no other's targets or `fleet()`. */
  namespaces: string[];
}

/** What a layer says of one host. Null says that it is not there. */
export type LayerEntry = [name: string, host: ViewedHost | null];

/** A fleet for `fleet()` to read, as the names of layers. Of each host, the first layer that has an entry decides. */
export type View = string[];

/** The hosts as they are now. It can only be a view's last layer. */
export const liveLayer = 'live';

/** What the policies of one request read. Where it names no view, they read the live hosts. */
export interface Views {
  others?: View;
  byPolicy: Map<string, View>;
}

export interface WaitsFor {
  policy: string;
  /** The target, in a form for `select`. */
  hosts: Json;
  /** The target as a person would say it. */
  label: string;
}

export interface ScheduleSummary {
  /** The target, in a form for `select`, and as a person would say it. */
  hosts: Json;
  label: string;
  /** A digest of the groups that decide which hosts those are. */
  groups: string;
  cron: string;
  timezone: string;
  params: JsonObject;
  waitOfflineMs?: number;
}

/** Revisions store it, so it is plain JSON. */
export interface TaskSummary extends TaskPace {
  name: string;
  description?: string;
  params: ({ name: string } & Omit<Parameter, 'place'>)[];
  /** Their ids, as they are written. */
  steps: string[];
  schedule?: ScheduleSummary;
  /** Equal for tasks whose steps do the same, given the same parameters, hosts and secrets. */
  digest: string;
  /** The secrets that it reads, or `any` if a name is not written out. */
  secrets: string[] | 'any';
}

export interface SiteSummary {
  policies: { name: string; waitsFor: WaitsFor[] }[];
  /** Left out if there are none. */
  tasks?: TaskSummary[];
  rollout?: RolloutSettings;
  resources: number;
}

export type LoadResult = { warnings: SiteProblem[] } & ({ errors: SiteProblem[] } | { summary: SiteSummary });

export interface CompileRequest {
  /** The key under which the site was loaded. */
  site: string;
  host: string;
  /** A `sensitive` value makes its readers sensitive. */
  store: Record<string, { value: Json; sensitive?: boolean }>;
  /** `null` is a value that may not go out yet: its readers are `withheld`. */
  secrets: Record<string, string | null>;
  /** Compile only these policies. */
  only?: string[];
  /** Compile as if the host had this name, and belonged to the site's namespace. */
  renamedTo?: string;
  /** The host's own labels and facts are live in any case. */
  views?: Views;
  /** The hosts that are draining. That is live in every view. The requests of one call should share one list. */
  draining?: readonly string[];
}

export interface TaskRequest extends Omit<CompileRequest, 'only' | 'views'> {
  task: string;
  /** They are checked again, and never rendered. */
  params: JsonObject;
}

/** The body's resources are the steps, in order. Each has an id of its own, and `notify` names only ids of later steps. */
export type CompiledTask = { rendered: RenderedBody; types: PolicyOutline['types'] } | { error: string };

export interface CausesRequest extends CompileRequest {
  policy: string;
  good: View;
  bad: View;
}

/** A host that differs between two views, in a way that matters to a policy. */
export interface Cause {
  host: string;
  change: 'joined' | 'left' | 'changed';
  /** Such as `facts.network.ipv4`. Empty if none matters on its own, or if finding them would take too long. */
  paths: string[];
}

/** What a policy needs of its host and of other policies. */
export interface PolicyOutline {
  /** Types and the versions of them that it needs. */
  types: Record<string, number>;
  /** Other policies of the site that its edges reach on this host. They advance together. */
  linked: string[];
}

export interface RenderedBody {
  digest: string;
  /** A `RenderedPolicy` as JSON. */
  body: string;
  sensitive: boolean;
  blobs: string[];
}

export interface Reads {
  /** Paths into the host's facts. An empty path is all of them, as for a reader of `fleet()`. */
  facts: string[][];
  fleet: boolean;
  /** Whose `draining` it may have read: only its own host's, or that of hosts in `fleet()`. */
  draining?: 'own' | 'fleet';
  store: string[];
  secrets: string[];
}

export type CompiledPolicy<Body = RenderedBody> = { policy: string; reads: Reads } & (
  | { outcome: 'absent' /** Its `when` is false. Policies that don't target the host aren't listed at all. */ }
  /** With `unmet`, the error may well go away once those `requires` hold. */
  | { outcome: 'error'; message: string; unmet?: string[] }
  | {
      outcome: 'rendered';
      rendered: Body;
      outline: PolicyOutline;
      /** The `requires` that are false, each as a sentence. */
      unmet: string[];
    }
);

/** Equal for results that give a host the same. */
export function outcomeOf(compiled: CompiledPolicy | undefined): string {
  if (compiled?.outcome === 'error') return `error ${compiled.message}`;
  return compiled?.outcome === 'rendered' ? [compiled.rendered.digest, ...compiled.unmet].join(' ') : 'absent';
}

export interface CompiledOutput {
  name: string;
  waitsFor: WaitsFor[];
  value?: Json;
  error?: string;
}

export interface ValueOrigin {
  /** `data`, `group web` or `host web-01`. */
  layer: string;
  place: Place;
  value: Json;
}

export interface Explanation {
  groups: string[];
  /** Each leaf of the host's data, with what set it and what that overrode, nearest first. */
  values: { key: string; value: Json; origin: ValueOrigin; overrode: ValueOrigin[] }[];
  policies: { name: string; place: Place; applies: boolean; reason: string }[];
  resources: { id: string; policy: string; place: Place }[];
}

/** Compiling is pure. A compiler keeps its inputs, the sites and the fleet, and gives equal inputs the same result. */
export interface Compiler {
  load(site: string, namespace: string, files: SourceFile[], level?: number): Promise<LoadResult>;
  /** It keeps nothing. It is here because it parses a site, which a server does only in its worker. */
  readPackedFolder(declarations: SiteFiles, entries: PackedEntries): Promise<FolderReading>;
  unload(site: string): Promise<void>;
  updateFleet(changed: FleetHost[], removed: string[]): Promise<void>;
  /** `unset` takes entries out. A layer with no entry is the same as none. */
  updateLayer(layer: string, changed: LayerEntry[], unset: string[]): Promise<void>;
  /** One list per request, in policy name order. A failure is an `error` outcome and disturbs no other request. */
  compile(requests: CompileRequest[]): Promise<CompiledPolicy[][]>;
  /** One result per request. A failure disturbs no other request. */
  compileTask(requests: TaskRequest[]): Promise<CompiledTask[]>;
  /** The names that a `WaitsFor.hosts` matches, in order. */
  select(site: string, hosts: Json): Promise<string[]>;
  /** What a policy may declare on any host, with names and paths as they are written. For when it doesn't compile. */
  written(site: string, policy: string): Promise<Resource[]>;
  outputs(site: string, draining?: readonly string[]): Promise<CompiledOutput[]>;
  explain(request: CompileRequest): Promise<Explanation>;
  /** Why the policy renders differently in the two views. */
  causes(request: CausesRequest): Promise<Cause[]>;
  /** How many policies were rendered, and how many were answered from memory. A worker that is replaced starts at 0. */
  counts(): Promise<{ rendered: number; reused: number }>;
  close(): Promise<void>;
}
