import type { Enforcer } from '@trueup/agent/engine/enforcer';
import type { CatalogRef, Hold } from '@trueup/shared/protocol/catalog';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { Operation } from '@trueup/shared/protocol/report';
import { notified } from '../sites.ts';
import type { Message } from '../world/describe-message.ts';
import type { Oracle } from './oracle.ts';
import { follow, isAskedFor, leftBehind, nothingToUndo, type Removal, type Undoing } from './removals.ts';
import type { Wished } from './wishes.ts';

/** The name under which the machine knows the command of an operation. */
export function commandOf({ namespace, diff = '' }: Operation): string {
  return diff.slice('$ '.length) + (namespace === 'team' ? ' for team' : '');
}

interface OnceRun {
  /** `hosts retry` had been used up to this catalog when it began. */
  retryAt: number;
  /** The agent ended before it could tell the outcome. */
  outcome: 'open' | 'told' | 'interrupted';
  isRetried: boolean;
  isInJournal: boolean;
}

/** The part of what a witness knows that goes back with a snapshot of its machine. */
export interface Memory {
  held?: CatalogRef;
  /** By command: the number of the change that owes it a run, and its policy. */
  owed: Map<string, { change: number; policy: string }>;
  /** Commands that were owed when the host was resynced to a store that had no revision yet. */
  dropped: Set<string>;
  runs: Map<string, OnceRun>;
  undoing: Undoing;
}

const emptyMemory = (): Memory => ({ owed: new Map(), dropped: new Set(), runs: new Map(), undoing: nothingToUndo() });

/** Watches one machine from outside its agent, for invariants 1 to 4 and 8. */
export class Witness {
  /** Calls of a provider that are under way. */
  calls = 0;
  /** The ids under which changes were made, since the journal was last lost. */
  readonly changes = new Set<string>();
  /** The holds of every catalog that the agent has had. */
  readonly holdsTaken = new Set<Hold>();
  hasLostHistory = false;
  #memory = emptyMemory();
  #engine: Enforcer | undefined;
  #hasChanged = false;
  #retryAt = 0;
  #changeCount = 0;
  /** The commands that the store had a record of, when it welcomed this process. */
  #onServer: Set<string> | undefined;
  #isOffline = false;

  constructor(
    private readonly oracle: Oracle,
    private readonly label: string,
  ) {}

