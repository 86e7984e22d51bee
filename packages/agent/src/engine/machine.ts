import path from 'node:path';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { RunCommand } from '../host/run-command.ts';
import type { ManagedBlobs } from '../journal/blob-store.ts';
import type { ProviderContext } from '../providers/provider.ts';
import type { Step } from './step.ts';
import type { StepIndex } from './step-index.ts';

export interface MachineOptions {
  /** `/`, or a real path. */
  root: string;
  stateDir: string;
  run: RunCommand;
  blobs: ManagedBlobs;
}

const isWithin = (inner: string, outer: string): boolean =>
  outer === '/' || (inner.startsWith(outer) && (inner.length === outer.length || inner[outer.length] === '/'));

/** A command that outlives the agent may be the one that is restarting it, so a shutdown can't wait for it. */
function untilAborted<Result>(running: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new Error('The agent is stopping.'));
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    running.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}

/** The machine as providers get to see it. */
export class Machine {
  readonly blobs: ManagedBlobs;
  /** The state folder as a managed path, if it lies under the root. */
  readonly #statePath: string | undefined;

  constructor(
    private readonly options: MachineOptions,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    const { root, stateDir, blobs } = options;
    this.blobs = blobs;
    const inside = stateDir !== root && isWithin(stateDir, root);
    this.#statePath = inside ? `/${path.relative(root, stateDir)}` : undefined;
  }

  context(steps: () => StepIndex, signal: AbortSignal, planned?: ReadonlySet<string>): ProviderContext {
    const { root, stateDir, run, blobs } = this.options;
    const state = this.#statePath;
    return {
      root,
      stateDir,
      blobs,
      signal,
      clock: this.clock,
      log: this.log,
      run: (command) => (command.outlive ? untilAborted(run(command), signal) : run({ signal, ...command })),
      manages: (at) => steps().manages(at) || (state !== undefined && (isWithin(at, state) || isWithin(state, at))),
      planned: (thing) => planned?.has(thing) ?? false,
    };
  }

  /** Fails the steps that would write into the state folder, or remove it. */
  protectState(steps: Step[]): void {
    const state = this.#statePath;
    if (state === undefined) return;
    const harms = (step: Step, at: string): boolean =>
      isWithin(at, state) || (step.resource.spec.state === 'absent' && isWithin(state, at));
    for (const step of steps) {
      if (!step.touches(harms)) continue;
      step.defect = `Refused: it would change the agent's own state folder, ${this.options.stateDir}.`;
    }
  }
}
