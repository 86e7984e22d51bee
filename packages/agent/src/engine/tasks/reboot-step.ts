// A task's reboot needs no turn, since the run's batch is its turn. The step's intent names the boot id, and is
// journalled together with the reboot itself. So the next process tells from the intent alone whether the reboot came.
import { type Clock, sleep } from '@trueup/shared/clock';
import type { StepRecord } from '../../journal/records.ts';
import type { RebootTerms } from '../../providers/provider.ts';
import { type RebootFailure, type Shutdown, timeoutAfter } from '../run/shutdown.ts';

export interface RebootTools {
  clock: Clock;
  shutdown: Shutdown;
  /** Whether nothing but this run is under way that a reboot would cut short. */
  isQuietBut(run: string): boolean;
}

interface RebootStep {
  run: string;
  terms: RebootTerms;
  /** Aborts when the run is halted, or the agent stops. */
  signal: AbortSignal;
  isHeld(): boolean;
  /** Journals the step's intent under this boot id, or takes it back. */
  intend(boot: string | undefined): void;
}

/** Between two announcements that no server has answered, policies get to repair drift. */
const retryMs = 2000;

export const failedBy = ({ message, timedOut }: RebootFailure): StepRecord => ({
  status: timedOut ? 'timed-out' : 'failed',
  message,
});

/** A reboot that works ends this process. So this gives a failure, or undefined if the step was stopped or held. */
export async function rebootFor(tools: RebootTools, step: RebootStep): Promise<RebootFailure | undefined> {
  const { clock, shutdown } = tools;
  const { run, terms, signal } = step;
  if (!shutdown.canReboot) return { message: "This agent can't reboot its machine.", timedOut: false };
  const isWanted = (): boolean => !signal.aborted && !step.isHeld();
  while (isWanted()) {
    const isAsked = await shutdown.attempt({
      reboot: { id: clock.id(), run, resources: [], timeoutMs: terms.timeoutMs },
      isQuiet: () => tools.isQuietBut(run),
      isWanted,
      onRecord() {
        step.intend(shutdown.boot);
        return () => step.intend(undefined);
      },
    });
    if (isAsked) return awaitReboot(shutdown, step);
    if (isWanted()) await sleep(clock, retryMs, signal);
  }
  return undefined;
}

/** For a reboot that was asked for under the present boot id. Its deadline may have passed while no agent ran. */
export async function awaitReboot(
  shutdown: Shutdown,
  { run, terms, signal }: Pick<RebootStep, 'run' | 'terms' | 'signal'>,
): Promise<RebootFailure | undefined> {
  const failure = await shutdown.failureOf(run, signal);
  return signal.aborted ? undefined : (failure ?? timeoutAfter(terms.timeoutMs));
}