  get owed(): string[] {
    return [...this.#memory.owed.keys()];
  }

  /** The wish behind the catalog that the agent holds. */
  get wished(): Wished {
    this.#hasChanged = true;
    this.check();
    return this.oracle.history.at(this.#memory.held?.id);
  }

  get hasUnconfirmedPolicy(): boolean {
    return this.#memory.undoing.unconfirmed.size > 0;
  }

  /** True once for each notification that was dropped so. */
  takeDropped(command: string): boolean {
    return this.#memory.dropped.delete(command);
  }

  hasRun(command: string): boolean {
    return this.#memory.runs.has(command);
  }

  /** Whether the agent may do that now. A new catalog doesn't stop a change that is under way. */
  mayRemove(how: Removal, path: string): boolean {
    return isAskedFor(how, path, this.wished, this.#memory.undoing);
  }

  made(path: string, policy: string | undefined): void {
    this.#memory.undoing.made.set(path, policy);
  }

  leftBehind(files: Map<string, string>): string | undefined {
    return leftBehind(files, this.wished, this.#memory.undoing);
  }

  memory(): Memory {
    return structuredClone(this.#memory);
  }

  /** The journal is now an older one, or none. What ran since then has still run. */
  rewind(memory = emptyMemory()): void {
    const lost = [...this.#memory.runs].map(([command, run]) => [command, { ...run, isInJournal: false }] as const);
    this.#memory = structuredClone({ ...memory, runs: new Map([...lost, ...memory.runs]) });
    this.changes.clear();
    this.hasLostHistory = true;
    this.oracle.plans.disturb();
    this.agentDied();
  }

  agentStarted(): void {
    this.calls = 0;
    this.#onServer = undefined;
    this.#isOffline = false;
  }

  agentDied(): void {
    this.#engine = undefined;
    for (const run of this.#memory.runs.values()) if (run.outcome === 'open') run.outcome = 'interrupted';
  }

  watch(engine: Enforcer): void {
    const { acknowledge, offline } = engine;
    this.#engine = engine;
    this.#hasChanged = true;
    engine.onChange(() => {
      this.#hasChanged = true;
    });
    engine.offline = () => {
      this.#isOffline = true;
      offline.call(engine);
    };
    engine.acknowledge = (ids) => {
      this.oracle.forgottenByAgent(this.label, ids);
      for (const operation of engine.unacknowledged(1000)) {
        const run = this.#memory.runs.get(commandOf(operation));
        if (run && operation.outcome === 'succeeded' && ids.includes(operation.id)) run.outcome = 'told';
      }
      acknowledge.call(engine, ids);
    };
  }

  received(message: Message): void {
    if (message.type === 'welcome') this.#onServer = this.oracle.commandsAtWelcome(message.connection);
  }

  wrote(path: string, operation: string): void {
    const target = notified[path];
    this.#memory.undoing.goingBack.delete(path);
    this.changes.add(operation);
    this.#hasChanged = true;
    if (target) this.#memory.owed.set(target.command, { change: ++this.#changeCount, policy: target.policy });
  }

  /** The returned function is called if the command gets to its end. It pays only what was owed when it began. */
  started(command: string, runsOnce: boolean, operation: string): () => void {
    const { owed, runs } = this.#memory;
    const debt = owed.get(command);
    this.changes.add(operation);
    if (runsOnce) {
      this.check();
      const earlier = runs.get(command);
      if (earlier && !this.#mayRepeat(command, earlier)) this.oracle.broken(4, `${this.label} ran "${command}" again.`);
      runs.set(command, { retryAt: this.#retryAt, outcome: 'open', isRetried: false, isInJournal: true });
    }
    return () => owed.get(command) === debt && void owed.delete(command);
  }

  /** After every step. */
  check(): void {
    const engine = this.#engine;
    if (!engine || !this.#hasChanged) return;
    this.#hasChanged = false;
    const { catalog } = engine.agentReport();
    const { held, runs, undoing } = this.#memory;
    if (held && catalog?.id !== held.id) this.#checkMove(held, catalog);
    if (held && held.version < (this.oracle.sent.get(catalog?.id)?.resyncedAt ?? 0))
      for (const path of undoing.made.keys()) undoing.doubtful.add(path);
    this.#memory.held = catalog;
    for (const hold of this.oracle.sent.get(catalog?.id)?.holds ?? []) this.holdsTaken.add(hold);
    follow(undoing, this.oracle.history.at(catalog?.id));
    for (const { policy, status } of engine.policyReports()) if (status === 'reverted') undoing.unconfirmed.add(policy);
    this.#retryAt = this.oracle.sent.get(catalog?.id)?.retryAt ?? 0;
    for (const run of runs.values()) run.isRetried ||= this.#retryAt !== 0 && this.#retryAt !== run.retryAt;
    if (this.#memory.owed.size > 0) this.#checkOwed(engine);
  }

  /** A higher number is not enough: a store that never issued what the host holds would undo it unawares. */
  #checkMove(from: CatalogRef, to: CatalogRef | undefined): void {
    const move = `${this.label} went from catalog ${from.version} to ${to?.version}`;
    if (!to || to.version <= from.version) this.oracle.broken(1, `${move}.`);
    else if (!this.oracle.sent.get(to.id)?.known.some((issued) => issued.has(from.id))) {
      this.oracle.broken(1, `${move}, which is from another history, with no resync.`);
    }
  }

  #checkOwed(engine: Enforcer): void {
    const reports = engine.policyReports();
    const { targets } = this.oracle.history.at(this.#memory.held?.id);
    for (const [command, { policy }] of this.#memory.owed) {
      const status = reports.find((report) => policyKey(report) === policy)?.status;
      // A notification is dropped when its target leaves the catalog.
      if (status === undefined) {
        this.#memory.owed.delete(command);
        if (!targets.default) this.#memory.dropped.add(command);
      } else if (status === 'converged' && this.calls === 0) {
        this.oracle.broken(
          3,
          `${this.label} calls ${policy} converged, but "${command}" has not run since its change.`,
        );
      }
    }
  }

  #mayRepeat(command: string, earlier: OnceRun): boolean {
    if (earlier.isRetried && (earlier.outcome === 'interrupted' || !earlier.isInJournal)) return true;
    if (earlier.isInJournal) return false;
    // Offline, an agent enforces what it holds. It can't know that it came back from a snapshot.
    return this.#onServer ? !this.#onServer.has(command) : this.#isOffline;
  }
}
