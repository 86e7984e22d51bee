import { Failure, type ProviderContext } from '../../providers/provider.ts';
import type { PlannedMove } from '../candidate.ts';
import { areAliases, stepsWith } from '../plan/sameness.ts';
import type { Step } from '../plan/step.ts';
import { withAncestors } from '../plan/step-index.ts';
import { batchesOf, type Finding, survey } from './survey.ts';

/** What a preview has to say of the resources that would no longer be enforced, beyond their reverts. */
export interface Leavers {
  /** They stay on the machine. */
  unmanaged: Step[];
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
async function foreignPurges({ declared, plan }: PlannedMove, context: ProviderContext): Promise<Finding[]> {
  const own = new Set(plan.live.steps);
  const findings: Finding[] = [];
  for (const batch of batchesOf(
    declared.live.steps.filter((step) => !own.has(step) && step.enforce && step.mindsOthers),
  )) {
    findings.push(...(await survey(batch, context)).values());
  }
  return findings;
}

/** An edit that gets another line or key, and finds none to replace, leaves the earlier one in the file. */
function isAddedBeside(next: Step, step: Step, findings: ReadonlyMap<Step, Finding>): boolean {
  const finding = findings.get(next);
  const isNew = !(finding instanceof Failure) && finding?.action === 'create';
  const wasThere = step.rendered && step.hasConverged && step.resource.spec.state !== 'absent';
  return step.provider?.nameIsLabel === true && isNew && wasThere && !areAliases(step, next);
}

export async function findLeavers(
  move: PlannedMove,
  findings: ReadonlyMap<Step, Finding>,
  context: ProviderContext,
): Promise<Leavers> {
  const { plan, declared, departures, replaced, wasDormant } = move;
  const dormant = new Set(declared.dormant.steps);
  const undone = new Set(
    [...findings.keys()].filter(({ revert }) => revert?.record.left).map(({ identity }) => identity),
  );
  const goesOn = (step: Step): boolean => {
    const heir = departures.heirOf(step);
    const successors = [
      ...stepsWith(plan.live, step.identity),
      ...(heir?.lane.namespace === step.lane.namespace ? [heir] : []),
    ];
    if (successors.length > 0) return successors.some((next) => next.enforce && !isAddedBeside(next, step, findings));
    // One that only another namespace goes on declaring is given up by this one all the same.
    const isShared = stepsWith(declared.live, step.identity).length > 0;
    return !isShared && departures.isReplaced(step);
  };
  const leaving = replaced.filter(
    (step) =>
      step.enforce && !undone.has(step.identity) && !(dormant.has(step) && wasDormant.has(step)) && !goesOn(step),
  );
  const leavers: Leavers = { unmanaged: [], findings: new Map() };
  if (leaving.length === 0) return leavers;
  const isPurged = removedBy(findings.values());
  const isPurgedByOthers = removedBy(await foreignPurges(move, context));
  for (const step of leaving.filter((each) => !isPurged(each))) {
    const waiting = dormant.has(step) ? declared.waitingLike(step) : undefined;
    if (waiting && (departures.isAsked(step) || plan.live.withId(waiting.id).includes(waiting))) {
      const fate = departures.isAsked(step) ? 'is reverted' : 'is no longer managed';
      leavers.findings.set(step, {
        action: 'unknown',
        diff: '',
        why: `It ${fate}, unless a resource that has to wait turns out to be the same.`,
      });
    } else if (isPurgedByOthers(step)) {
      leavers.findings.set(step, {
        action: 'delete',
        diff: '',
        why: 'It lies in a folder that another namespace purges.',
      });
    } else leavers.unmanaged.push(step);
  }
  return leavers;
}
