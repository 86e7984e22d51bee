// A rollback doesn't wait for what it abandons, and neither does a `confirm_within` that has run out.
//
// - What only looks, such as a check or a guard, is stopped by any new version of its policy (`scheduler.ts`). In a
//   policy that stays, it starts over once the revert is done.
// - A command whose resource has left or changed is *abandoned*: the host goes on as if it had ended. It runs to its own
//   timeout unless it is idempotent, and the same command is not started beside it.
// - A notified command that stays is abandoned once the revert notifies it again, so that it can run anew. Only a
//   *handler*, which runs for notifications alone as a restart does, may run beside its abandoned self.
// - A command that has left gets a *last run* if the revert notifies it. If it was abandoned it may well hang again, so
//   the last run is abandoned too, though never stopped.
// - Any other change is *detached*: its policy goes on, but for the steps that need its locks. Its validators are stopped.
//
// A command may outlive the agent, so its pid file has a note from which the next agent goes on by the same rules.
import type { Cancel, Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { canonicalJson } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Orphan, PidFiles } from '../../host/process/orphans.ts';
import type { Invocation } from '../../journal/records.ts';
import type { ProviderContext } from '../../providers/provider.ts';
import { invocationOf, invokes } from '../plan/invocations.ts';
import type { RolledBack } from '../plan/rollbacks.ts';
import type { Step } from '../plan/step.ts';
import type { Batch, Scheduler } from '../schedule/scheduler.ts';
import type { Attempt, Intents } from '../state/intents.ts';
import { type Notifications, owedKey, repeatOf } from '../state/notifications.ts';
import type { Named, RunningCommands } from './running-commands.ts';

/** A command that has been started. A custom provider's call has only the names. */
export interface CommandNote extends Named {
  invocation?: Invocation;
  /** The run that it is a step of. */
  run?: string;
  /** A digest of its spec. A revert has none, since no revision declares it. */
  spec?: string;
  /** Tells the notifications that it runs for from later ones. */
  receipt?: number;
  isHandler?: boolean;
  stoppable?: boolean;
  /** `outdated`: its namespace has gone back since it started. */
  state?: 'outdated' | 'abandoned';
}

interface Run {
  note: CommandNote;
  /** In the clock's elapsed time. */
  startedAt: number;
  pid?: number;
  /** Steps that were about to start the same command, and now wait for this run to end. */
  waiting: Set<Step>;
  /** Frees the policy, the step and the intent that waited for it. */
  letGo(): void;
}

/** What ends within this time is simply waited for, which keeps an ordinary rollback in its usual order. */
const graceMs = 1000;
const pollMs = 250;

const specOf = ({ resource }: Step): string => sha256(canonicalJson(resource.spec));

const runsUnnotified = (step: Step): boolean =>
  Boolean(step.once || step.ask((provider, resource) => provider.isGuarded(resource, false)));

export class Abandonment {
  readonly #runs = new Set<Run>();
  /** The commands whose latest run was abandoned, by namespace and id. */
  readonly #mayHang = new Set<string>();
  readonly #ofBatch = new WeakMap<Batch, Run>();
  readonly #stops = new WeakMap<Batch, AbortController>();
  readonly #outdated = new WeakSet<Batch>();
  readonly #orphans = new Map<Run, { orphan: Orphan<CommandNote>; unlist: Cancel }>();
  readonly #atStop = new Set<Cancel>();

  constructor(
    private readonly clock: Clock,
    private readonly scheduler: Scheduler,
    private readonly intents: Intents,
    private readonly notifications: Notifications,
    private readonly commands: RunningCommands,
    private readonly pidFiles: PidFiles<CommandNote> | undefined,
  ) {}

  /** Whether any command is running, be it abandoned or left by an earlier agent. */
  get hasRuns(): boolean {
    return this.#runs.size > 0;
  }

