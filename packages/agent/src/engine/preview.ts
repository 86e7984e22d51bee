import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Preview } from '@trueup/shared/protocol/report';
import { Failure } from '../providers/provider.ts';
import { Forecast } from './forecast.ts';
import type { Parts } from './parts.ts';
import { Plan } from './plan.ts';
import { planUndoing } from './reverts.ts';
import { textBudget } from './shorten.ts';
import { Lane, revertStep, type Step, stepsOf } from './step.ts';
import { StepIndex } from './step-index.ts';
import { batchesOf, type Finding, survey } from './survey.ts';

export interface PreviewRequest {
  /** Which of the held policies the candidate replaces. */
  replaces(lane: Lane): boolean;
  candidate: RenderedPolicy[];
  /** The gate also wants drift, runs no new code of the site's, and has to fit in a message. */
  gate: boolean;
  /** The most text that it may hold. */
  chars: number;
  signal: AbortSignal;
}

function planCandidate(parts: Parts, { replaces, candidate }: PreviewRequest): { plan: Plan; all: StepIndex } {
  const { journal, providers, scheduler, machine } = parts;
  const lanes = new Map<string, Lane>();
  for (const policy of candidate) {
    const lane = new Lane(policy.namespace, policy.name);
    lane.steps = stepsOf(lane, policy, () => 0, providers.find);
    machine.protectState(lane.steps);
    lanes.set(lane.key, lane);
  }
  const before = scheduler.plan.live;
  const others = before.steps.filter((step) => !replaces(step.lane));
  const all = new StepIndex(others.concat([...lanes.values()].flatMap((lane) => lane.steps)));
  const { reverts } = planUndoing({
    before,
    after: all,
    replaced: journal.table('replaced').rows,
    isAbandoned: () => false,
    advancing: new Set(),
    unenforced: new Set(
      candidate.flatMap(({ namespace, name, enforce }) => (enforce ? [] : policyKey({ namespace, policy: name }))),
    ),
  });
  const leaving: Lane[] = [];
  for (const [at, revert] of reverts.entries()) {
    const lane = lanes.get(policyKey(revert)) ?? new Lane(revert.namespace, revert.policy);
    if (!lanes.has(lane.key)) leaving.push(lane);
    lanes.set(lane.key, lane);
    lane.reverts.push(revertStep(lane, String(at), revert, providers.find));
  }
  return { plan: new Plan([...new Set([...leaving, ...lanes.values()])]), all };
}

async function findDrift(parts: Parts, { replaces, signal }: PreviewRequest): Promise<Map<Step, Finding>> {
  const { plan } = parts.scheduler;
  const context = parts.machine.context(() => plan.live, signal);
  const canDrift = (step: Step): boolean =>
    step.hasConverged && step.rendered && !step.defect && !step.revert && !step.once && !step.provider?.judges;
  const findings = new Map<Step, Finding>();
  for (const batch of batchesOf(plan.lanes.filter(replaces).flatMap((lane) => lane.steps.filter(canDrift)))) {
    for (const [step, finding] of await survey(batch, context)) findings.set(step, finding);
  }
  return findings;
}

/** What would change if the candidate replaced what is held. It changes nothing, not even the journal. */
export async function preview(parts: Parts, request: PreviewRequest): Promise<Preview> {
  const { secrecy } = parts;
  const { gate, signal } = request;
  const drifts = gate ? await findDrift(parts, request) : new Map<Step, Finding>();
  const unchanged = new Set([...drifts].flatMap(([step, finding]) => (finding ? [] : [step])));
  const { plan, all } = planCandidate(parts, request);
  const forecast = new Forecast(parts, plan, { all, signal, gate, unchanged });
  await forecast.run();

  const hides = secrecy.hidesBeside(plan.order);
  const spend = textBudget(request.chars);
  const result: Preview = { changes: [], drift: [], failures: [] };
  const add = (list: 'changes' | 'drift', step: Step, finding: Finding): void => {
    const place = { namespace: step.lane.namespace, policy: step.lane.policy, resource: step.id };
    if (finding instanceof Failure) {
      if (list === 'drift') return;
      const message = secrecy.failure(step, finding, hides(step) && !step.defect && !step.cycle);
      result.failures.push({ ...place, message: spend(message) ?? 'It failed.' });
    } else if (finding) {
      result[list].push({
        ...place,
        action: finding.action,
        diff: spend(secrecy.diff(step, finding.diff, hides(step))) ?? '',
      });
    }
  };
  for (const [step, finding] of forecast.findings) add('changes', step, finding);
  for (const [step, finding] of drifts) add('drift', step, finding);
  return result;
}
