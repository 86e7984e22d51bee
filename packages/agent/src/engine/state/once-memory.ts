import { createHmac } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { Catalog } from '@trueup/shared/protocol/catalog';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import { onceKeys } from '@trueup/shared/protocol/once';
import type { Journal, Table } from '../../journal/journal.ts';
import type { OnceState } from '../../journal/records.ts';
import type { Step } from '../plan/step.ts';
import { isRetried } from './catalogs.ts';

/** Which run-once commands have run. */
export class OnceMemory {
  readonly #states: Table<OnceState>;
  readonly #interruptions: Table<string>;
  readonly #keys: Table<string>;
  readonly #digestKey: string;

  constructor(
    journal: Journal,
    digestKey: string,
    private readonly newId: () => string,
  ) {
    this.#interruptions = journal.table('interruptions');
    this.#states = journal.table('once');
    this.#keys = journal.table('keys');
    // The first key stays: with another, every sensitive command would run again.
    this.#digestKey = this.#keys.get('digest') ?? digestKey;
  }

  /** The digest under which a run of the step is to be remembered. */
  nameOf(step: Step): string | undefined {
    const [plain, keyed] = this.#names(step);
    if (!keyed || !step.resource.sensitive) return plain;
    this.#keys.set('digest', this.#digestKey);
    return keyed;
  }

  /** Looks under all its names, so that marking a command sensitive doesn't run it again. */
  outcomeOf(step: Step): 'succeeded' | 'unknown' | undefined {
    if (!step.once) return undefined;
    const states = this.#names(step).map((name) => this.#states.get(name));
    if (states.includes('succeeded')) return 'succeeded';
    return states.includes('unknown') || states.includes('inherited') ? 'unknown' : undefined;
  }

  record(name: string, outcome: 'succeeded' | 'unknown'): void {
    this.#set(name, outcome);
  }

  /** The ids by which a retry can name what it is for. */
  interruptions(): string[] {
    return [...this.#interruptions.rows.values()].slice(-limits.reportedInterruptions);
  }

  /** The server goes on saying `unknown` after a retry, so that never replaces what the journal knows. */
  learn(ranOnce: ServerMessages['welcome']['ranOnce']): void {
    for (const { once, outcome } of ranOnce) {
      if (outcome === 'succeeded') this.#set(once, outcome);
      else if (!this.#states.get(once)) this.#set(once, 'inherited');
    }
  }

  /**
   * A retry may have been on its way while the command ran, so it counts only for the interruptions that it names.
   * A retry from an older server names none, and counts for all but what the agent inherited while it was catching up.
   */
  follow(current: Catalog | undefined, catalog: Catalog): void {
    const retried = isRetried(current, catalog);
    const isFresh = retried && catalog.retryAt === catalog.version;
    for (const [name, id] of this.#interruptions.rows) {
      const isMeant = catalog.retried?.includes(id) ?? (isFresh || this.#states.get(name) === 'unknown');
      if (retried && isMeant) this.#set(name, 'retry');
      else this.#states.set(name, 'unknown');
    }
  }

  prune(steps: readonly Step[]): void {
    if (this.#states.rows.size <= limits.rememberedCommands) return;
    const used = new Set(steps.flatMap((step) => this.#names(step)));
    const unused = [...this.#states.rows.keys()].filter((name) => !used.has(name));
    for (const name of unused.slice(0, -limits.rememberedCommands)) this.#set(name, undefined);
  }

  #set(name: string, state: OnceState | undefined): void {
    this.#states.set(name, state);
    this.#interruptions.set(name, state === 'unknown' || state === 'inherited' ? this.newId() : undefined);
  }

  /** The last two have no namespace. Older agents remembered commands so, and those must not run again. */
  #names({ id, once, lane }: Step): string[] {
    if (!once) return [];
    return onceKeys(lane.namespace, id, once.text).flatMap((text) => [
      sha256(text),
      createHmac('sha256', this.#digestKey).update(text).digest('hex'),
    ]);
  }
}
