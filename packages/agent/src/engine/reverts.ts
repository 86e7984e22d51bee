import { canonicalJson } from '@trueup/shared/json';
import type { Resource } from '@trueup/shared/protocol/catalog';
import type { Inverse, Replaced, Revert } from '../journal/records.ts';
import type { Lane, Step } from './step.ts';
import { groupBy, type StepIndex } from './step-index.ts';

export interface Move {
  before: StepIndex;
  after: StepIndex;
  replaced: ReadonlyMap<string, Replaced>;
  /** Whether the policy's revision is being abandoned, by a rollback or because it wasn't confirmed. */
  isAbandoned(lane: Lane): boolean;
  /** Keys of the policies that move to a later revision, as on a host that was offline during a rollback. */
  advancing: ReadonlySet<string>;
  /** Keys of the policies that have `enforce: false` from now on. */
  unenforced: ReadonlySet<string>;
}

export interface Undoing {
  /** In the order in which they are to be done. */
  reverts: Revert[];
  /** What should be reverted, and can't be. */
  kept: Step[];
  /** Changes to the records of what was replaced, by identity. */
  records: Map<string, Replaced | undefined>;
}

const idIn = (identity: string): string => identity.split('\0', 1)[0] ?? identity;

/** The steps that stand for an identity. One that isn't rendered yet may well be the same thing. */
export function stepsWith(index: StepIndex, identity: string): Step[] {
  return index.withId(idIn(identity)).filter((step) => step.identity === identity || !step.rendered);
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
    spec: inverse?.spec ?? spec,
    notify: [...new Set(own.flatMap((other) => other.resource.notify ?? []))],
    sensitive: step.resource.sensitive || inverse?.sensitive,
  };
  const { namespace, policy } = step.lane;
  return { namespace, policy, version: step.version, resource, provider: step.custom, onlyIfNotified: !inverse };
}

/** The paths that are the step's as a whole, unlike a file of which it edits a part. */
function ownPaths(step: Step): string[] {
  return step.paths.filter((path) => path === step.resource.name || step.provides.includes(`path:${path}`));
}

/** Whether undoing it would undo what another resource now wants. */
function isTakenOver(step: Step, { spec }: Inverse, after: StepIndex): boolean {
  return ownPaths(step).some(
    (path) =>
      after.provides(`path:${path}`) ||
      after.withLock(`path:${path}`).some((other) => other.resource.name === path) ||
      (spec?.state === 'absent' && after.manages(path)),
  );
}

const editOf = ({ resource: { type, spec } }: Step): string => `${type} ${canonicalJson(spec)}`;

class Planner {
  readonly byStep = new Map<Step, Revert[]>();
  readonly kept: Step[] = [];
  readonly records: Undoing['records'] = new Map();
  #labelledByEdit: Map<string, Step[]> | undefined;

  constructor(private readonly move: Move) {}

  consider(identity: string, replaced: Replaced): void {
    const staying = stepsWith(this.move.after, identity);
    if (staying.length === 0) this.records.set(identity, undefined);
    const old = stepsWith(this.move.before, identity).filter((step) => step.enforce);
    const abandoned = old.find((step) => this.move.isAbandoned(step.lane));
    if (staying.length === 0) this.#leave(identity, replaced, old, abandoned);
    else if (abandoned && staying.every((step) => step.rendered && !step.sameAs(abandoned))) {
      if (!this.move.advancing.has(abandoned.lane.key)) this.#goBack(identity, replaced, abandoned, staying);
    }
  }

  /** What left together with a reverted resource still takes its notification: a reverted config must be reloaded. */
  addFarewells(): void {
    const seen = new Set<string>();
    for (const [{ lane }, reverts] of this.byStep) {
      for (const reference of reverts.flatMap((revert) => revert.resource.notify ?? [])) {
        if (seen.has(`${lane.namespace} ${reference}`)) continue;
        seen.add(`${lane.namespace} ${reference}`);
        for (const target of this.move.before.reachedBy(lane.namespace, reference)) {
          const hasLeft = this.move.after.withId(target.id).length === 0;
          if (!hasLeft || !target.provider?.notifiable || !target.enforce || !target.rendered) continue;
          if (!this.byStep.has(target)) this.byStep.set(target, [revertOf(target, undefined)]);
        }
      }
    }
  }

  #leave(identity: string, replaced: Replaced, old: Step[], abandoned: Step | undefined): void {
    const step = abandoned ?? old.find((each) => each.resource.revert) ?? old[0];
    if (!step) return;
    const heir = this.#renamed(step);
    if (heir) {
      if (!this.move.replaced.has(heir.identity)) this.records.set(heir.identity, replaced);
      return;
    }
    const isWanted = abandoned || (step.resource.revert && !this.move.unenforced.has(step.lane.key));
    if (!isWanted || isTakenOver(step, replaced.first, this.move.after)) return;
    if (!replaced.first.spec) {
      this.kept.push(step);
      return;
    }
    // A whole path is put back in one go. An edit's newest version may have touched another part.
    const last = ownPaths(step).length === 0 && replaced.last?.spec ? [revertOf(step, replaced.last, old)] : [];
    const reverts = [...last, revertOf(step, replaced.first, old)];
    this.byStep.set(
      step,
      reverts.map((revert) => ({ ...revert, left: { identity, replaced } })),
    );
  }

  /** The earlier spec alone would leave whatever only the abandoned one set, such as a mode or another line. */
  #goBack(identity: string, { first, last }: Replaced, step: Step, staying: Step[]): void {
    const inverse = [last, first].find((each) => each?.version === step.version);
    // On a host that never held the earlier revision, the inverse may remove what that revision wants too.
    const isPresent = staying.some(({ resource }) => resource.spec.state !== 'absent');
    if (!inverse || (inverse.spec?.state === 'absent' && isPresent)) return;
    this.records.set(identity, inverse === last ? { first } : undefined);
    if (inverse.spec) this.byStep.set(step, [revertOf(step, inverse)]);
    else if (step.provider?.oneAtATime || step.once) this.kept.push(step);
  }

  /** The same edit of the same file, under a new label. */
  #renamed(step: Step): Step | undefined {
    if (!step.provider?.nameIsLabel) return undefined;
    this.#labelledByEdit ??= groupBy(this.move.after.steps, (other) =>
      other.provider?.nameIsLabel && other.rendered ? [editOf(other)] : [],
    );
    return step.rendered ? this.#labelledByEdit.get(editOf(step))?.[0] : undefined;
  }
}

/** Decides what a move from one set of steps to another has to undo. */
export function planUndoing(move: Move): Undoing {
  const planner = new Planner(move);
  for (const [identity, replaced] of move.replaced) planner.consider(identity, replaced);
  planner.addFarewells();
  const reverts = [...planner.byStep].sort(([a], [b]) => b.rank - a.rank).flatMap(([, each]) => each);
  return { reverts, kept: planner.kept, records: planner.records };
}
