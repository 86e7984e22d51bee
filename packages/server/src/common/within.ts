import type { Cancel, Clock } from '@trueup/shared/clock';

/** Resolves with nothing if `work` takes longer. The work goes on. */
export function within<Result>(clock: Clock, ms: number, work: Promise<Result>): Promise<Result | undefined> {
  let cancel: Cancel;
  const late = new Promise<undefined>((resolve) => {
    cancel = clock.after(ms, () => resolve(undefined));
  });
  return Promise.race([work, late]).finally(() => cancel());
}
