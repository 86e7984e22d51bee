// What becomes of the resources that leave in a move from one catalog to the next. Each one is, the first that fits:
// - renamed: another resource is the same thing, and inherits the record of what it replaced;
// - dormant: a resource that has to wait may be the same thing, so the decision is deferred;
// - reverted, if the operator asked for that and no other resource has taken its place;
// - left on the machine as it is.
import { isDeepStrictEqual } from 'node:util';
import { groupByEach } from '@trueup/shared/group-by';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { declarationKey, keyInPolicy } from '@trueup/shared/protocol/keys';
import type { Inverse, Replaced, Revert } from '../../journal/records.ts';
import type { Declared } from './declared.ts';
import type { Plan } from './plan.ts';
import type { Step } from './step.ts';
import { areAliases, StepIndex } from './step-index.ts';

export interface Move {
  earlier: Declared;
  after: Declared;
  replaced: ReadonlyMap<string, Replaced>;
  /** The catalog's manifests, if they list all that was asked since the one that the host leaves. */
  manifests?: RenderedPolicy[];
  /** As in the catalog. */
  resyncedAt?: number;
  /** Keys of the policies whose revision a rollback abandons. */
  abandoned?: ReadonlySet<string>;
  /** The policy whose `confirm_within` has run out, and the first version of its trial. */
  unconfirmed?: { key: string; since: number };
  /** Keys of the policies that have `enforce: false` from now on. */
  unenforced: ReadonlySet<string>;
  /** Whether a resource of `after` names this path by way of a symbolic link, or the other way round. */
  isAlias(path: string): boolean;
}

/** A move to a candidate, as a preview sees it. Nothing of it is journalled. */
export interface PlannedMove extends Pick<Move, 'earlier' | 'after'> {
  /** The candidate's own steps, with its new reverts and those that are left from earlier moves. */
  plan: Plan;
  departures: Departures;
  /** The steps that the candidate replaces, dormant ones included. */
  replaced: Step[];
}

export interface Undoing {
  /** In the order in which they are to be done. */
  reverts: Revert[];
  /** What should be reverted, and can't be. */
  kept: Step[];
  dormant: Step[];
  /** Changes to the records of what was replaced, by identity. */
  records: Map<string, Replaced | undefined>;
}

function revertOf(step: Step, inverse: Inverse | undefined, notifiers: Step[] = [step]): Revert {
  const { id, type, name, tags, spec, level } = step.resource;
  const own = notifiers.filter((other) => other.lane.namespace === step.lane.namespace);
  const resource: Resource = {
    id,
    type,
    name,
    tags,
    level,
    ...(level !== undefined && inverse && { isInverse: true }),
    spec: inverse?.spec ?? spec,
    notify: [...new Set(own.flatMap((other) => other.resource.notify ?? []))],
    sensitive: step.resource.sensitive || inverse?.sensitive,
  };
  const { namespace, policy } = step.lane;
  return { namespace, policy, version: step.version, resource, provider: step.custom, onlyIfNotified: !inverse };
}

/** By namespace and key, the revision after which a listed resource must have come to be reverted. */
function revertsIn(manifests: RenderedPolicy[]): Map<string, number> {
  return new Map(
    manifests.flatMap(({ namespace, manifest }) => [
      ...(manifest?.abandoned ?? []).map(({ key, revision }) => [`${namespace} ${key}`, revision] as const),
      ...(manifest?.reverts ?? []).map((key) => [`${namespace} ${key}`, Number.NEGATIVE_INFINITY] as const),
    ]),
  );
}

/** Answers questions about one move, and plans what it has to undo. */
export class Departures {
  readonly #byStep = new Map<Step, Revert[]>();
  readonly #kept: Step[] = [];
  readonly #records: Undoing['records'] = new Map();
  /** The steps of the catalog that the host leaves, dormant ones included. */
  readonly before: StepIndex;
  #listed: Map<string, number> | undefined;

  constructor(private readonly move: Move) {
    const { live, dormant } = move.earlier;
    this.before = dormant.steps.length === 0 ? live : new StepIndex([...live.steps, ...dormant.steps]);
  }

