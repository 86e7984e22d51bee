import { limits } from '@trueup/shared/limits';
import type { Change, Preview, ResourceRef } from '@trueup/shared/protocol/report';
import { Failure } from '../../providers/provider.ts';
import type { PlannedMove } from '../plan/departures.ts';
import type { Lane, Step } from '../plan/step.ts';
import type { StepIndex } from '../plan/step-index.ts';
import { batchesOf, type Scheduler } from '../schedule/scheduler.ts';
import type { AbandonedOutputs } from '../state/abandoned-outputs.ts';
import type { Notifications } from '../state/notifications.ts';
import type { OnceMemory } from '../state/once-memory.ts';
import type { Redaction } from '../state/redaction.ts';
import { shorten, textBudget } from '../state/shorten.ts';
import { type Finding, Forecast } from './forecast.ts';
import type { Machine } from './machine.ts';
import { compare } from './provider-calls.ts';
import { findUnmanaged } from './unmanaged.ts';

export interface PreviewOptions {
  /** The gate also wants drift, and runs no new code of the site's. */
  gate: boolean;
  /** The most text that the preview may have. */
  chars: number;
  signal: AbortSignal;
}

const canDrift = (step: Step): boolean =>
  step.hasConverged && step.rendered && !step.defect && !step.once && !step.isCheck && !step.reboot;

const placeOf = ({ lane: { namespace, policy }, id }: Step): ResourceRef => ({ namespace, policy, resource: id });

function listed(removes: string[], isHidden: boolean): string[] {
  const shown = isHidden ? [] : removes.slice(0, limits.removalsPerChange);
  const more = removes.length - shown.length;
  return more === 0 ? shown : [...shown, `${more} ${isHidden ? 'that are hidden' : 'more'}`];
}

/** Tells what would change if a candidate replaced the current policies. It changes nothing, not even the journal. */
export class Previewer {
  constructor(
    private readonly machine: Machine,
    private readonly scheduler: Pick<Scheduler, 'plan'>,
    private readonly notifications: Notifications,
    private readonly once: OnceMemory,
    private readonly outputs: AbandonedOutputs,
    private readonly redaction: Redaction,
  ) {}

  /** How the converged steps of some lanes differ now. */
  async findDrift(isWanted: (lane: Lane) => boolean, signal: AbortSignal): Promise<Map<Step, Finding>> {
    const { plan } = this.scheduler;
    const context = this.machine.previewContext(plan.declared, signal);
    const drift = new Map<Step, Finding>();
    for (const batch of batchesOf(plan.lanes.filter(isWanted).flatMap((lane) => lane.steps.filter(canDrift)))) {
      for (const [step, finding] of await compare(batch, context)) drift.set(step, finding);
    }
    return drift;
  }

  async preview(move: PlannedMove, drift: Map<Step, Finding>, options: PreviewOptions): Promise<Required<Preview>> {
    const { machine, redaction } = this;
    const { gate, chars, signal } = options;
    const unchanged = new Set([...drift].flatMap(([step, finding]) => (finding ? [] : [step])));
    const current = (): StepIndex => this.scheduler.plan.live;
    const forecast = new Forecast(move, machine, this.notifications, this.once, this.outputs, {
      signal,
      gate,
      current,
      unchanged,
    });
    await forecast.run();
    const unmanaged = await findUnmanaged(move, forecast.findings, machine.previewContext(move.after, signal));

    const hides = redaction.hidesBeside(move.plan.order);
    const spend = textBudget(chars);
    const result: Required<Preview> = { changes: [], drift: [], failures: [], unmanaged: unmanaged.steps.map(placeOf) };
    const add = (list: 'changes' | 'drift', step: Step, finding: Finding): void => {
      if (finding instanceof Failure) {
        if (list === 'drift') return;
        const message = redaction.failure(step, finding, hides(step) && !step.defect && !step.cycle);
        result.failures.push({ ...placeOf(step), message: spend(message) ?? 'It failed.' });
      } else if (finding) {
        const { action, why, removes = [] } = finding;
        const diff = [spend(redaction.diff(step, finding.diff, hides(step))), why].filter(Boolean).join('\n');
        const change: Change = { ...placeOf(step), action, diff: shorten(diff, limits.diffChars) };
        if (removes.length > 0) change.removes = listed(removes, hides(step));
        if (step.revert && !step.revert.record.onlyIfNotified && action !== 'delete') change.reverts = true;
        result[list].push(change);
      }
    };
    for (const [step, finding] of [...forecast.findings, ...unmanaged.findings]) add('changes', step, finding);
    for (const [step, finding] of drift) add('drift', step, finding);
    return result;
  }
}
