import { limits } from '@trueup/shared/limits';
import type { Journal, Table } from '../../journal/journal.ts';
import type { AbandonedOutput } from '../../journal/records.ts';
import { invocationOf, invokes } from '../plan/invocations.ts';
import type { Step } from '../plan/step.ts';
import { owedKey } from './notifications.ts';

type Output = AbandonedOutput['remember'];

/**
 * The output of an abandoned command stays out of the store, where it would change the restored revision. But the
 * command has run, and may not run again if a later revision brings it back. So the journal keeps the output for that.
 */
export class AbandonedOutputs {
  readonly #outputs: Table<AbandonedOutput>;

  constructor(journal: Journal) {
    this.#outputs = journal.table('abandonedOutputs');
  }

  keep(step: Step, remember: Output): void {
    const invocation = invocationOf(step);
    if (invocation) this.#outputs.set(owedKey(step), { invocation, remember });
    for (const key of [...this.#outputs.rows.keys()].slice(0, -limits.abandonedOutputs)) this.#outputs.delete(key);
  }

  /** What was kept of this step's command. */
  of(step: Step): Output | undefined {
    const kept = this.#outputs.rows.size > 0 && step.isCommand ? this.#outputs.get(owedKey(step)) : undefined;
    if (!kept || step.revert || !step.enforce || !invokes(step, kept.invocation)) return undefined;
    return { ...kept.remember, sensitive: kept.remember.sensitive || step.resource.sensitive };
  }

  /** Gives that, and forgets it. */
  take(step: Step): Output | undefined {
    const output = this.of(step);
    if (output) this.#outputs.delete(owedKey(step));
    return output;
  }
}
