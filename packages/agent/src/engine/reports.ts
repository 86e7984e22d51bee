import { isDeepStrictEqual } from 'node:util';
import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import type { CatalogEntry } from '@trueup/shared/protocol/catalog';
import type { AgentReport, PolicyReport, ResourceReport } from '@trueup/shared/protocol/report';
import { damagedCopyName } from '../journal/journal.ts';
import type { Trial } from '../journal/records.ts';
import type { Plan } from './plan/plan.ts';
import type { Step, Trouble } from './plan/step.ts';
import type { ProgressLog } from './state/progress.ts';
import { shorten, textBudget } from './state/shorten.ts';
import type { Trials } from './state/trials.ts';

/** All that a policy's report is made from. `reportOn` sees nothing else, so equal inputs give an equal report. */
interface Inputs {
  entry: CatalogEntry;
  appliedVersion: number;
  trial: Trial | undefined;
  hasWorkDue: boolean;
  troubled: ReadonlySet<Step>;
  /** These two stand for the troubles and the ranks of those steps, which would take long to compare. */
  troubleVersion: number;
  order: Plan['order'];
}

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

function statusOf({ trial, hasWorkDue }: Inputs, troubles: [Step, Trouble][]): ReturnType<typeof summary> {
  if (trial?.reverted) {
    const within = formatDuration(trial.withinMs);
    return { status: 'reverted', message: `No server could be reached within ${within} of applying it.` };
  }
  return hasWorkDue || trial?.deadline !== undefined ? { status: 'converging' } : summary(troubles);
}

/** It looks only at the steps that are in trouble. */
function reportOn(inputs: Inputs): PolicyReport {
  const { entry, appliedVersion, troubled } = inputs;
  const troubles = [...troubled]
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
  return { namespace, policy, revision, digest, appliedVersion, ...statusOf(inputs, troubles), resources, omitted };
}

const areEqual = (a: Inputs, b: Inputs): boolean =>
  (Object.keys(a) as (keyof Inputs)[]).every((key) => a[key] === b[key]);

/** Makes a policy's report anew only when its inputs differ from those of the last one. Nothing else marks it stale. */
export class PolicyReports {
  /** By policy key. */
  #last = new Map<string, { inputs: Inputs; report: PolicyReport }>();

  constructor(
    private readonly progress: ProgressLog,
    private readonly trials: Trials,
  ) {}

  /** A report that has not changed is the same object as before. */
  of({ lanes, order }: Plan): PolicyReport[] {
    const earlier = this.#last;
    this.#last = new Map();
    for (const lane of lanes) {
      const { key, entry, troubled, troubleVersion } = lane;
      if (!entry) continue;
      const appliedVersion = this.progress.appliedVersion(lane);
      const hasWorkDue = lane.due.size > 0;
      const inputs = {
        entry,
        appliedVersion,
        trial: this.trials.get(key),
        hasWorkDue,
        troubled,
        troubleVersion,
        order,
      };
      const last = earlier.get(key);
      const report = last && areEqual(last.inputs, inputs) ? last.report : reportOn(inputs);
      this.#last.set(key, { inputs, report: last && isDeepStrictEqual(last.report, report) ? last.report : report });
    }
    return [...this.#last.values()].map(({ report }) => report);
  }
}

/** What is wrong with the agent as a whole. */
interface Faults {
  unwritable: string | undefined;
  incomplete: boolean;
  damaged: boolean;
  unwatched: string | undefined;
  droppedOperations: number;
}

/** A revert of a policy that has left has no report to appear in. */
function failingRevert({ lanes }: Plan): string | undefined {
  for (const lane of lanes) {
    const step = lane.entry ? undefined : [...lane.troubled].find(({ trouble }) => trouble?.status === 'failed');
    if (step) return `${step.id} of the removed policy "${lane.policy}" isn't reverted yet. ${step.trouble?.message}`;
  }
  return undefined;
}

export function problemsOf(plan: Plan, faults: Faults): AgentReport['problems'] {
  const problems: AgentReport['problems'] = [];
  const add = (code: string, fatal: boolean, message: string | false | undefined): void => {
    if (message) problems.push({ code, fatal, message: shorten(message, limits.messageChars) });
  };
  const { droppedOperations: dropped } = faults;
  add('journal-unwritable', true, faults.unwritable);
  add(
    'catalog-damaged',
    true,
    faults.incomplete && 'A policy on disk is damaged. Nothing is enforced until a server sends it again.',
  );
  add('revert-failed', true, failingRevert(plan));
  add(
    'journal-damaged',
    false,
    faults.damaged &&
      `The journal was damaged. The agent went on with the part that it could read, and kept a copy as ${damagedCopyName}.`,
  );
  add('watches-incomplete', false, faults.unwatched);
  add('operations-dropped', false, dropped > 0 && `${dropped} old operations were dropped before a server took them.`);
  return problems;
}
