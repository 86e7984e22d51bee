// A `Site` is what parsing makes of an operator's files, and what every later step reads. Each part keeps the `Place` where
// it was written, so that a fault found much later still names a file and a line. The other files of this folder are what
// all steps share: a site's raw files, its list of problems, and the wording of messages.
import type { Json, JsonObject } from '@trueup/shared/json';
import type { CustomProvider } from '@trueup/shared/protocol/catalog';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import type { RolloutSettings, Share } from './rollout-settings.ts';
import type { Place, SourceFile } from './site-files.ts';

/** A value that may hold templates. A part that holds none, or is `!raw`, is one `literal`. */
export type Templated = { place: Place } & (
  | { kind: 'literal'; value: Json }
  | { kind: 'template'; source: string }
  | { kind: 'list'; items: Templated[] }
  | { kind: 'map'; entries: [key: string, value: Templated][] }
);

/** A Jinja expression without braces, which must give a boolean. */
export interface Condition {
  source: string;
  place: Place;
}

/** In written order: each sees those before it. */
export type Vars = [name: string, value: Templated][];

/** A resource's name and fields, normalised and found valid. */
export interface CheckedResource {
  id: string;
  name: string;
  spec: JsonObject;
}

export interface ResourceDeclaration {
  /** A key of `Site.types`, or `module`. */
  type: string;
  place: Place;
  name: Templated;
  /** The type's own fields. For a module instance, its `params`. */
  fields: Record<string, Templated>;
  /** Set when the name and every field are literal, so that no host need check them again. Never for a module. */
  checked?: CheckedResource;
  /** For a module instance, a key of `Site.modules`. */
  use?: string;
  /** All must hold. */
  when: Condition[];
  forEach?: Templated;
  vars: Vars;
  /** These three each give one text or a list of them. */
  after?: Templated;
  notify?: Templated;
  tag?: Templated;
  sensitive?: boolean;
  onRemove?: 'keep' | 'revert';
}

/** Each term is `all`, a group, a host name, a glob or a range. */
export interface Target {
  /** A host must match one of these, unless there are none, */
  any: string[];
  /** and each of these, */
  all: string[];
  /** and none of these. */
  except: string[];
}

export interface Wait {
  policy: string;
  /** Left out in the site, it is that policy's own target. */
  hosts: Target;
  place: Place;
}

export interface Policy {
  name: string;
  place: Place;
  target: Target;
  when: Condition[];
  requires: Condition[];
  waitsFor: Wait[];
  enforce: boolean;
  onRemove: 'keep' | 'revert';
  confirmWithinMs?: number;
  vars: Vars;
  resources: ResourceDeclaration[];
}

export type ParameterType = 'any' | 'string' | 'integer' | 'number' | 'boolean' | 'list' | 'map';

export interface Parameter {
  type: ParameterType;
  place: Place;
  /** Without one, the parameter is required. It is a value, never a template. */
  default?: Json;
  choices?: Json[];
  /** In RE2's syntax. The whole of a text must match it, and so must each item of a list. */
  pattern?: string;
  description?: string;
}

export interface Module {
  name: string;
  place: Place;
  params: ReadonlyMap<string, Parameter>;
  vars: Vars;
  resources: ResourceDeclaration[];
}

export interface Schedule {
  place: Place;
  target: Target;
  cron: string;
  timezone: string;
  /** As they were written. They are values, never templates. */
  params: JsonObject;
  waitOfflineMs?: number;
}

/** How a task goes through its hosts, with its defaults filled in. */
export interface TaskPace {
  batch: Share;
  maxFailed: Share;
  /** The key of a label. */
  spread?: string;
  drain: boolean;
  drainTimeoutMs: number;
  /** For all the steps on one host. */
  timeoutMs: number;
}

export interface Task {
  name: string;
  place: Place;
  description?: string;
  params: ReadonlyMap<string, Parameter>;
  vars: Vars;
  /** Its steps. */
  resources: ResourceDeclaration[];
  pace: TaskPace;
  schedule?: Schedule;
}

export interface Output {
  name: string;
  place: Place;
  value: Templated;
  waitsFor: Wait[];
}

/** Data as one layer wrote it. It is frozen, and never rendered. */
export interface DataNode {
  place: Place;
  value: Json;
  /** Set for a map. */
  entries?: ReadonlyMap<string, DataNode>;
  /** `!replace`: this map hides what lower layers put here. */
  replace?: boolean;
}

export interface Group {
  name: string;
  place: Place;
  /** A host that has all of these labels is a member. With no entries, labels make no member. */
  labels: [key: string, anyOf: string[]][];
  /** Names, globs and ranges. */
  hosts: string[];
  /** Groups whose members are members. */
  groups: string[];
  priority: number;
  data?: DataNode;
}

export interface HostEntry {
  name: string;
  place: Place;
  data?: DataNode;
}

export interface SiteTemplate {
  /** Its path in the site, `templates/` included. */
  file: string;
  source: string;
}

/** A site that was read and found valid. Every map is in name order, whatever files things were written in. */
export interface Site {
  /** The level of the release that applied it. A stored site is read as that release read it. */
  level: number;
  /** The only namespace that may take it. */
  namespace?: { name: string; place: Place };
  data?: DataNode;
  groups: ReadonlyMap<string, Group>;
  hosts: ReadonlyMap<string, HostEntry>;
  policies: ReadonlyMap<string, Policy>;
  modules: ReadonlyMap<string, Module>;
  tasks: ReadonlyMap<string, Task>;
  outputs: ReadonlyMap<string, Output>;
  rollout?: RolloutSettings;
  providers: ReadonlyMap<string, CustomProvider>;
  /** The built-in resource types, and those of `providers`. */
  types: ReadonlyMap<string, ResourceType>;
  /** By path below files/. */
  files: ReadonlyMap<string, SourceFile>;
  /** By path below templates/. */
  templates: ReadonlyMap<string, SiteTemplate>;
}
