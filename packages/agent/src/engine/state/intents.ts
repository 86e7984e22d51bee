import type { Clock } from '@trueup/shared/clock';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal, Table } from '../../journal/journal.ts';
import type { Intent } from '../../journal/records.ts';
import type { Step } from '../plan/step.ts';
import type { OnceMemory } from './once-memory.ts';

const interrupted = 'The agent stopped while this was under way.';

type Outcome = Pick<Operation, 'outcome' | 'message' | 'remember'>;

/** Operations from their intent to their outcome, also across a crash. */
export class Intents {
  readonly #intents: Table<Intent>;
  /** Keys of the intents that this process is carrying out. */
  readonly #underWay = new Set<string>();

  constructor(
    journal: Journal,
    private readonly clock: Clock,
    private readonly once: OnceMemory,
    private readonly onOperation: (operation: Operation) => void,
  ) {
    this.#intents = journal.table('intents');
  }

  /** What an earlier try at this version left. */
  of(step: Step): Intent | undefined {
    const intent = this.#intents.rows.size > 0 ? this.#intents.get(step.key) : undefined;
    return intent?.operation.version === step.version ? intent : undefined;
  }

  describe(step: Step, change: Pick<Operation, 'action' | 'cause' | 'diff' | 'once'>): Intent['operation'] {
    const { lane, id: resource, version } = step;
    const earlier = this.of(step);
    const id = earlier && !earlier.failed ? earlier.operation.id : this.clock.id();
    const at = Math.max(0, Math.round(this.clock.now()));
    return { id, namespace: lane.namespace, policy: lane.policy, resource, version, at, ...change };
  }

  begin(step: Step, intent: Intent): void {
    this.#underWay.add(step.key);
    this.#intents.set(step.key, intent);
  }

  /** Ends it, and leaves `rest` in its place. */
  end(step: Step, rest?: Intent): void {
    this.#underWay.delete(step.key);
    this.#intents.set(step.key, rest);
  }

  report(operation: Intent['operation'], outcome: Outcome): void {
    const { once } = operation;
    if (once && (outcome.outcome === 'succeeded' || outcome.outcome === 'unknown')) {
      this.once.record(once, outcome.outcome);
    }
    this.onOperation(Object.assign({}, operation, outcome));
  }

  /** A revert that can't be done. */
  reportKept(step: Step, message: string): void {
    const operation = this.describe(step, { action: 'unknown', cause: 'revert' });
    // A change that is still under way needs its id, since a store takes only one outcome for each.
    const id = this.#underWay.has(step.key) ? this.clock.id() : operation.id;
    this.report({ ...operation, id }, { outcome: 'kept', message });
  }

  /** The step needs no change, so the one that a crash interrupted has been made, where observing can tell. */
  foundDone(step: Step): void {
    const intent = this.of(step);
    if (!intent) return;
    this.end(step);
    if (intent.failed) return;
    const isSeen = step.provider?.kind !== 'command';
    const operation = { ...intent.operation, once: undefined };
    this.report(operation, isSeen ? { outcome: 'succeeded' } : { outcome: 'unknown', message: interrupted });
  }

  /** After a start. Gives the interrupted changes, whose notifications are now owed. */
  recover(): Intent[] {
    const pending = [...this.#intents.rows].filter(([, intent]) => !intent.failed);
    for (const [key, intent] of pending) {
      if (intent.unrepeatable) {
        this.#intents.delete(key);
        this.report(intent.operation, { outcome: 'unknown', message: interrupted });
      } else if (intent.notifies) this.#intents.set(key, { ...intent, notifies: undefined });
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
}
