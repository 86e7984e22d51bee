import type { Clock } from '@trueup/shared/clock';
import type { JsonObject } from '@trueup/shared/json';
import type { Log } from '@trueup/shared/log';
import type { BlobRef, Resource } from '@trueup/shared/protocol/catalog';
import type { Action } from '@trueup/shared/protocol/report';
import type { RunCommand } from '../host/run-command.ts';

/** Files that the agent keeps by digest: those of its catalog, and what resources replaced. */
export interface Blobs {
  /** Where it is on disk. In a preview, the candidate's blobs are not there. */
  pathOf(digest: string): string;
  /** Copies content in. It is durable by the time the intent that names it is. */
  keep(content: Uint8Array | { realPath: string }): Promise<BlobRef>;
}

export interface ProviderContext {
  /** `/`, or the real path of the folder given as --root. */
  root: string;
  run: RunCommand;
  blobs: Blobs;
  /** The agent's state folder. A provider may keep a folder of its own in it. */
  stateDir: string;
  clock: Clock;
  log: Log;
  /** Whether a resource of the catalog manages this path or something below it. */
  manages(path: string): boolean;
  /** Whether an earlier step of a preview would have made this, named as in `provides`. False outside a preview. */
  planned(thing: string): boolean;
  /** Aborts when the agent shuts down, and during `observe` when the resources leave the catalog. */
  signal: AbortSignal;
}

/** Observing or applying failed for this one resource. */
export class Failure {
  /** When a retry makes sense, if the back end said so. */
  readonly retryAfterMs?: number;
  /** The cause in words that can hold no secret. It is shown in place of the message for a sensitive resource. */
  readonly harmless?: string;

  constructor(
    readonly message: string,
    details: { retryAfterMs?: number; harmless?: string } = {},
  ) {
    this.retryAfterMs = details.retryAfterMs;
    this.harmless = details.harmless;
  }
}

export interface Difference {
  action: Exclude<Action, 'unknown'>;
  /** For people: a unified diff, or lines such as `mode: 0600 -> 0644`. The engine cuts and redacts it. */
  diff: string;
  /** Whole things that go besides the resource itself, such as purged paths or dependent packages. A plan lists them first. */
  removes?: string[];
  /** The resource's path will lead to other files, as with a link or a mount, so a preview can't foresee those below. */
  redirects?: true;
}

/** `restart`: a package was among the notifiers, and a reload would keep the old code running. */
export type Notified = boolean | 'restart';

export interface Work<Spec, Observed> {
  resource: Resource<Spec>;
  observed: Observed;
  difference: Difference;
  notified: Notified;
  /** The operation's id. It stays the same when a crash makes the operation run again. */
  operation: string;
}

export interface Applied {
  message?: string;
  /** Output for a store key. */
  remember?: { key: string; value: string };
}

/** Provided by steps whose effects can't be listed, such as a command or a package. Only `planned` is asked for it. */
export const sideEffects = 'side-effects';

/** Where a sign of drift shows. Events are hints: the resource is observed again. */
export type Watch =
  /** A managed path, under the root: the entry itself, its direct entries too, or everything below it. */
  | { path: string; depth?: 'entries' | 'tree' }
  /** A key that the provider's own `events` reports. */
  | { event: string };

/** Reads and changes one type of resource, in batches. Results are in the order of the batch. */
export interface Provider<Spec = JsonObject, Observed = unknown> {
  type: string;
  version: number;
  /**
   * The latest level at which it was corrected in a way that would change a converged machine. Its resources then
   * have a `level`, and below the correction's it must go on as it did.
   */
  correctedAt?: number;
  /** It would reach outside --root, so the engine fails it there. */
  needsRealMachine?: boolean;
  /** Observe it again this often, for what no event announces. */
  recheckMs?: number;
  /** One of its resources may change what the next one observes, as commands do, so they form no batches. */
  oneAtATime?: boolean;
  /** Its name leaves no trace on the machine, so an equal spec under a new name is the same thing. */
  nameIsLabel?: boolean;
  /** Its name means nothing outside its namespace, so another namespace's resource of that id is another thing. */
  nameIsLocal?: boolean;
  /** A batch costs much and a resource little, so batches may be far larger. */
  bulk?: boolean;
  /** It only judges the machine, so it is observed again after every change in its policy. */
  judges?: boolean;
  /** Its changes put other files under a path with no event, as a mount does, so all is watched and checked anew. */
  remakesWatches?: boolean;

  /** `notified` says for each resource what `diff` will be told. Left out, none is notified. */
  observe(resources: Resource<Spec>[], context: ProviderContext, notified?: boolean[]): Promise<(Observed | Failure)[]>;
  /** Pure. Undefined when the machine is as declared; a Failure when it isn't and applying can't help. */
  diff(resource: Resource<Spec>, observed: Observed, notified: Notified): Difference | Failure | undefined;
  /** What it changed is durable when this resolves. The engine then observes again, with `notified` false. */
  apply(work: Work<Spec, Observed>[], context: ProviderContext): Promise<(Applied | Failure)[]>;

  /** Whether it takes notifications. */
  notifiable?: boolean;
  /** Whether observing it runs something that the site supplies. The gate does that only for what is already held. */
  runsSiteCode?(resource: Resource<Spec>): boolean;
  /** What it would do, as far as that can be said without observing it. A plan shows this where it may not look. */
  describe?(resource: Resource<Spec>): string;
  /** Whether observing it may give another answer after other resources have changed, as a command's guards may. */
  isGuarded?(resource: Resource<Spec>, notified: boolean): boolean;
  /** One spelling for all the names of a thing, so that respelling a name reverts nothing. */
  canonicalName?(name: string): string;
  /** With `nameIsLabel`: the part of a spec that says what it keeps on the machine. Default: all of it. */
  canonicalSpec?(spec: Spec): JsonObject;
  /** For a command that runs once: the text that it is remembered by. The engine keeps that memory. */
  once?(resource: Resource<Spec>): { text: string; idempotent: boolean } | undefined;
  /** False where a success can't be seen by observing again, as with a command. Default: true. */
  confirmable?(resource: Resource<Spec>): boolean;
  /** The back end that it uses: `path:/etc/hosts`, `dpkg`. Batches that share one take turns. */
  lock?(resource: Resource<Spec>): string | undefined;
  /** Automatic edges. It goes after whatever provides what it needs: `path:/etc/app`, `user:deploy`, `group:web`. */
  needs?(resource: Resource<Spec>): string[];
  provides?(resource: Resource<Spec>): string[];
  watches?(resource: Resource<Spec>): Watch[];
  /** Further watches that only observing reveals: a user's home, or where a link leads. Each call replaces the last. */
  watchesFound?(observed: Observed): Watch[];
  /** Listens for signs of drift that no path shows, until the returned function is called. */
  events?(report: (event: string) => void, context: ProviderContext): () => void;
  /**
   * The spec that would put back what was observed, asked before the resource's first change. Blobs in it go
   * under the key `blob`. A type without this, or an undefined answer, can't be reverted.
   */
  inverse?(resource: Resource<Spec>, observed: Observed, context: ProviderContext): Promise<Spec | undefined>;
}

/** The engine passes each provider only resources of its own type, which the compiler can't see. */
export function register<Spec, Observed>(provider: Provider<Spec, Observed>): Provider {
  return provider as unknown as Provider;
}
