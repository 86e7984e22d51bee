import type { Pruned } from '@trueup/shared/api/operating';
import { limits } from '@trueup/shared/limits';
import type { Core } from '../core.ts';
import { pruneLog, pruneOlder } from './prune-by-age.ts';
import { pruneBlobs, pruneSecrets, readSiteNeeds } from './prune-contents.ts';
import { pruneHistory, prunePolicies, pruneRevisions, readHostNeeds } from './prune-history.ts';
import { retentionOf } from './retention.ts';
import { Sweep } from './sweep.ts';

const firstPassMs = 60_000;
const passEveryMs = 3_600_000;

const events = { table: 'events', key: 'id', time: 'at' } as const;
const operations = { table: 'operations', key: 'position', time: 'stored_at' } as const;
const audit = { table: 'audit', key: 'id', time: 'at' } as const;
const plans = { table: 'plans', key: 'id', time: 'created_at' } as const;
const joinTokens = { table: 'join_tokens', key: 'id', time: 'expires_at' } as const;
const claims = { table: 'claims', key: 'key', time: 'claimed_at' } as const;

/** Removes what is past its time and what nothing needs. It may run beside any other work, and beside itself. */
export async function prune(core: Core): Promise<Pruned> {
  const keep = retentionOf(core.tuning.retention);
  const sweep = new Sweep(core);
  await pruneOlder(sweep, claims, limits.claimMs);
  const byAge = {
    events: await pruneLog(sweep, events, keep.eventsMs, limits.storedEvents),
    operations: await pruneLog(sweep, operations, keep.operationsMs, limits.storedOperations),
    // No number of new entries may push an old one out.
    audit: await pruneLog(sweep, audit, keep.auditMs, Number.MAX_SAFE_INTEGER),
    plans: await pruneOlder(sweep, plans, keep.plansMs),
    joinTokens: await pruneOlder(sweep, joinTokens, limits.expiredJoinTokenMs),
  };

  const hosts = await readHostNeeds(sweep);
  const history = { history: 0, revisions: 0, policies: await prunePolicies(sweep, hosts) };
  for (const namespace of hosts.namespaces) {
    history.history += await pruneHistory(sweep, namespace.name, keep.history);
    history.revisions += await pruneRevisions(sweep, namespace, hosts);
  }

  const sites = await readSiteNeeds(sweep);
  const contents = { files: await pruneBlobs(sweep, sites), secretVersions: await pruneSecrets(sweep, sites) };
  const pruned = { ...byAge, ...history, ...contents };
  if (Object.values(pruned).some((count) => count > 0)) core.log.info({ pruned }, 'Retention removed old data.');
  return pruned;
}

/** A background task. A pass that fails waits its turn like any other. */
export function pruneNowAndThen(core: Core): () => Promise<number> {
  let dueAt = core.clock.elapsed() + firstPassMs;
  return async () => {
    if (core.clock.elapsed() >= dueAt) {
      dueAt = core.clock.elapsed() + passEveryMs;
      await prune(core).catch((error: unknown) => {
        if (!core.signal.aborted) throw error;
      });
    }
    return dueAt - core.clock.elapsed();
  };
}
