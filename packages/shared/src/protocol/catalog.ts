// What a server tells a host to enforce. A `Catalog` lists policies by digest, and each digest names the JSON text of a
// `RenderedPolicy`. So an agent fetches only the policies that changed, and large files travel apart, as blobs.
import Type, { type Static } from 'typebox';
import type { JsonObject } from '../json.ts';
import { AnyObject, Count, Digest, Id, Message, Name, ResourceId, Time } from './scalars.ts';

export const BlobRef = Type.Object({ digest: Digest, size: Count });
export type BlobRef = Static<typeof BlobRef>;

export const Resource = Type.Object({
  id: ResourceId,
  type: Name,
  name: Type.String(),
  /** The type's own fields, rendered and normalised. */
  spec: AnyObject,
  /** Ids or tags. A reference reaches every resource of the namespace with that id or tag, never the resource itself. */
  after: Type.Optional(Type.Array(Type.String())),
  notify: Type.Optional(Type.Array(Type.String())),
  tags: Type.Optional(Type.Array(Type.String())),
  sensitive: Type.Optional(Type.Boolean()),
  /** `on_remove: revert`, from the resource or its policy. */
  revert: Type.Optional(Type.Boolean()),
  /** Why it can't be rendered yet, such as an unset store key. It is left alone, and what depends on it waits. */
  pending: Type.Optional(Type.String()),
  /** Only in a plan: it reads a secret that has not been applied yet, so its spec says at most which file it edits. */
  withheld: Type.Optional(Type.Boolean()),
});
export type Resource<Spec = JsonObject> = Omit<Static<typeof Resource>, 'spec'> & {
  spec: Spec;
  /** Its policy's level. The agent sets this for the providers that have a `correctedAt`. */
  level?: number;
  /** Set with `level`: the spec is an inverse, which puts back what was found and asks for nothing more. */
  isInverse?: true;
};

/** A resource type that a site ships. */
export const CustomProvider = Type.Object({
  type: Name,
  program: BlobRef,
  protocol: Count,
  batchSize: Count,
  concurrency: Count,
  timeoutMs: Count,
  /** A field of the resource. Batches with the same value take turns. */
  lockField: Type.Optional(Type.String()),
});
export type CustomProvider = Static<typeof CustomProvider>;

/**
 * What a namespace's site declares for one host, beyond the policies that it enforces now. Without it, an agent can't
 * tell a resource that the operator removed from one whose policy was renamed and is blocked. Resources are listed
 * with only what `placeIn` keeps of their specs, and the keys are those of `declarationKey`.
 */
export const Manifest = Type.Object({
  /** What blocked policies declare, unless an enforced policy declares the same. */
  waiting: Type.Array(Resource),
  /** What policies that don't compile may declare. Their names and paths are as written, templates included. */
  unrendered: Type.Array(Resource),
  /** Keys of resources that have left the site, and that a blocked policy still enforces at its earlier revision. */
  dropped: Type.Array(Type.String()),
  /** Keys of resources that have left the site with `on_remove: revert`. An edit is also listed by its `keyInPolicy`. */
  reverts: Type.Array(Type.String()),
  /**
   * Keys of resources that have left by a rollback to `revision`. Each is reverted if a later revision made its first
   * change. Nothing is reverted that neither list has.
   */
  abandoned: Type.Optional(Type.Array(Type.Object({ key: Type.String(), revision: Count }))),
});
export type Manifest = Static<typeof Manifest>;

/** It travels as JSON text, and its digest is the SHA-256 of that text. */
export const RenderedPolicy = Type.Object({
  namespace: Name,
  name: Name,
  enforce: Type.Boolean(),
  confirmWithinMs: Type.Optional(Count),
  /** The level of its revision. Left out at the first. */
  level: Type.Optional(Count),
  resources: Type.Array(Resource),
  /** Every file that the policy needs by digest. */
  blobs: Type.Array(BlobRef),
  providers: Type.Optional(Type.Array(CustomProvider)),
  /** Present with sensitive resources, so that the digest gives no way to guess a secret. */
  salt: Type.Optional(Type.String()),
  /** A manifest travels in a policy with no resources, so that it is fetched, stored and pruned as policies are. */
  manifest: Type.Optional(Manifest),
});
export type RenderedPolicy = Static<typeof RenderedPolicy>;

export const CatalogEntry = Type.Object({
  namespace: Name,
  policy: Name,
  revision: Count,
  digest: Digest,
  /** The version of each resource that `changed` doesn't list. */
  since: Count,
  changed: Type.Record(Type.String(), Count),
});
export type CatalogEntry = Static<typeof CatalogEntry>;

/** While it lasts, the agent reports drift and changes nothing: on the whole host, or of one resource. */
export const Hold = Type.Object({
  resource: Type.Optional(ResourceId),
  reason: Message,
  until: Time,
  by: Type.String({ maxLength: 256 }),
});
export type Hold = Static<typeof Hold>;

export const ManifestRef = Type.Object({ namespace: Name, digest: Digest });
export type ManifestRef = Static<typeof ManifestRef>;

export const Catalog = Type.Object({
  version: Count,
  id: Id,
  policies: Type.Array(CatalogEntry),
  /** A namespace whose manifest would be empty has none. */
  manifests: Type.Optional(Type.Array(ManifestRef)),
  /**
   * The manifests list every revert that was asked for since this version. An agent that comes from an older one, or
   * whose server sends none, goes by the `revert` of its installed resources, and by `rollbacks`.
   */
  manifestsSince: Type.Optional(Count),
  /**
   * The version of the host's last resync, after the store had lost its history. The manifests don't know what was
   * declared before it, so an older resource is reverted only if its own `revert` says so too.
   */
  resyncedAt: Type.Optional(Count),
  /** `namespaces` are those that had the held resource when the hold was set. */
  holds: Type.Array(Type.Object({ ...Hold.properties, namespaces: Type.Optional(Type.Array(Name)) })),
  /** The version that carried the latest `hosts retry`. An agent that moves up to or past it retries. */
  retryAt: Count,
  /** The `interrupted` that the host had reported when that retry was given. Only those commands may run again. */
  retried: Type.Optional(Type.Array(Id)),
  /** The id of the reported `reboot` that was last given a turn. */
  rebootTurn: Type.Optional(Id),
  /**
   * An agent that moves up to or past `version` reverts the resources that leave its catalog, of those policies of the
   * namespace that it had at a revision above `revision`. Without a `revision`, of all of them.
   */
  rollbacks: Type.Array(Type.Object({ namespace: Name, version: Count, revision: Type.Optional(Count) })),
  /**
   * In `version`, the policy went back to its last good inputs. An agent that moves up to or past it doesn't wait for
   * that policy's commands, as in a rollback. The manifest says what to revert.
   */
  undoneInputs: Type.Optional(Type.Array(Type.Object({ namespace: Name, policy: Name, version: Count }))),
});
export type Catalog = Static<typeof Catalog>;

export const CatalogRef = Type.Object({ version: Count, id: Id });
export type CatalogRef = Static<typeof CatalogRef>;
