import { isJsonObject, type Json, type JsonObject } from '@trueup/shared/json';
import type { BlobRef, Resource } from '@trueup/shared/protocol/catalog';
import { traitsOf } from '@trueup/shared/resources/traits';
import type { Edges } from '../site/order-cycle.ts';
import type { Place } from '../site/site-files.ts';
import { describeFailure, type Failure } from '../templates/scope.ts';
import { entriesOf } from '../templates/values/data.ts';

/** What a resource gets from its own keys, and from the module instances and the policy around it. */
export interface ResourceOptions {
  after: readonly string[];
  notify: readonly string[];
  tags: readonly string[];
  sensitive: boolean;
  revert: boolean;
  /** The store key or secret that it waits for. */
  waiting?: Failure | undefined;
}

export interface RenderedResource extends ResourceOptions {
  id: string;
  type: string;
  name: string;
  spec: JsonObject;
  place: Place;
  blob?: BlobRef | undefined;
  /** For an exec with `remember`: that key, and the keys that its command is made from. */
  storeWrite?: { key: string; from: string[] } | undefined;
}

/** One rendered resource, which any number of hosts' policies may share. */
export interface Piece extends RenderedResource, Edges {
  /** The `Resource`. */
  json: string;
}

export function union(a: readonly string[], b: readonly string[]): readonly string[] {
  return b.length === 0 ? a : [...new Set([...a, ...b])];
}

export function withSortedKeys(value: Json): Json {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(entriesOf(value).map(([key, inner]) => [key, withSortedKeys(inner)]));
}

/** All that a waiting resource keeps of its spec: the file that it will edit, which a purge must spare meanwhile. */
export function whileWaiting(type: string, spec: JsonObject): JsonObject {
  const { fileField } = traitsOf(type);
  return typeof spec[fileField] === 'string' ? { [fileField]: spec[fileField] } : {};
}

export function pieceOf(rendered: RenderedResource): Piece {
  const { id, type, name, spec, after, notify, tags, sensitive, revert, waiting, place, blob, storeWrite } = rendered;
  const resource: Resource = {
    id,
    type,
    name,
    spec: waiting ? whileWaiting(type, spec) : (withSortedKeys(spec) as JsonObject),
  };
  if (after.length > 0) resource.after = [...after];
  if (notify.length > 0) resource.notify = [...notify];
  if (tags.length > 0) resource.tags = [...tags];
  if (sensitive) resource.sensitive = true;
  if (revert) resource.revert = true;
  if (waiting?.kind === 'withheld') resource.withheld = true;
  else if (waiting) resource.pending = describeFailure(waiting);
  const [names, json] = [[id, ...tags], JSON.stringify(resource)];
  return {
    id,
    type,
    name,
    spec,
    after,
    notify,
    tags,
    sensitive,
    revert,
    waiting,
    place,
    blob,
    storeWrite,
    names,
    json,
  };
}
