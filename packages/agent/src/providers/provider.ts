// A provider reads and changes one type of resource. It works in batches, and gives its results in the order of the
// batch. The engine calls `observe` to read the machine, `diff` to compare that with the spec, and `apply` for the
// resources that differ. It then observes again, to confirm the change. The order of resources, retries, notifications
// and whatever must outlive a crash are the engine's job, so a provider knows nothing of them.
//
// A provider is written as one of four kinds, and `defineProvider` gives them all the one shape that the engine calls.
// `sysctl.ts` is a short example. Two fields mean the same in every type that has them: `state: absent` removes the
// resource, and `path` is the file that it edits.
import type { Cancel, Clock } from '@trueup/shared/clock';
import { canonicalJson, type JsonObject } from '@trueup/shared/json';
import type { Log } from '@trueup/shared/log';
import type { BlobRef, Resource } from '@trueup/shared/protocol/catalog';
import type { Action } from '@trueup/shared/protocol/report';
import { type Traits, traitsOf, traitsOfKind } from '@trueup/shared/resources/traits';
import type { Command, CommandResult, RunCommand } from '../host/process/command.ts';

/** Files that the agent keeps by digest: those of its catalog, and what resources replaced. */
export interface Blobs {
  /** Where it is on disk. In a preview, the candidate's blobs are not there. */
  pathOf(digest: string): string;
  /** Copies content in. It is durable by the time the intent that names it is. */
  keep(content: Uint8Array | { realPath: string }): Promise<BlobRef>;
}

