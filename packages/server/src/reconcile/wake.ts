import type { Core } from '../core.ts';
import type { Condition } from '../store/blocked.ts';
import { CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** Judges the conditions that may have changed, and marks dirty only the hosts whose entry is now wrong. */
export async function wakeWaiting(core: Core): Promise<void> {
  const stale = await core.store.blocked.staleConditions();
  if (stale.length === 0) return;
  const pass = await CompilePass.begin(core);
  const waits = new Waits(pass);
  const outdated = new Map<string, Condition | undefined>();
  for (const { token, namespace, revision, waitsFor, reason } of stale.map(({ condition }) => condition)) {
    const unmet = await waits.unmet(await pass.revision(namespace, revision), waitsFor);
    if (unmet?.reason !== reason) outdated.set(token, unmet);
  }
  await core.store.write(async (tx) => {
    for (const { condition, ticket } of stale) {
      const { token } = condition;
      if (outdated.has(token)) await tx.dirty.markWaiting(token);
      await tx.blocked.markJudged(token, ticket, outdated.get(token));
    }
    await tx.blocked.dropUnusedConditions();
  });
}

export async function wakeExpiredHolds({ store, clock }: Core): Promise<void> {
  const now = Math.round(clock.now());
  if (await store.dirty.hasExpiredHolds(now)) await store.write((tx) => tx.dirty.markExpiredHolds(now));
}
