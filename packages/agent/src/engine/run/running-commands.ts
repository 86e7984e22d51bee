import type { Cancel, Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { RunningCommand } from '@trueup/shared/protocol/report';
import type { Command, CommandResult } from '../../host/process/command.ts';
import type { ProviderContext } from '../../providers/provider.ts';
import type { Batch } from '../schedule/scheduler.ts';
import type { Redaction } from '../state/redaction.ts';
import { takeKeptProxyOnly } from './provider-calls.ts';

export type Named = Omit<RunningCommand, 'since' | 'abandoned'>;

export interface Listing {
  named: Named;
  /** In the clock's elapsed time. */
  startedAt: number;
  isAbandoned(): boolean;
}

/** What the engine knows of a batch's processes, and what it can do to them. */
export interface Processes {
  /** Aborting it stops those that are `stoppable`, and keeps further ones from starting. Its reason may say why. */
  stop: AbortSignal;
  isAbandoned(): boolean;
  /** Told of each process that has a pid file. */
  onTracked(pid: number, named: Named, command: Command): void;
}

function brief(text: string): string {
  const whole = text.trim();
  return whole.length > limits.reportedCommandChars ? `${whole.slice(0, limits.reportedCommandChars - 1)}…` : whole;
}

const undone = (what: string, { reason }: AbortSignal): TrueupError =>
  new TrueupError('undone', `${what}, because ${typeof reason === 'string' ? reason : 'its change was undone'}.`);

/** Lists what has been running for long enough to be worth a report. Most commands end sooner, and cost none. */
export class RunningCommands {
  /** True for those that have run for long enough. */
  readonly #listings = new Map<Listing, boolean>();

  constructor(
    private readonly clock: Clock,
    private readonly redaction: Pick<Redaction, 'hides'>,
    private readonly onChange: () => void,
  ) {}

  /** Oldest first. `offset` turns the clock's elapsed time into that of the reader. */
  list(offset: number): RunningCommand[] {
    const commands = new Map<string, RunningCommand>();
    // An abandoned one is listed however young it is, since its host may be reported as converged beside it.
    const listed = [...this.#listings].flatMap(([listing, isOld]) => (isOld || listing.isAbandoned() ? listing : []));
    for (const { named, startedAt, isAbandoned } of listed.sort((a, b) => a.startedAt - b.startedAt)) {
      const command = { ...named, abandoned: isAbandoned() || undefined };
      // A check and its present try are one command to the reader.
      const key = JSON.stringify(command);
      if (!commands.has(key)) commands.set(key, { ...command, since: Math.max(0, Math.round(startedAt + offset)) });
    }
    return [...commands.values()].slice(0, limits.reportedCommands);
  }

  /** Lists it from `afterMs` of its age on, until the result is called. */
  add(listing: Listing, afterMs: number = limits.reportCommandAfterMs): Cancel {
    const leftMs = listing.startedAt + afterMs - this.clock.elapsed();
    this.#listings.set(listing, leftMs <= 0);
    const cancel = this.clock.after(leftMs, () => {
      this.#listings.set(listing, true);
      this.onChange();
    });
    return () => {
      cancel();
      const wasListed = this.#listings.get(listing) || listing.isAbandoned();
      if (this.#listings.delete(listing) && wasListed) this.onChange();
    };
  }

  /** A context for the batch, in which whatever is run is listed. */
  watch(batch: Batch, context: ProviderContext, processes: Processes): ProviderContext {
    const { stop, isAbandoned, onTracked } = processes;
    const list = (named: Named): Cancel => {
      const isRoutine = !batch.changing && !batch.steps.some((step) => step.lane.due.has(step));
      const afterMs = isRoutine ? limits.reportRoutineCommandAfterMs : limits.reportCommandAfterMs;
      return this.add({ named, startedAt: this.clock.elapsed(), isAbandoned }, afterMs);
    };
    const keptProxyOnly = takeKeptProxyOnly(batch.steps);
    const run = async (command: Command): Promise<CommandResult> => {
      if (stop.aborted && (command.stoppable || batch.steps[0]?.isCommand)) throw undone('It was not started', stop);
      const named = this.#name(batch, command.origin, command.argv[0]);
      const onStart = (pid: number): void => {
        command.onStart?.(pid);
        if (command.onStart) onTracked(pid, named, command);
      };
      const signal = command.outlive ? stop : AbortSignal.any([stop, context.signal]);
      const result = await context
        .run({ ...command, onStart, keptProxyOnly, ...(command.stoppable && { signal }) })
        .finally(list(named));
      // One that was told to stop may exit with 0 and its work half done.
      if (command.stoppable && stop.aborted) throw undone('It was stopped', stop);
      return result;
    };
    return { ...context, run, announce: (origin) => list(this.#name(batch, origin)) };
  }

  /** A tool that works on a whole batch is listed under the first of its resources. */
  #name({ steps }: Batch, origin: Command['origin'], program = ''): Named {
    const own = origin && steps.find(({ id, path }) => id === origin.resource || path === origin.resource);
    const step = own ?? steps[0];
    if (!step) throw new Error('A batch has no steps.');
    const isHidden = (own ? [own] : steps).some((each) => this.redaction.hides(each));
    const command = isHidden ? undefined : brief(origin?.text ?? program.slice(program.lastIndexOf('/') + 1));
    return { namespace: step.lane.namespace, policy: step.lane.policy, resource: step.id, command };
  }
}
