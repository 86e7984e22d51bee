import path from 'node:path';
import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { Power } from '../../host/power.ts';
import type { RunCommand } from '../../host/process/command.ts';
import type { PidFiles } from '../../host/process/orphans.ts';
import type { ManagedBlobs } from '../../journal/blob-store.ts';
import type { ProviderContext } from '../../providers/provider.ts';
import type { Declared } from '../plan/declared.ts';
import { pathsIn, type Step } from '../plan/step.ts';
import { withAncestors } from '../plan/step-index.ts';
import type { CommandNote } from './abandonment.ts';

export interface MachineOptions {
  /** `/`, or a real path. */
  root: string;
  stateDir: string;
  run: RunCommand;
  blobs: ManagedBlobs;
  /** Absent where no process outlives the agent. */
  pidFiles?: PidFiles<CommandNote>;
  /** The id of the machine's present boot. */
  boot?: string;
  /** Without it, every reboot is refused. */
  power?: Power;
  /** Spells managed paths without the symbolic links on the way to them. */
  withoutLinks?(paths: string[]): string[];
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
  /** The state folder as a managed path, if it lies under the root. */
  readonly #statePath: string | undefined;

  constructor(
    private readonly options: MachineOptions,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    const { root, stateDir } = options;
    const inside = stateDir !== root && isWithin(stateDir, root);
    this.#statePath = inside ? `/${path.relative(root, stateDir)}` : undefined;
  }

  /** `spares` names further paths that a purge must leave. */
  context(declared: () => Declared, signal: AbortSignal, spares?: (path: string) => boolean): ProviderContext {
    const { root, stateDir, run, blobs } = this.options;
    const state = this.#statePath;
    let behindLinks: { of: Declared; paths: Set<string> } | undefined;
    const manages = (at: string): boolean => {
      if (declared().manages(at) || spares?.(at)) return true;
      if (state !== undefined && (isWithin(at, state) || isWithin(state, at))) return true;
      if (behindLinks?.of !== declared()) behindLinks = { of: declared(), paths: this.#behindLinks(declared()) };
      return behindLinks.paths.has(at);
    };
    return {
      root,
      stateDir,
      blobs,
      signal,
      clock: this.clock,
      log: this.log,
      run: (command) => (command.outlive ? untilAborted(run(command), signal) : run({ signal, ...command })),
      manages,
      declared: (type) => declared().ofType(type),
      blocked: (type) => declared().blockedOfType(type),
      planned: () => false,
    };
  }

  /** It spares no path that is on hold: holds end by themselves, so a preview shows what they delay. */
  previewContext(declared: Declared, signal: AbortSignal, planned?: ReadonlySet<string>): ProviderContext {
    return { ...this.context(() => declared, signal), planned: (thing) => planned?.has(thing) ?? false };
  }

  /** Tells whether a path is, under another name, the very path of one of these resources. */
  aliasesIn({ live }: Declared): (path: string) => boolean {
    const { withoutLinks } = this.options;
    let taken: Set<string> | undefined;
    return (at) => {
      taken ??= new Set(withoutLinks?.(live.steps.flatMap(({ ownPaths }) => ownPaths)));
      return withoutLinks?.([at]).some((real) => taken?.has(real)) ?? false;
    };
  }

  /** The managed paths as they really lie, such as /usr/lib/app for /lib/app, and the folders above them. */
  #behindLinks({ live, dormant }: Declared): Set<string> {
    const steps = [...live.steps, ...dormant.steps];
    const found = steps.flatMap((step) => pathsIn(step.foundWatches));
    return withAncestors([
      ...found,
      ...(this.options.withoutLinks?.(steps.flatMap((step) => step.relatedPaths)) ?? []),
    ]);
  }

  /** Fails the steps that would write into the state folder, or remove it. */
  protectState(steps: Step[]): void {
    const state = this.#statePath;
    if (state === undefined) return;
    const harms = (step: Step, at: string): boolean =>
      isWithin(at, state) || (step.resource.spec.state === 'absent' && isWithin(state, at));
    for (const step of steps) {
      if (!step.paths.some((at) => harms(step, at))) continue;
      step.defect = `Refused: it would change the agent's own state folder, ${this.options.stateDir}.`;
    }
  }
}
