import { isDeepStrictEqual } from 'node:util';
import type { Cancel } from '@trueup/shared/clock';
import type { Parts } from '../parts.ts';
import type { Step, Trouble } from '../plan/step.ts';
import { groupBy } from '../plan/step-index.ts';
import { Pace, restMs } from '../schedule/retries.ts';

/** Tries after which a revert is given up, and reported as `kept`. */
const revertTries = 6;

export function paceOf(step: Step): Pace {
  step.pace ??= new Pace();
  return step.pace;
}

/** Records how steps stand, and brings back those that are to be tried again. */
export class Verdicts {
  readonly #timers = new Set<Cancel>();
  /** Steps that have no timer yet, with the least delay that their provider asked for. */
  readonly #resting = new Map<Step, number>();

  constructor(private readonly parts: Parts) {}

  converged(step: Step): void {
    if (step.retired) return;
    step.lane.hasProgressed ||= !step.hasConverged;
    step.appliedVersion = step.version;
    step.pace?.converged();
    this.#set(step, undefined);
    this.parts.secrecy.converged(step, this.parts.scheduler.plan.live);
    if (step.revert) this.#endRevert(step, step.revert.key);
  }

  /** It stays so until something else changes. */
  stuck(step: Step, trouble: Trouble): void {
    if (step.pace) step.pace.rest = undefined;
    this.#set(step, trouble);
  }

  flapping(step: Step, trouble: Trouble): void {
    this.#set(step, trouble);
    this.#resting.set(step, 0);
  }

  /** `message` must be fit to leave the agent. */
  failed(step: Step, details: Omit<Trouble, 'status' | 'obstacle'>, retryAfterMs = 0): void {
    if (step.retired) return;
    if (step.trouble?.message !== details.message) {
      this.parts.log.warn({ policy: step.lane.key, resource: step.id }, details.message ?? 'It failed.');
    }
    this.#set(step, { ...details, status: 'failed', obstacle: { id: step.id, status: 'failed' } });
    const pace = paceOf(step);
    if (pace.rest) return;
    pace.failures++;
    if (step.revert && (pace.failures >= revertTries || step.defect)) this.kept(step, details.message ?? 'It failed.');
    else if (!step.defect && !step.cycle) this.#resting.set(step, retryAfterMs);
  }

  /** A revert is given up. */
  kept(step: Step, message: string): void {
    this.parts.log.warn({ policy: step.lane.key, resource: step.id }, `It is not reverted. ${message}`);
    this.parts.intents.end(step);
    this.parts.intents.reportKept(step, message);
    this.converged(step);
  }

  /** Steps that failed together come back together, so that they form a batch again. */
  startTimers(): void {
    const groups = groupBy(this.#resting, ([step, leastMs]) => [`${paceOf(step).attempt} ${leastMs}`]);
    this.#resting.clear();
    for (const group of groups.values()) {
      const steps = group.map(([step]) => step);
      const [first, leastMs = 0] = group[0] ?? [];
      if (!first) continue;
      const ms = restMs(this.parts.clock, paceOf(first).attempt, first.provider?.kind === 'check');
      this.#rest(steps, Math.max(ms, leastMs));
    }
  }

  stop(): void {
    for (const cancel of this.#timers) cancel();
  }

  #rest(steps: Step[], ms: number): void {
    const token = {};
    for (const step of steps) paceOf(step).rest = token;
    if (!this.parts.hooks.retries) return;
    const cancel = this.parts.clock.after(ms, () => {
      this.#timers.delete(cancel);
      for (const step of steps) {
        if (step.pace?.rest !== token) continue;
        step.pace.rest = undefined;
        this.parts.scheduler.markAtLeisure(step);
      }
    });
    this.#timers.add(cancel);
  }

  #set(step: Step, trouble: Trouble | undefined): void {
    if (step.retired || step.trouble === trouble || isDeepStrictEqual(step.trouble, trouble)) return;
    step.trouble = trouble;
    step.lane.report = undefined;
    if (trouble) step.lane.troubled.add(step);
    else step.lane.troubled.delete(step);
  }

  #endRevert(step: Step, key: string): void {
    const { journal, scheduler, notifications } = this.parts;
    journal.table('reverts').delete(key);
    if (scheduler.plan.live.inNamespace(step.lane.namespace, step.id).length === 0)
      notifications.delivered(step, notifications.owedTo(step));
  }
}