  /** Finds what an earlier agent left running. Nothing is done to it before `start`. */
  load(): void {
    for (const orphan of this.pidFiles?.orphans() ?? []) {
      const { note, pid, ageMs } = orphan;
      const run = { note, pid, startedAt: this.clock.elapsed() - ageMs, waiting: new Set<Step>(), letGo() {} };
      this.#runs.add(run);
      const { namespace, policy, resource, command } = note;
      if (note.state === 'abandoned') this.#mayHang.add(`${namespace} ${resource}`);
      const named = { namespace, policy, resource, command };
      const unlist = this.commands.add({ named, startedAt: run.startedAt, isAbandoned: () => this.#isLeftAlone(run) });
      this.#atStop.add(unlist);
      this.#orphans.set(run, { orphan, unlist });
    }
  }

  start(): void {
    for (const [run, { orphan, unlist }] of this.#orphans) this.#follow(run, orphan, unlist);
    this.review();
  }

  stop(): void {
    for (const cancel of this.#atStop) cancel();
  }

  /** The context in which a batch works. */
  watch(batch: Batch, context: ProviderContext): ProviderContext {
    const stop = new AbortController();
    this.#stops.set(batch, stop);
    return this.commands.watch(batch, context, {
      stop: stop.signal,
      isAbandoned: () => this.#isLeftAlone(this.#ofBatch.get(batch)),
      onTracked: (pid, named, { stoppable }) => {
        const run = this.#ofBatch.get(batch);
        if (!run) return this.pidFiles?.annotate(pid, named);
        Object.assign(run, { pid, note: { stoppable, ...run.note, ...named } });
        this.#save(run);
      },
    });
  }

  /** The batch is about to start this command. The result is called when it has ended, and says if it was abandoned. */
  begin(batch: Batch, { step, attempt, receipt }: { step: Step; attempt: Attempt; receipt?: number }): () => boolean {
    const { namespace, policy } = step.lane;
    const note: CommandNote = { namespace, policy, resource: step.id, invocation: invocationOf(step), receipt };
    note.isHandler = !runsUnnotified(step);
    const isRiskyLastRun = this.#mayHang.delete(owedKey(step)) && step.revert !== undefined;
    if (isRiskyLastRun) note.stoppable = false;
    if (!step.revert) note.spec = specOf(step);
    if (this.#outdated.has(batch)) note.state = 'outdated';
    const letGo = (): void => {
      this.intents.abandon(step, attempt, this.#repeats(note));
      this.scheduler.abandon(batch);
      if (isRiskyLastRun) this.notifications.delivered(step, receipt);
      else this.#stops.get(batch)?.abort();
    };
    const run: Run = { note, startedAt: this.clock.elapsed(), waiting: new Set(), letGo };
    this.#runs.add(run);
    this.#ofBatch.set(batch, run);
    if (note.state) this.#afterGrace(run, () => this.review());
    if (isRiskyLastRun) this.#afterGrace(run, () => this.#runs.has(run) && this.#setState(run, 'abandoned'));
    return () => {
      this.#end(run);
      return run.note.state === 'abandoned';
    };
  }

  /** The scheduler has the plan that these policies have gone back to. */
  wentBack({ namespaces, reaches }: Pick<RolledBack, 'namespaces' | 'reaches'>): void {
    for (const batch of this.scheduler.batches) {
      const [step] = batch.steps;
      if (!step || !namespaces.has(step.lane.namespace)) continue;
      this.#outdated.add(batch);
      if (!step.retired && (step.isCheck || step.isCommand)) this.#afterGrace(batch, () => this.#lookAgainLater(batch));
      if (!reaches(step.lane) || !(step.retired || step.revert)) continue;
      this.#afterGrace(batch, () => {
        this.scheduler.detach(batch);
        if (!step.isCommand && step.retired) this.#stops.get(batch)?.abort();
      });
    }
    for (const run of this.#runs) {
      const { namespace, spec, state, invocation } = run.note;
      if (state === 'abandoned' || !invocation || !namespaces.has(namespace)) continue;
      const stays = spec === undefined || this.#stepsLike(run.note).some((step) => specOf(step) === spec);
      this.#setState(run, reaches(run.note) && !stays ? 'abandoned' : 'outdated');
      this.#afterGrace(run, () => this.review());
    }
  }

  /** Abandons the outdated runs that have been notified again. */
  review(): void {
    for (const run of this.#runs) {
      const { state, receipt } = run.note;
      if (state !== 'outdated' || receipt === undefined || this.clock.elapsed() - run.startedAt < graceMs) continue;
      if (this.notifications.isOwedAgain(run.note, receipt)) this.#setState(run, 'abandoned');
    }
  }

  /** Whether the step must wait before it is even looked at: its abandoned run is being killed, or is the same command. */
  blocks(step: Step): boolean {
    if (!step.isCommand) return false;
    return this.#abandonedAs(step).some((run) => run.note.stoppable || (!step.revert && this.#awaits(step, run)));
  }

  /**
   * The step's command is to run now. True if it must not, since an abandoned run of it goes on. The step then waits for
   * that run, except that a last run is dropped: the rollback would have to wait with it.
   */
  postpones(step: Step, receipt: number | undefined): boolean {
    const runs = this.#abandonedAs(step).filter(
      ({ note }) => note.invocation && !note.isHandler && invokes(step, note.invocation),
    );
    if (runs.length === 0) return false;
    if (step.revert) this.notifications.delivered(step, receipt);
    else for (const run of runs) run.waiting.add(step);
    this.scheduler.mark(step, 'due');
    return true;
  }

  /** A check or a guard may hang on what another policy's abandoned revision did, and would then hang until its timeout. */
  #lookAgainLater(batch: Batch): void {
    const { batches, isWaking } = this.scheduler;
    if (batch.changing || !batches.includes(batch)) return;
    const namespace = batch.steps[0]?.lane.namespace;
    const isReverting = batches.some(
      (each) => each.steps[0]?.lane.namespace === namespace && !this.#outdated.has(each),
    );
    if (isWaking || isReverting) {
      this.#after(pollMs, () => this.#lookAgainLater(batch));
      return;
    }
    batch.abort.abort();
    for (const step of batch.steps) this.scheduler.mark(step, 'due');
  }

  #awaits(step: Step, { note, waiting }: Run): boolean {
    return waiting.has(step) || (!note.isHandler && specOf(step) === note.spec);
  }

  /** A later revision may want an abandoned command back, and then the host waits for it after all. */
  #isLeftAlone(run: Run | undefined): boolean {
    return run?.note.state === 'abandoned' && !this.#stepsLike(run.note).some((step) => this.#awaits(step, run));
  }

