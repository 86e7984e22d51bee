import { limits } from '@trueup/shared/limits';
import type { Change, Preview, ResourceRef } from '@trueup/shared/protocol/report';
import { Failure } from '../../providers/provider.ts';
import { type Candidate, planCandidate } from '../candidate.ts';
import type { Parts } from '../parts.ts';
import type { Step } from '../plan/step.ts';
import { shorten, textBudget } from '../state/shorten.ts';
import { Forecast } from './forecast.ts';
import { findLeavers } from './leavers.ts';
import { batchesOf, type Finding, survey } from './survey.ts';

export interface PreviewRequest extends Candidate {
  /** The gate also wants drift, runs no new code of the site's, and has to fit in a message. */
  gate: boolean;
  /** The most text that it may hold. */
  chars: number;
  signal: AbortSignal;
}

async function findDrift(parts: Parts, { replaces, signal }: PreviewRequest): Promise<Map<Step, Finding>> {
  const { plan } = parts.scheduler;
  const context = parts.machine.previewContext(plan.declared, signal);
  const canDrift = (step: Step): boolean =>
    step.hasConverged && step.rendered && !step.defect && !step.revert && !step.once && step.provider?.kind !== 'check';
  const findings = new Map<Step, Finding>();
  for (const batch of batchesOf(plan.lanes.filter(replaces).flatMap((lane) => lane.steps.filter(canDrift)))) {
    for (const [step, finding] of await survey(batch, context)) findings.set(step, finding);
  }
  return findings;
}

const placeOf = ({ lane: { namespace, policy }, id }: Step): ResourceRef => ({ namespace, policy, resource: id });

function listed(removes: string[], isHidden: boolean): string[] {
  const shown = isHidden ? [] : removes.slice(0, limits.removalsPerChange);
  const more = removes.length - shown.length;
  return more === 0 ? shown : [...shown, `${more} ${isHidden ? 'that are hidden' : 'more'}`];
}

/** What would change if the candidate replaced what is held. It changes nothing, not even the journal. */
export async function preview(parts: Parts, request: PreviewRequest): Promise<Required<Preview>> {
  const { secrecy } = parts;
  const { gate, signal } = request;
  const drifts = gate ? await findDrift(parts, request) : new Map<Step, Finding>();
  const unchanged = new Set([...drifts].flatMap(([step, finding]) => (finding ? [] : [step])));
  const planned = planCandidate(parts, request);
  const forecast = new Forecast(parts, planned.plan, { all: planned.declared, signal, gate, unchanged });
  await forecast.run();
  const leavers = await findLeavers(planned, forecast.findings, parts.machine.previewContext(planned.declared, signal));

  const hides = secrecy.hidesBeside(planned.plan.order);
  const spend = textBudget(request.chars);
  const result: Required<Preview> = { changes: [], drift: [], failures: [], unmanaged: leavers.unmanaged.map(placeOf) };
  const add = (list: 'changes' | 'drift', step: Step, finding: Finding): void => {
    if (finding instanceof Failure) {
      if (list === 'drift') return;
      const message = secrecy.failure(step, finding, hides(step) && !step.defect && !step.cycle);
      result.failures.push({ ...placeOf(step), message: spend(message) ?? 'It failed.' });
    } else if (finding) {
      const { action, why, removes = [] } = finding;
      const diff = [spend(secrecy.diff(step, finding.diff, hides(step))), why].filter(Boolean).join('\n');
      const change: Change = { ...placeOf(step), action, diff: shorten(diff, limits.diffChars) };
      if (removes.length > 0) change.removes = listed(removes, hides(step));
      if (step.revert && !step.revert.record.onlyIfNotified && action !== 'delete') change.reverts = true;
      result[list].push(change);
    }
  };
  for (const [step, finding] of [...forecast.findings, ...leavers.findings]) add('changes', step, finding);
  for (const [step, finding] of drifts) add('drift', step, finding);
  return result;
}
