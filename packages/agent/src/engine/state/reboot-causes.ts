import { sha256 } from '@trueup/shared/digest';
import { limits } from '@trueup/shared/limits';
import type { Table } from '../../journal/journal.ts';
import type { RebootCause } from '../../journal/records.ts';
import type { Difference } from '../../providers/provider.ts';
import type { Lane, Step, Vertex } from '../plan/step.ts';

const advice = 'To reboot it again, use "trueup hosts retry".';
const stillRequired = 'The system still requires a reboot after one, so the host is not rebooted again for that.';
const notifiedAgain = 'The reboot undid a change, whose repair asks for another. The host is not rebooted for that.';
const tooOften = `The host was rebooted ${limits.rebootsInARow} times in a row with no new revision of its policies.`;

/** Unlike the step's own key, it is the same once the resource has left and stays only for the notifications of reverts. */
export const keyOf = ({ lane, id }: Step): string => `${lane.key} ${id}`;

const lanesBefore = ({ before }: Vertex): Lane[] => before.flatMap(({ from }) => from.step?.lane ?? lanesBefore(from));

/** Stands for the digests, or the revisions, of the step's own policy and those of its notifiers. */
function policiesOf(step: Step, part: 'digest' | 'revision'): string {
  const lanes = [step.lane, ...lanesBefore(step.vertex)];
  return sha256([...new Set(lanes.map(({ key, enforced }) => `${key} ${enforced?.[part]}`))].sort().join());
}

/** A system gives its own reason. A notification gives none, so the policies that it may come from stand for one. */
const causeOf = (step: Step, { diff }: Difference): string =>
  sha256(step.reboot?.onlyIfNotified ? diff + policiesOf(step, 'digest') : diff);

/** Remembers what each resource last rebooted the host for, so that a cause which no reboot cures makes no loop. */
export class RebootCauses {
  constructor(
    private readonly causes: Table<RebootCause>,
    private readonly now: () => number,
  ) {}

  /** Why the step must not reboot the host for this difference, if it must not. */
  refusalOf(step: Step, difference: Difference): string | undefined {
    const [last, cause] = [this.causes.get(keyOf(step)), causeOf(step, difference)];
    if (last?.uncured === cause) {
      return `${last.failure ?? (step.reboot?.onlyIfRequired ? stillRequired : notifiedAgain)} ${advice}`;
    }
    if (!last) return undefined;
    if (this.#inARow(step) < limits.rebootsInARow) {
      // Its cause has changed since. If the earlier one returns, as by a rollback, the last reboot is not to blame.
      if (last.uncured) this.causes.set(keyOf(step), { ...last, uncured: undefined, failure: undefined });
      return undefined;
    }
    this.causes.set(keyOf(step), { ...last, uncured: cause, failure: tooOften });
    return `${tooOften} ${advice}`;
  }

  /** The host is about to go down for these steps. The result takes that back. */
  rebooting(wanted: { step: Step; difference: Difference }[]): () => void {
    const earlier = new Map(wanted.map(({ step }) => [keyOf(step), this.causes.get(keyOf(step))]));
    const records = wanted.map(({ step, difference }): [string, RebootCause] => [
      keyOf(step),
      {
        uncured: causeOf(step, difference),
        revisions: policiesOf(step, 'revision'),
        at: this.now(),
        inARow: this.#inARow(step) + 1,
      },
    ]);
    for (const [key, record] of records) this.causes.set(key, record);
    return () => {
      for (const [key, record] of earlier) this.causes.set(key, record);
    };
  }

  /** The reboot didn't happen. It isn't tried again by itself, since whatever stopped it may have left the host half down. */
  failed(key: string, failure: string): void {
    const last = this.causes.get(key);
    if (last) this.causes.set(key, { ...last, failure });
  }

  /** The step asks for no reboot now. */
  cured(step: Step): void {
    const last = this.causes.get(keyOf(step));
    if (!last) return;
    if (this.#inARow(step) === 0) this.causes.delete(keyOf(step));
    else if (last.uncured) this.causes.set(keyOf(step), { ...last, uncured: undefined, failure: undefined });
  }

  forgetAll(): void {
    for (const key of this.causes.rows.keys()) this.causes.delete(key);
  }

  /** Only a new revision starts the count again. A new digest may come from a fact that each boot changes. */
  #inARow(step: Step): number {
    const last = this.causes.get(keyOf(step));
    return last?.revisions === policiesOf(step, 'revision') && this.now() - last.at < limits.rebootRowMs
      ? last.inARow
      : 0;
  }
}
