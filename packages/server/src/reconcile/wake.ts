import type { Clock } from '@trueup/shared/clock';
import type { Condition } from '../store/hosts/blocked.ts';
import type { StoreOf } from '../store/store.ts';
import { type CompileDeps, CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** Judges the conditions that may have changed, and marks dirty only the hosts whose entry is now wrong. */
export async function wakeWaiting(deps: CompileDeps & { store: StoreOf<'blocked' | 'dirty'> }): Promise<void> {
  const stale = await deps.store.blocked.staleConditions();
  if (stale.length === 0) return;
  const pass = await CompilePass.begin(deps);
  const waits = new Waits(pass);
  const outdated = new Map<string, Condition | undefined>();
  for (const { token, namespace, revision, waitsFor, reason } of stale.map(({ condition }) => condition)) {
    const unmet = await waits.unmet(await pass.revision(namespace, revision), waitsFor);
    if (unmet?.reason !== reason) outdated.set(token, unmet);
  }
  await deps.store.write(async (tx) => {
    for (const { condition, ticket } of stale) {
      const { token } = condition;
      if (outdated.has(token)) await tx.dirty.markWaiting(token);
      await tx.blocked.markJudged(token, ticket, outdated.get(token));
    }
    await tx.blocked.dropUnusedConditions();
  });
}

export async function wakeExpiredHolds({ store, clock }: { store: StoreOf<'dirty'>; clock: Clock }): Promise<void> {
  const now = Math.round(clock.now());
  if (await store.dirty.hasExpiredHolds(now)) await store.write((tx) => tx.dirty.markExpiredHolds(now));
}
