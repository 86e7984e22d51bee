import { limits } from '@trueup/shared/limits';
import type { Host } from '../model/host.ts';
import type { RolloutRecord } from '../rollouts/rollout.ts';
import { unclaimed } from '../store/claims.ts';
import { listNamespaces, type Namespace, readTargets } from '../store/namespaces.ts';
import { listRollouts } from '../store/rollouts.ts';
import { parseRecord } from '../store/rows.ts';
import { policiesHeld, revisionsHeld, revisionsNamed } from './needs.ts';
import type { Sweep } from './sweep.ts';

export interface HostNeeds {
  /** As they were before the hosts were read. */
  namespaces: Namespace[];
  /** As NAMESPACE/NUMBER. */
  revisions: Set<string>;
  policies: Set<string>;
}

export async function readHostNeeds(sweep: Sweep): Promise<HostNeeds> {
  const needs: HostNeeds = { namespaces: await listNamespaces(sweep.db), revisions: new Set(), policies: new Set() };
  const hosts = sweep.db.selectFrom('hosts').select(['name', 'record']).orderBy('name').limit(limits.hostsPerBatch);
  const read = (last?: { name: string; record: string }) => hosts.where('name', '>', last?.name ?? '').execute();
  for await (const rows of sweep.pages(read)) {
    for (const host of rows.map(parseRecord<Host>)) {
      for (const digest of policiesHeld(host)) needs.policies.add(digest);
      for (const holding of host.desired.holdings) {
        for (const revision of revisionsHeld(holding)) needs.revisions.add(`${holding.namespace}/${revision}`);
      }
    }
  }
  return needs;
}

/** One entry a write, since each can have a row for every host. An open rollout is the newest, so it stays. */
export async function pruneHistory(sweep: Sweep, namespace: string, keep: number): Promise<number> {
  const ids = sweep.db.selectFrom('rollouts').select('id').where('namespace', '=', namespace).orderBy('id', 'desc');
  return sweep.remove<{ id: number }>(
    (last) => (last ? ids.where('id', '<', last.id) : ids.offset(keep)).limit(1).execute(),
    () => true,
    async (tx, rows) => {
      const spare = rows.map(({ id }) => id);
      await tx.db.deleteFrom('rollout_hosts').where('rollout', 'in', spare).execute();
      await tx.db.deleteFrom('rollouts').where('id', 'in', spare).execute();
      return spare.length;
    },
  );
}

export async function pruneRevisions(sweep: Sweep, namespace: Namespace, hosts: HostNeeds): Promise<number> {
  const { name, revision, lastRevision, generation } = namespace;
  const needed = new Set([revision, ...(await readTargets(sweep.db, name)).map(([, target]) => target)]);
  for await (const entries of sweep.pages<RolloutRecord>((last) => listRollouts(sweep.db, name, 20, last?.id))) {
    for (const number of entries.flatMap(revisionsNamed)) needed.add(number);
  }
  const numbers = sweep.db.selectFrom('revisions').select('number').where('namespace', '=', name).orderBy('number');
  return sweep.remove<{ number: number }>(
    (last) =>
      numbers
        .where('number', '>', last?.number ?? 0)
        .limit(limits.largePrunedPerWrite)
        .execute(),
    ({ number }) => number < lastRevision && !needed.has(number) && !hosts.revisions.has(`${name}/${number}`),
    async (tx, rows) => {
      // A rollback can name any revision, so after any move this waits for the next pass.
      if ((await listNamespaces(tx.db)).find((each) => each.name === name)?.generation !== generation) return 0;
      const spare = rows.map(({ number }) => number);
      await tx.db.deleteFrom('revisions').where('namespace', '=', name).where('number', 'in', spare).execute();
      return spare.length;
    },
  );
}

export function prunePolicies(sweep: Sweep, hosts: HostNeeds): Promise<number> {
  const digests = sweep.db.selectFrom('rendered').select('digest').orderBy('digest').limit(limits.largePrunedPerWrite);
  return sweep.remove<{ digest: string }>(
    (last) => digests.where('digest', '>', last?.digest ?? '').execute(),
    ({ digest }) => !hosts.policies.has(digest),
    async (tx, rows) => {
      const spare = await unclaimed(
        tx,
        rows.map(({ digest }) => digest),
        String,
      );
      if (spare.length > 0) await tx.db.deleteFrom('rendered').where('digest', 'in', spare).execute();
      return spare.length;
    },
  );
}