  plan(): Undoing {
    const dormant = new Set(this.before.steps.filter((step) => this.#becomesDormant(step)));
    for (const [identity, replaced] of this.move.replaced) this.#consider(identity, replaced, dormant);
    this.#addDepartedTargets();
    const reverts = [...this.#byStep].sort(([a], [b]) => b.rank - a.rank).flatMap(([, each]) => each);
    return { reverts, kept: this.#kept, dormant: [...dormant], records: this.#records };
  }

  /**
   * Which of an earlier move's reverts are called off before they are done. Where that is because the resource is wanted
   * again, the value is the identity that it has now.
   */
  cancelled(reverts: Step[]): Map<Step, string | undefined> {
    const { live } = this.move.after;
    const wanted = new Map<string | undefined, string>();
    for (const step of reverts) {
      const identity = step.revert?.record.left?.identity;
      if (identity === undefined) continue;
      const now = live.withIdentity(identity).length > 0 ? identity : live.aliasOf(step)?.identity;
      if (now !== undefined) wanted.set(identity, now);
    }
    const cancelled = new Map<Step, string | undefined>();
    for (const step of reverts.filter(({ revert }) => !revert?.done)) {
      const now = wanted.get(step.revert?.record.left?.identity);
      if (now !== undefined || this.#isWithdrawn(step)) cancelled.set(step, now);
    }
    return cancelled;
  }

  /** The same thing under a new name, or an edit that has moved to another policy. */
  heirOf(step: Step): Step | undefined {
    const { after } = this.move;
    const renamed = after.live.aliasOf(step);
    if (renamed || !step.provider?.nameIsLabel) return renamed;
    const isNew = ({ identity }: Step): boolean => this.before.withIdentity(identity).length === 0;
    return after.live
      .withId(step.id)
      .find((other) => other.lock === step.lock && other.lane.namespace === step.lane.namespace && isNew(other));
  }

  /** Whether another resource now decides what stands at the step's own path. */
  isReplaced({ ownPaths }: Step): boolean {
    const { after, isAlias } = this.move;
    return ownPaths.some(
      (path) =>
        after.live.provides(`path:${path}`) ||
        after.live.withLock(`path:${path}`).some((other) => other.resource.name === path) ||
        isAlias(path),
    );
  }

  /** Whether the operator wants the step undone, should it leave. */
  isAsked(step: Step): boolean {
    const { manifests, abandoned, unenforced, replaced, resyncedAt = 0 } = this.move;
    const isAbandoned = abandoned?.has(step.lane.key) === true;
    const seemsAsked = isAbandoned || step.resource.revert === true;
    if (!isAbandoned && unenforced.has(step.lane.key)) return false;
    if (!manifests) return seemsAsked;
    if (step.version < resyncedAt && !seemsAsked) return false;
    const firstChanged = replaced.get(step.identity)?.first.revision ?? step.entry?.revision ?? 0;
    // A bare label may be listed for another policy's line in the same file.
    return this.#isListed(step, firstChanged, seemsAsked || !step.provider?.nameIsLabel);
  }

  /** Whether a revert that is still to do is no longer asked for: a waiting policy wanted its resource, and left it with `keep`. */
  #isWithdrawn(step: Step): boolean {
    const { manifests, earlier, after } = this.move;
    const left = step.revert?.record.left;
    if (!manifests || !left || left.unconfirmed || !earlier.waitsFor(step) || after.waitsFor(step)) return false;
    // A policy that unblocks has not left. If its line or key is another one, the revert is still to do.
    const hasUnblocked = after.live
      .inNamespace(step.lane.namespace, step.id)
      .some(({ resource }) => declarationKey(resource) === declarationKey(step.resource));
    return !hasUnblocked && !this.#isListed(step, left.replaced.first.revision ?? 0, true);
  }

  /** Whether the manifests ask to undo a resource that was first changed in this revision. */
  #isListed(step: Step, firstChanged: number, inAnyPolicy: boolean): boolean {
    this.#listed ??= revertsIn(this.move.manifests ?? []);
    const key = `${step.lane.namespace} ${declarationKey(step.resource)}`;
    const keys = [keyInPolicy(key, step.lane.policy), ...(inAnyPolicy ? [key] : [])];
    return keys.some((each) => firstChanged > (this.#listed?.get(each) ?? firstChanged));
  }

  #becomesDormant(step: Step): boolean {
    const { after, replaced, unconfirmed } = this.move;
    if (!step.enforce || !step.rendered || !step.provider) return false;
    if (after.live.withId(step.id).some((other) => other.rendered && other.identity === step.identity)) return false;
    if (this.heirOf(step)) return false;
    // A failed trial undoes what it brought, and not what it took over from another policy.
    if (step.lane.key === unconfirmed?.key)
      return (replaced.get(step.identity)?.first.version ?? 0) < unconfirmed.since;
    return after.waitingLike(step) !== undefined || after.isInUnconfirmed(step);
  }

  #consider(identity: string, replaced: Replaced, dormant: Set<Step>): void {
    const { after, unconfirmed } = this.move;
    const staying = after.live.withIdentity(identity);
    const old = this.before.withIdentity(identity).filter((step) => step.enforce);
    const failed = old.find((step) => step.lane.key === unconfirmed?.key);
    if (old.some((step) => dormant.has(step))) {
      if (failed && failed.version >= (unconfirmed?.since ?? 0)) this.#goBack(identity, replaced, failed, [failed]);
    } else if (staying.length === 0) {
      this.#records.set(identity, undefined);
      this.#leave(identity, replaced, old, failed);
    } else this.#stay(identity, replaced, old, staying, failed);
  }

  /** A resource that stays needs undoing only if its newest spec is abandoned. */
  #stay(identity: string, replaced: Replaced, old: Step[], staying: Step[], failed: Step | undefined): void {
    const undone = failed ?? old.find((step) => this.move.abandoned?.has(step.lane.key));
    // Another level alone gives a resource no new version, so the inverse of that version may be of an earlier change.
    const { isForLevel } = replaced.last ?? replaced.first;
    const isAlike = (step: Step): boolean =>
      undone?.rendered === true &&
      isDeepStrictEqual(step.resource.spec, undone.resource.spec) &&
      !(isForLevel && undone.isAbove(step));
    const differs = (step: Step): boolean => step.rendered && !isAlike(step);
    if (!undone || !staying.every(differs)) return;
    // A host that was offline during a rollback may go straight on to a later revision.
    const isAdvancing = staying.some(({ entry }) => (entry?.revision ?? 0) > (undone.entry?.revision ?? 0));
    if (failed || !isAdvancing) this.#goBack(identity, replaced, undone, staying);
  }

  /** A target that left together with a reverted resource still takes its notification: a reverted config must be reloaded. */
  #addDepartedTargets(): void {
    const seen = new Set<string>();
    for (const [{ lane }, reverts] of this.#byStep) {
      for (const reference of reverts.flatMap((revert) => revert.resource.notify ?? [])) {
        if (seen.has(`${lane.namespace} ${reference}`)) continue;
        seen.add(`${lane.namespace} ${reference}`);
        for (const target of this.before.reachedBy(lane.namespace, reference)) {
          const hasLeft = this.move.after.live.inNamespace(lane.namespace, target.id).length === 0;
          if (!hasLeft || !target.provider?.notifiable || !target.enforce || !target.rendered) continue;
          if (!this.#byStep.has(target)) this.#byStep.set(target, [revertOf(target, undefined)]);
        }
      }
    }
  }

  #leave(identity: string, replaced: Replaced, old: Step[], failed: Step | undefined): void {
    // If the resource was last pending, that step tells whether to revert, and its dormant predecessor has the spec.
    const pending = old.filter(({ rendered }) => !rendered);
    const asked = failed ?? (pending.length > 0 ? pending : old).find((each) => this.isAsked(each));
    const step = (asked?.rendered ? asked : old.find(({ rendered }) => rendered)) ?? old[0];
    if (!step) return;
    const heir = this.heirOf(step);
    if (heir) {
      if (this.move.replaced.has(heir.identity)) return;
      this.#records.set(heir.identity, replaced);
      if (!areAliases(step, heir)) this.#stay(heir.identity, replaced, old, [heir], failed);
      return;
    }
    const { spec } = replaced.first;
    if (!asked || this.isReplaced(step) || this.#isKeptByOthers(asked, old, failed)) return;
    if (spec?.state === 'absent' && step.ownPaths.some((path) => this.move.after.live.manages(path))) return;
    if (!spec) {
      this.#kept.push(step);
      return;
    }
    // A whole path is put back in one go. An edit's newest version may have touched another part.
    const isWhole = step.ownPaths.length > 0 && !step.provider?.nameIsLabel;
    const last = !isWhole && replaced.last?.spec ? [revertOf(step, replaced.last, old)] : [];
    const reverts = [...last, revertOf(step, replaced.first, old)];
    const left = { identity, replaced, unconfirmed: failed && true };
    this.#byStep.set(
      step,
      reverts.map((revert) => ({ ...revert, left })),
    );
  }

  /** Namespaces apply one after the other, and a host that was away can't tell which of them let go last. */
  #isKeptByOthers(asked: Step, old: Step[], failed: Step | undefined): boolean {
    if (failed) return false;
    const others = groupByEach(old, ({ lane }) => (lane.namespace === asked.lane.namespace ? [] : [lane.namespace]));
    return [...others.values()].some((steps) => !steps.some((step) => this.isAsked(step)));
  }

  /** The earlier spec alone would leave whatever only the abandoned one set, such as a mode or another line. */
  #goBack(identity: string, { first, last }: Replaced, step: Step, staying: Step[]): void {
    const inverse = [last, first].find((each) => each?.version === step.version);
    // On a host that never had the earlier revision, the inverse may remove what that revision wants too.
    const isPresent = staying.some(({ resource }) => resource.spec.state !== 'absent');
    if (!inverse || (inverse.spec?.state === 'absent' && isPresent)) return;
    this.#records.set(identity, inverse === last ? { first } : undefined);
    if (inverse.spec) this.#byStep.set(step, [revertOf(step, inverse)]);
    else if (step.isCommand || step.once) this.#kept.push(step);
  }
}