  #abandonedAs({ id, lane }: Step): Run[] {
    return [...this.#runs].filter(
      ({ note }) => note.state === 'abandoned' && note.resource === id && note.namespace === lane.namespace,
    );
  }

  #stepsLike({ namespace, resource }: Named): Step[] {
    return this.scheduler.plan.live.inNamespace(namespace, resource);
  }

  /** Whether the command is owed another run after this one, which may have read the files of the abandoned revision. */
  #repeats(note: CommandNote): boolean {
    return note.receipt !== undefined && this.#stepsLike(note).some(({ once }) => !once);
  }

  #setState(run: Run, state: CommandNote['state']): void {
    if (run.note.state === 'abandoned') return;
    run.note.state = state;
    this.#save(run);
    if (state !== 'abandoned') return;
    this.#mayHang.add(`${run.note.namespace} ${run.note.resource}`);
    run.letGo();
    this.scheduler.wake();
  }

  #save({ pid, note }: Run): void {
    if (pid === undefined) return;
    this.pidFiles?.annotate(pid, note);
    if (note.state === 'abandoned') this.pidFiles?.release(pid);
  }

  /** What an abandoned command did may matter to the guards of the one that has its id now. */
  #end(run: Run): void {
    this.#runs.delete(run);
    if (run.note.state !== 'abandoned') return;
    for (const step of this.#stepsLike(run.note)) this.scheduler.mark(step);
    this.scheduler.wake();
  }

  /** Watches an earlier agent's process until it ends, and stops it as that agent would have. */
  #follow(run: Run, orphan: Orphan<CommandNote>, unlist: Cancel): void {
    let stoppedAt: number | undefined;
    const poll = (): void => {
      const status = orphan.poll();
      const isAbandoned = run.note.state === 'abandoned';
      if (status === 'running') {
        if (isAbandoned && run.note.stoppable) {
          if (stoppedAt === undefined) orphan.signal('SIGTERM');
          stoppedAt ??= this.clock.elapsed();
          if (this.clock.elapsed() - stoppedAt > limits.commandKillGraceMs) orphan.signal('SIGKILL');
        }
        this.#after(pollMs, poll);
        return;
      }
      if (stoppedAt !== undefined) orphan.signal('SIGKILL');
      else if (isAbandoned && status === 'ended' && this.#repeats(run.note)) {
        const targets = this.notifications.raise(this.scheduler.plan, [repeatOf(run.note)]);
        for (const target of targets) this.scheduler.mark(target, 'due');
      }
      unlist();
      this.#end(run);
    };
    poll();
  }

  #afterGrace({ startedAt }: { startedAt: number }, action: () => void): void {
    const leftMs = startedAt + graceMs - this.clock.elapsed();
    // A timer may fire a little early.
    if (leftMs > 0) this.#after(Math.ceil(leftMs), () => this.#afterGrace({ startedAt }, action));
    else action();
  }

  #after(ms: number, action: () => void): void {
    const cancel = this.clock.after(ms, () => {
      this.#atStop.delete(cancel);
      action();
    });
    this.#atStop.add(cancel);
  }
}
