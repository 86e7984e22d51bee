// Retention keeps the store from growing without end. A pass first removes what is past its age. Then it works like a
// garbage collector: it reads what hosts, history, plans and revisions still need (needs.ts), and removes the policies,
// revisions, files and secret versions that nothing needs. A pass takes no lock, so whatever becomes needed meanwhile
// is protected by a claim (store/claims.ts) or by the namespace's generation.

import type { Pruned } from '@trueup/shared/api/operating';
import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { secretKey } from '../store/claims.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { DatedTable, Expiry, Key } from '../store/retention.ts';
import { type HostNeeds, readHistoryNeeds, readHostNeeds, readSiteNeeds } from './needs.ts';
import { pruneRuns } from './prune-runs.ts';
import type { Retention } from './retention.ts';
import { Sweep } from './sweep.ts';

export interface RetentionDeps {
  store: Sweep['store'];
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  retention: Retention;
}

const firstPassMs = 60_000;
const passEveryMs = 3_600_000;

function pruneExpired(sweep: Sweep, expiry: Expiry): Promise<number> {
  return sweep.remove<Key>(
    (last) => sweep.store.retention.expired(expiry, last),
    (tx, keys) => tx.retention.removeExpired(expiry, keys),
  );
}

function pruneOlder(sweep: Sweep, table: DatedTable, keepMs: number): Promise<number> {
  return pruneExpired(sweep, { table, by: 'time', below: sweep.now - keepMs });
}

/** For a table whose key counts up. The newest row always stays, so that a copy of the store goes on counting from there. */
async function pruneLog(sweep: Sweep, table: DatedTable, keepMs: number, mostRows: number): Promise<number> {
  const { newest, firstSince = newest } = await sweep.store.retention.logBounds(table, sweep.now - keepMs);
  return pruneExpired(sweep, { table, by: 'key', below: Math.max(firstSince, newest - mostRows + 1) });
}

async function pruneRevisions(sweep: Sweep, namespace: Namespace, hosts: HostNeeds): Promise<number> {
  const { name, lastRevision, generation } = namespace;
  const history = await readHistoryNeeds(sweep, namespace);
  return sweep.remove<number>(
    (last) => sweep.store.retention.revisionNumbers(name, last),
    async (tx, numbers) => {
      // A rollback can name any revision, so after any move this waits for the next pass.
      if ((await tx.namespaces.list()).find((each) => each.name === name)?.generation !== generation) return 0;
      return tx.retention.removeRevisions(name, numbers);
    },
    (number) => number >= lastRevision || history.has(number) || hosts.revisions.has(`${name}/${number}`),
  );
}

/** Removes what is past its time and what nothing needs. It may run beside any other work, and beside itself. */
export async function prune({ store, clock, log, signal, retention: keep }: RetentionDeps): Promise<Pruned> {
  const sweep = new Sweep(store, clock, signal);
  await pruneOlder(sweep, 'claims', limits.claimMs);
  // An order that no agent has confirmed has no time yet, and stays.
  await pruneOlder(sweep, 'decommissions', keep.auditMs);
  const byAge = {
    events: await pruneLog(sweep, 'events', keep.eventsMs, limits.storedEvents),
    operations: await pruneLog(sweep, 'operations', keep.operationsMs, limits.storedOperations),
    // No number of new entries may push an old one out.
    audit: await pruneLog(sweep, 'audit', keep.auditMs, Number.MAX_SAFE_INTEGER),
    plans: await pruneOlder(sweep, 'plan_headers', keep.plansMs),
    runs: await pruneRuns(sweep, keep.runsMs),
    joinTokens: await pruneOlder(sweep, 'join_tokens', limits.expiredJoinTokenMs),
  };

  // The namespaces are read first, so that their generations show any move made while the hosts are read.
  const namespaces = await store.namespaces.list();
  const hosts = await readHostNeeds(sweep);
  const policies = await sweep.remove<string>(
    store.retention.policyDigests,
    (tx, digests) => tx.retention.removePolicies(digests),
    (digest) => hosts.policies.has(digest),
  );
  let [history, revisions] = [0, 0];
  for (const namespace of namespaces) {
    // An open rollout is the newest entry, so it stays.
    history += await sweep.remove<number>(
      (last) => store.retention.oldRollouts(namespace.name, keep.history, last),
      (tx, ids) => tx.retention.removeRollouts(ids),
    );
    revisions += await pruneRevisions(sweep, namespace, hosts);
  }

  const sites = await readSiteNeeds(sweep);
  // A file that loses only some of its pieces does no harm: an upload stores whichever are missing.
  const files = await sweep.remove(
    store.retention.blobPieces,
    (tx, pieces) => tx.retention.removeBlobPieces(pieces),
    ({ digest }) => sites.has(digest),
  );
  const secretVersions = await sweep.remove(
    store.retention.outdatedSecrets,
    (tx, versions) => tx.retention.removeSecrets(versions),
    ({ namespace, name, version }) => sites.has(secretKey(namespace, name, version)),
  );
  const pruned = { ...byAge, history, revisions, policies, files, secretVersions };
  if (Object.values(pruned).some((count) => count > 0)) log.info({ pruned }, 'Retention removed old data.');
  return pruned;
}

/** A background task. A pass that fails is not repeated until the next is due. */
export function pruneNowAndThen(deps: RetentionDeps): () => Promise<number> {
  const { clock, signal } = deps;
  let dueAt = clock.elapsed() + firstPassMs;
  return async () => {
    if (clock.elapsed() >= dueAt) {
      dueAt = clock.elapsed() + passEveryMs;
      await prune(deps).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
    }
    return dueAt - clock.elapsed();
  };
}
