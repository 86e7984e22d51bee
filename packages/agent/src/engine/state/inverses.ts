import { messageOf } from '@trueup/shared/errors';
import type { ManagedBlobs } from '../../journal/blob-store.ts';
import { type Table, unwritable } from '../../journal/journal.ts';
import type { Inverse, Replaced } from '../../journal/records.ts';
import { Failure, type ProviderContext } from '../../providers/provider.ts';
import type { Step } from '../plan/step.ts';
import type { Redaction } from './redaction.ts';

/** What changes replace, kept so that a revert can put it back. */
export class Inverses {
  constructor(
    private readonly replaced: Table<Replaced>,
    private readonly blobs: ManagedBlobs,
    private readonly redaction: Redaction,
  ) {}

  /** Asks the provider for the inverses that the journal lacks. The files that they name are durable when it resolves. */
  async capture(
    changes: { step: Step; observed: unknown }[],
    context: ProviderContext,
  ): Promise<Map<Step, Inverse | Failure>> {
    const inverses = new Map<Step, Inverse | Failure>();
    for (const { step, observed } of changes.filter(({ step }) => !this.#isSaved(step))) {
      try {
        const spec = await step.provider?.inverse(step.resource, observed, context);
        const sensitive = this.redaction.hides(step) || undefined;
        const isForLevel = step.hasNewLevel || undefined;
        inverses.set(step, { version: step.version, revision: step.entry?.revision, isForLevel, spec, sensitive });
      } catch (error) {
        inverses.set(step, new Failure(`What it would replace can't be saved: ${messageOf(error)}`));
      }
    }
    await this.blobs.flush().catch((error) => Promise.reject(unwritable(error)));
    return inverses;
  }

  /** Journals the inverse, if there is one. Gives the record from before, for `restore`. */
  save({ identity }: Step, inverse: Inverse | undefined): Replaced | undefined {
    const earlier = this.replaced.get(identity);
    if (inverse) this.replaced.set(identity, earlier ? { ...earlier, last: inverse } : { first: inverse });
    return earlier;
  }

  /** The change was not made after all. The record of a step that has left is no longer its own to change. */
  restore(step: Step, earlier: Replaced | undefined): void {
    if (!step.retired) this.replaced.set(step.identity, earlier);
  }

  #isSaved({ identity, version, hasNewLevel }: Step): boolean {
    const replaced = this.replaced.get(identity);
    const latest = replaced?.last ?? replaced?.first;
    return latest?.version === version && (!hasNewLevel || latest.isForLevel === true);
  }
}
