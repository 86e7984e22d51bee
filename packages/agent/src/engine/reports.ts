import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import type { CatalogEntry } from '@trueup/shared/protocol/catalog';
import type { PolicyReport, ResourceReport } from '@trueup/shared/protocol/report';
import type { Trial } from '../journal/records.ts';
import type { Lane, Step, Trouble } from './plan/step.ts';
import { shorten, textBudget } from './state/shorten.ts';

/** From the worst. When a report can't list every resource, the worst are the ones listed. */
const severity: Trouble['status'][] = ['failed', 'unknown', 'pending', 'flapping', 'drifted', 'skipped'];

function policyStatusOf({ status, obstacle }: Trouble): PolicyReport['status'] {
  const cause = obstacle?.status ?? status;
  if (cause === 'pending') return 'pending';
  return cause === 'drifted' || cause === 'flapping' ? 'drifted' : 'failed';
}

function summary(troubles: [Step, Trouble][]): Pick<PolicyReport, 'status' | 'message'> {
  for (const status of ['failed', 'pending', 'drifted'] as const) {
    const [step, trouble] = troubles.find(([, each]) => policyStatusOf(each) === status) ?? [];
    if (!step || !trouble) continue;
    return { status, message: shorten(`${step.id}: ${trouble.message ?? 'It differs.'}`, limits.messageChars) };
  }
  return { status: 'converged' };
}

function standing(lane: Lane, trial: Trial | undefined, troubles: [Step, Trouble][]): ReturnType<typeof summary> {
  if (trial?.reverted) {
    const within = formatDuration(trial.withinMs);
    return { status: 'reverted', message: `No server could be reached within ${within} of applying it.` };
  }
  return lane.due.size > 0 || trial?.deadline !== undefined ? { status: 'converging' } : summary(troubles);
}

/** It looks only at the steps that are in trouble. */
export function reportOn(
  lane: Lane,
  entry: CatalogEntry,
  appliedVersion: number,
  trial: Trial | undefined,
): PolicyReport {
  const troubles = [...lane.troubled]
    .flatMap((step): [Step, Trouble][] => (step.trouble ? [[step, step.trouble]] : []))
    .sort(
      ([a, first], [b, second]) => severity.indexOf(first.status) - severity.indexOf(second.status) || a.rank - b.rank,
    );
  const spend = textBudget(limits.policyReportChars);
  const resources = troubles.slice(0, limits.resourcesPerPolicyReport).map(
    ([{ id, appliedVersion }, { status, action, message, diff }]): ResourceReport => ({
      id,
      appliedVersion,
      status,
      action,
      message: spend(message),
      diff: spend(diff),
    }),
  );
  const { namespace, policy, revision, digest } = entry;
  const omitted = troubles.length - resources.length || undefined;
  return {
    namespace,
    policy,
    revision,
    digest,
    appliedVersion,
    ...standing(lane, trial, troubles),
    resources,
    omitted,
  };
}
