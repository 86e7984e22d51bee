import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { ProviderContext } from '../provider.ts';
import type { Checkout } from './checkout.ts';

const minuteMs = 60_000;

/** Asks servers where branches stand, but not for every event in a folder that is busy. */
export class BranchTips {
  readonly #recent = new Map<string, { since: number; count: number; tip?: string }>();

  /** Undefined if the server can't be reached: then the checkout stays at what was last fetched. */
  async of(checkout: Checkout, branch: string, { clock, log }: ProviderContext): Promise<string | undefined> {
    for (const [key, { since }] of this.#recent) if (clock.elapsed() - since >= minuteMs) this.#recent.delete(key);
    const key = `${checkout.place.realPath}\0${branch}`;
    const recent = this.#recent.get(key) ?? { since: clock.elapsed(), count: 0 };
    this.#recent.set(key, recent);
    if (recent.count++ >= limits.branchLookUpsPerMinute) return recent.tip;
    recent.tip = await checkout.tipOf(branch).catch((error: unknown) => {
      log.warn({ folder: checkout.place.path }, `Can't tell whether the branch has moved. ${messageOf(error)}`);
      return undefined;
    });
    return recent.tip;
  }

  /** After a fetch, the checkout knows better than the last answer. */
  forget(checkout: Checkout, branch: string): void {
    this.#recent.delete(`${checkout.place.realPath}\0${branch}`);
  }
}
