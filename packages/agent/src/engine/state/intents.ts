import type { Clock } from '@trueup/shared/clock';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal, Table } from '../../journal/journal.ts';
import type { Intent } from '../../journal/records.ts';
import type { Difference } from '../../providers/provider.ts';
import type { Plan } from '../plan/plan.ts';
import type { Step } from '../plan/step.ts';
import type { OnceMemory } from './once-memory.ts';
import type { Redaction } from './redaction.ts';

const interrupted = 'The agent stopped while this was under way.';
const ranEarlier = 'It ran to its end after a rollback, and is not run again. Its output is remembered now.';

type Outcome = Pick<Operation, 'outcome' | 'message' | 'remember'>;

/** A change that has its intent in the journal. */
export interface Attempt {
  intent: Intent;
  /** The intent that it replaced, which comes back if the change is not made after all. */
  earlier: Intent | undefined;
  /** Decided beforehand: a new catalog may end the redaction while the change is under way. */
  hidden: boolean;
}

/** A write-ahead log of changes. Each gets an intent before it starts, so it is reported even if a crash interrupts it. */
export class Intents {
  readonly #intents: Table<Intent>;
  /** Keys of the intents that this process is carrying out. */
  readonly #underWay = new Set<string>();

  constructor(
    journal: Journal,
    private readonly clock: Clock,
    private readonly once: OnceMemory,
    private readonly redaction: Redaction,
    private readonly onOperation: (operation: Operation) => void,
  ) {
    this.#intents = journal.table('intents');
  }

  begin(plan: Plan, step: Step, { action, diff }: Difference, cause: Operation['cause'], notified: boolean): Attempt {
    const earlier = this.#earlierOf(step);
    const shown = this.redaction.diff(step, diff) || undefined;
    const operation = this.#describe(step, { action, cause, diff: shown, once: this.once.nameOf(step) });
    const notifies = plan.notifiedBy(step);
    const intent: Intent = {
      operation,
      work: earlier?.work ?? operation.id,
      notifies: notifies.length > 0 ? notifies : undefined,
      path: notifies.length > 0 ? step.changedFile : undefined,
      unrepeatable: (step.once && !step.once.idempotent && !notified) || undefined,
    };
    this.#underWay.add(step.key);
    this.#intents.set(step.key, intent);
    return { intent, earlier, hidden: this.redaction.hides(step) };
  }

  /** For a change that is journalled elsewhere, and so has no intent. */
  operationOf(step: Step, { action, diff }: Difference, cause: Operation['cause']): Intent['operation'] {
    return this.#describe(step, { action, cause, diff: this.redaction.diff(step, diff) || undefined });
  }

  /** Ends the step's intent, and leaves `rest` in its place. */
  end(step: Step, rest?: Intent): void {
    this.#underWay.delete(step.key);
    this.#intents.set(step.key, rest);
  }

  /** Files the intent under its operation's id, so that another step with the same key can begin beside it. */
  abandon(step: Step, attempt: Attempt, repeats: boolean): void {
    const { id } = attempt.intent.operation;
    this.end(step);
    attempt.intent = { ...attempt.intent, repeats: repeats || undefined };
    this.#underWay.add(id);
    this.#intents.set(id, attempt.intent);
  }

  endAbandoned({ intent }: Attempt, outcome: Outcome): void {
    this.#underWay.delete(intent.operation.id);
    this.#intents.delete(intent.operation.id);
    this.report(intent.operation, outcome);
  }

  /** Puts in the store what the step's command gave when it ran as an abandoned one. */
  reportOutput(step: Step, remember: Operation['remember']): void {
    const operation = { ...this.#describe(step, { action: 'update', cause: 'catalog' }), id: this.clock.id() };
    this.report(operation, { outcome: 'succeeded', message: ranEarlier, remember });
  }

  report(operation: Intent['operation'], outcome: Outcome): void {
    const { once } = operation;
    if (once && (outcome.outcome === 'succeeded' || outcome.outcome === 'unknown')) {
      this.once.record(once, outcome.outcome);
    }
    this.onOperation(Object.assign({}, operation, outcome));
  }

  /** Reports a revert that can't be done. */
  reportKept(step: Step, message: string): void {
    const operation = this.#describe(step, { action: 'unknown', cause: 'revert' });
    // A change that is still under way needs its id, since a store takes only one outcome for each.
    const id = this.#underWay.has(step.key) ? this.clock.id() : operation.id;
    this.report({ ...operation, id }, { outcome: 'kept', message });
  }

  /** The step needs no change. So a change that a crash interrupted was made, though of a command that can't be told. */
  foundDone(step: Step): void {
    const intent = this.#earlierOf(step);
    if (!intent) return;
    this.end(step);
    if (intent.failed) return;
    const operation = { ...intent.operation, once: undefined };
    this.report(operation, step.isCommand ? { outcome: 'unknown', message: interrupted } : { outcome: 'succeeded' });
  }

  /** After a start. Gives the interrupted changes, whose notifications are now owed. */
  recover(): Intent[] {
    const pending = [...this.#intents.rows].filter(([, intent]) => !intent.failed);
    for (const [key, intent] of pending) {
      if (intent.unrepeatable) {
        this.#intents.delete(key);
        this.report(intent.operation, { outcome: 'unknown', message: interrupted });
      } else if (intent.notifies || intent.repeats) {
        this.#intents.set(key, { ...intent, notifies: undefined, repeats: undefined });
      }
    }
    return pending.map(([, intent]) => intent);
  }

  /** Closes the intents that no step will look at again. */
  keepOnly(steps: Step[]): void {
    if (this.#intents.rows.size === 0) return;
    const versions = new Map(steps.map((step) => [step.key, step.version]));
    for (const [key, { operation, failed }] of this.#intents.rows) {
      if (this.#underWay.has(key) || versions.get(key) === operation.version) continue;
      this.#intents.delete(key);
      if (!failed) this.report({ ...operation, once: undefined }, { outcome: 'unknown', message: interrupted });
    }
  }

  /** What an earlier try at this version left. */
  #earlierOf(step: Step): Intent | undefined {
    const intent = this.#intents.rows.size > 0 ? this.#intents.get(step.key) : undefined;
    return intent?.operation.version === step.version ? intent : undefined;
  }

  #describe(step: Step, change: Pick<Operation, 'action' | 'cause' | 'diff' | 'once'>): Intent['operation'] {
    const { lane, id: resource, version } = step;
    const earlier = this.#earlierOf(step);
    const id = earlier && !earlier.failed ? earlier.operation.id : this.clock.id();
    const at = Math.max(0, Math.round(this.clock.now()));
    return { id, namespace: lane.namespace, policy: lane.policy, resource, version, at, ...change };
  }
}