/** The run that a resource is a step of. */
export interface TaskContext {
  run: string;
  /** Aborts when the run is cancelled or passes its timeout. A change that is unsafe to cut short ignores it. */
  halt: AbortSignal;
  /** Until the run's timeout. */
  leftMs(): number;
  /** The names of the resources of this type that an operator has put on hold. */
  onHold(type: string): string[];
  /** Gives the run the output and the exit code of the step's own command. */
  commandEnded(result: CommandResult): void;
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
  /**
   * The resources of this type that the host's policies have. One that is `pending` has no usable spec. In a run, it
   * throws while a policy can't be read.
   */
  declared(type: string): Resource[];
  /** Those of policies that are blocked or don't compile, which the host has not got. All are `pending`. */
  blocked(type: string): Resource[];
  /** Whether an earlier step of a preview would have made this, named as in `provides`. False outside a preview. */
  planned(thing: string): boolean;
  /** Shows in the host's status that this resource is at work, until the result is called. `run` does so by itself. */
  announce?(origin: NonNullable<Command['origin']>): Cancel;
  /** For `apply`, just before a slow change takes effect. If true, a hold has come: leave the resource, and fail it. */
  yieldsToHold?(id: string): boolean;
  /** Absent for a resource of a policy. */
  task?: TaskContext;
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

/**
 * `restart`: a package was among the notifiers, and a reload would keep the old code running. A type with the trait
 * `readsNotifiers` is otherwise told the paths that its notifiers changed, if there are any.
 */
export type Notified = boolean | 'restart' | { paths: string[] };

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

/** How resources are read and changed. */
interface Converging<Spec, Observed> {
  /** `notified` says for each resource what `diff` will be told. Left out, none is notified. */
  observe(resources: Resource<Spec>[], context: ProviderContext, notified?: boolean[]): Promise<(Observed | Failure)[]>;
  /** Pure. Undefined when the machine is as declared; a Failure when it isn't and applying can't help. */
  diff(resource: Resource<Spec>, observed: Observed, notified: Notified): Difference | Failure | undefined;
  /** What it changed is durable when this resolves. */
  apply(work: Work<Spec, Observed>[], context: ProviderContext): Promise<(Applied | Failure)[]>;
}

interface Reverting<Spec, Observed> {
  /**
   * The spec that would put back what was observed, asked before the resource's first change. Blobs in it go
   * under the key `blob`. Undefined if the change can't be reverted.
   */
  inverse(resource: Resource<Spec>, observed: Observed, context: ProviderContext): Promise<Spec | undefined>;
}

/** What resources touch on the machine. All of it is told from the resource alone. */
export interface Footprint<Spec> {
  /** It would reach outside --root, so the engine fails it there. */
  needsRealMachine: boolean;
  /** The back end that it uses: `path:/etc/hosts`, `dpkg`. Batches that share one take turns. */
  lock(resource: Resource<Spec>): string | undefined;
  /** Automatic edges. It goes after whatever provides what it needs: `path:/etc/app`, `user:deploy`, `group:web`. */
  needs(resource: Resource<Spec>): string[];
  provides(resource: Resource<Spec>): string[];
  watches(resource: Resource<Spec>): Watch[];
}

/** What only some state needs. Most of it is for drift that `watches` would miss. */
interface StateOptions<Spec, Observed> {
  /** A batch costs much and a resource little, so batches may be far larger. */
  bulk: boolean;
  /** Equal for resources that are one thing under two names, so that a rename reverts nothing. */
  alias(resource: Resource<Spec>): string | undefined;
  /** Further watches that only observing reveals: a user's home, or where a link leads. Each call replaces the last. */
  watchesFound(observed: Observed): Watch[];
  /** Listens for signs of drift that no path shows, until the returned function is called. */
  events(report: (event: string) => void, context: ProviderContext): () => void;
  /** Observe it again this often, for what no event announces. */
  recheckMs: number | undefined;
  /** Its changes put other files under a path with no event, as a mount does, so all is watched and checked anew. */
  remakesWatches: boolean;
}

/** When a command runs, and what a plan may do with it. */
interface Guards<Spec> {
  /** Whether observing it runs something that the site supplies. A plan does that only if the host has it already. */
  runsSiteCode(resource: Resource<Spec>): boolean;
  /** Whether observing it may give another answer after other resources have changed. */
  isGuarded(resource: Resource<Spec>, notified: boolean): boolean;
  /** For a command that runs once: the text that it is remembered by. The engine keeps that memory. */
  once(resource: Resource<Spec>): { text: string; idempotent: boolean } | undefined;
  /** Whether a task may start it again after a crash. */
  isIdempotent(resource: Resource<Spec>): boolean;
  /** What is run, and with which folder, user and environment. Two that agree in both are not run side by side. */
  invocation(resource: Resource<Spec>): { text: string; setting: string };
}

export interface RebootTerms {
  timeoutMs: number;
  onlyIfNotified: boolean;
  onlyIfRequired: boolean;
}

interface Rebooting<Spec> {
  /** For a command whose change is a reboot. The engine makes that change itself, and never calls `apply`. */
  reboots(resource: Resource<Spec>): RebootTerms | undefined;
}

interface Remarking<Observed> {
  /** What a run says of a step that had nothing to do. */
  remark(observed: Observed): string | undefined;
}

/** A program that `trueup-agent doctor` looks for. Of those that come in one package, one stands for all. */
export interface Tool {
  /** Any one of them will do. */
  programs: string[];
  /** The Debian and Red Hat packages that have it. */
  packages: string;
  /** If only some resources need it: which. */
  onlyFor?: string;
}

interface Equipped {
  /** The programs that it runs, which the doctor looks for on a host that has such a resource. */
  tools: Tool[];
}

interface Describing<Spec> {
  /** What it would do, as far as that can be said without observing it. A plan shows this where it may not look. */
  describe(resource: Resource<Spec>): string;
}

/** Something on the machine that is observed and converged. */
export interface StateProvider<Spec, Observed>
  extends Converging<Spec, Observed>,
    Reverting<Spec, Observed>,
    Footprint<Spec>,
    Partial<Equipped>,
    Partial<StateOptions<Spec, Observed>> {
  kind: 'state';
  type: string;
}

/**
 * Something that is run. One command may change what the next observes, so they form no batches. Observing again
 * can't confirm a success, and nothing reverts it.
 */
interface CommandProvider<Spec, Observed>
  extends Converging<Spec, Observed>,
    Footprint<Spec>,
    Guards<Spec>,
    Partial<Rebooting<Spec>>,
    Partial<Remarking<Observed>>,
    Partial<Equipped>,
    Describing<Spec> {
  kind: 'command';
  type: string;
}

/** A health check. It is tried again after every change in its policy, and at intervals. */
interface CheckProvider<Spec> extends Describing<Spec> {
  kind: 'check';
  type: string;
  /** For each check, why it fails. Undefined if it passes. */
  probe(resources: Resource<Spec>[], context: ProviderContext): Promise<(string | undefined)[]>;
}

/** A site's own program. It has no `lock`: the engine would keep every key of a run until the slowest was done. */
interface CustomProvider<Spec, Observed> extends Converging<Spec, Observed>, Reverting<Spec, Observed> {
  kind: 'custom';
  type: string;
}

type ProviderDefinition<Spec, Observed> =
  | StateProvider<Spec, Observed>
  | CommandProvider<Spec, Observed>
  | CheckProvider<Spec>
  | CustomProvider<Spec, Observed>;

/** A provider of any kind, as the engine sees it. */
export interface Provider
  extends Traits,
    Converging<JsonObject, unknown>,
    Reverting<JsonObject, unknown>,
    Footprint<JsonObject>,
    StateOptions<JsonObject, unknown>,
    Guards<JsonObject>,
    Rebooting<JsonObject>,
    Remarking<unknown>,
    Equipped,
    Describing<JsonObject> {
  type: string;
}

/** For `needs`, `provides` or `watches`. */
export const nothing = (): never[] => [];

/** The `inverse` of a type whose changes can't be undone. */
export const noInverse = async (): Promise<undefined> => undefined;

/** The answers to what a kind is never asked to define. */
const defaults: Omit<Provider, keyof Traits | keyof Converging<JsonObject, unknown> | 'type'> = {
  inverse: noInverse,
  needsRealMachine: false,
  tools: [],
  lock: () => undefined,
  needs: nothing,
  provides: nothing,
  watches: nothing,
  bulk: false,
  alias: () => undefined,
  watchesFound: nothing,
  events: () => () => {},
  recheckMs: undefined,
  remakesWatches: false,
  runsSiteCode: () => false,
  isGuarded: () => false,
  once: () => undefined,
  isIdempotent: () => false,
  reboots: () => undefined,
  remark: () => undefined,
  invocation: ({ name, spec }) => ({ text: name, setting: canonicalJson(spec) }),
  describe: () => '',
};

export function defineProvider<Spec = JsonObject, Observed = unknown>(
  typed: ProviderDefinition<Spec, Observed>,
): Provider {
  // The engine passes each provider only resources of its own type, which the compiler can't see.
  const definition = typed as unknown as ProviderDefinition<JsonObject, unknown>;
  if (definition.kind === 'custom') {
    return { ...defaults, ...traitsOfKind.custom, ...definition, runsSiteCode: () => true };
  }
  const common = { ...defaults, ...traitsOf(definition.type, definition.kind) };
  if (definition.kind !== 'check') return { ...common, ...definition };
  return {
    ...common,
    ...definition,
    observe: definition.probe,
    diff: (_resource, fault) => (typeof fault === 'string' ? new Failure(fault) : undefined),
    apply: async (work) => work.map(() => new Failure('A check changes nothing.')),
    runsSiteCode: () => true,
    recheckMs: 10_000,
  };
}
