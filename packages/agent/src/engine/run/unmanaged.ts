import { Failure, type ProviderContext } from '../../providers/provider.ts';
import type { PlannedMove } from '../plan/departures.ts';
import type { Step } from '../plan/step.ts';
import { areAliases, withAncestors } from '../plan/step-index.ts';
import { batchesOf } from '../schedule/scheduler.ts';
import type { Finding } from './forecast.ts';
import { compare } from './provider-calls.ts';

/** What a preview has to say of the resources that would no longer be enforced, beyond their reverts. */
export interface Unmanaged {
  /** They stay on the machine. */
  steps: Step[];
  /** For those that may not stay after all. */
  findings: Map<Step, Finding>;
}

function removedBy(findings: Iterable<Finding>): (step: Step) => boolean {
  const removed = new Set(
    [...findings]
      .flatMap((finding) => (finding instanceof Failure ? [] : (finding?.removes ?? [])))
      .map((path) => path.replace(/\/$/, '')),
  );
  return ({ paths }) => removed.size > 0 && [...withAncestors(paths)].some((path) => removed.has(path));
}

/** Another namespace's purge takes a file as soon as this one stops managing it. */
async function foreignPurges({ after, plan }: PlannedMove, context: ProviderContext): Promise<Finding[]> {
  const own = new Set(plan.live.steps);
  const findings: Finding[] = [];
  const purges = after.live.steps.filter((step) => !own.has(step) && step.enforce && step.dependsOnNeighbours);
  for (const batch of batchesOf(purges)) findings.push(...(await compare(batch, context)).values());
  return findings;
}

/** An edit that gets another line or key, and finds none to replace, leaves the earlier one in the file. */
function isAddedBeside(next: Step, step: Step, findings: ReadonlyMap<Step, Finding>): boolean {
  const finding = findings.get(next);
  const isNew = !(finding instanceof Failure) && finding?.action === 'create';
  const wasThere = step.rendered && step.hasConverged && step.resource.spec.state !== 'absent';
  return step.provider?.nameIsLabel === true && isNew && wasThere && !areAliases(step, next);
}

export async function findUnmanaged(
  move: PlannedMove,
  findings: ReadonlyMap<Step, Finding>,
  context: ProviderContext,
): Promise<Unmanaged> {
  const { plan, earlier, after, departures, replaced } = move;
  const wasDormant = new Set(earlier.dormant.steps);
  const dormant = new Set(after.dormant.steps);
  const undone = new Set(
    [...findings.keys()].filter(({ revert }) => revert?.record.left).map(({ identity }) => identity),
  );
  const goesOn = (step: Step): boolean => {
    const heir = departures.heirOf(step);
    const successors = [
      ...plan.live.withIdentity(step.identity),
      ...(heir?.lane.namespace === step.lane.namespace ? [heir] : []),
    ];
    if (successors.length > 0) return successors.some((next) => next.enforce && !isAddedBeside(next, step, findings));
    // This namespace stops managing the resource, even if another namespace goes on declaring it.
    const isShared = after.live.withIdentity(step.identity).length > 0;
    return !isShared && departures.isReplaced(step);
  };
  const leaving = replaced.filter(
    (step) =>
      step.enforce && !undone.has(step.identity) && !(dormant.has(step) && wasDormant.has(step)) && !goesOn(step),
  );
  const unmanaged: Unmanaged = { steps: [], findings: new Map() };
  if (leaving.length === 0) return unmanaged;
  const isPurged = removedBy(findings.values());
  const isPurgedByOthers = removedBy(await foreignPurges(move, context));
  for (const step of leaving.filter((each) => !isPurged(each))) {
    const waiting = dormant.has(step) ? after.waitingLike(step) : undefined;
    if (waiting && (departures.isAsked(step) || plan.live.withId(waiting.id).includes(waiting))) {
      const fate = departures.isAsked(step) ? 'is reverted' : 'is no longer managed';
      unmanaged.findings.set(step, {
        action: 'unknown',
        diff: '',
        why: `It ${fate}, unless a resource that has to wait turns out to be the same.`,
      });
    } else if (isPurgedByOthers(step)) {
      unmanaged.findings.set(step, {
        action: 'delete',
        diff: '',
        why: 'It lies in a folder that another namespace purges.',
      });
    } else unmanaged.steps.push(step);
  }
  return unmanaged;
}
