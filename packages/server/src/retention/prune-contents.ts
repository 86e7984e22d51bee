import { limits } from '@trueup/shared/limits';
import { sql } from 'kysely';
import type { StoredPlan } from '../changes/plans.ts';
import { secretKey, unclaimed } from '../store/claims.ts';
import type { Snapshot } from '../store/namespaces.ts';
import { parseRecord } from '../store/rows.ts';
import type { Sweep } from './sweep.ts';

/** The files, by digest, and the secret versions of every plan and revision. A plan becomes a revision, so it goes first. */
export async function readSiteNeeds(sweep: Sweep): Promise<Set<string>> {
  const needs = new Set<string>();
  const add = ({ namespace, files, secrets }: Snapshot): void => {
    for (const { digest } of files) needs.add(digest);
    for (const [name, version] of Object.entries(secrets)) needs.add(secretKey(namespace, name, version));
  };
  const plans = sweep.db.selectFrom('plans').select(['id', 'record']).orderBy('id').limit(1);
  const nextPlan = (last?: { id: string; record: string }) => plans.where('id', '>', last?.id ?? '').execute();
  for await (const rows of sweep.pages(nextPlan)) for (const row of rows) add(parseRecord<StoredPlan>(row).revision);

  const revisions = sweep.db.selectFrom('revisions').selectAll().orderBy('namespace').orderBy('number').limit(1);
  const nextRevision = (last?: { namespace: string; number: number; record: string }) =>
    revisions.where(sql<boolean>`(namespace, number) > (${last?.namespace ?? ''}, ${last?.number ?? 0})`).execute();
  for await (const rows of sweep.pages(nextRevision)) for (const row of rows) add(parseRecord<Snapshot>(row));
  return needs;
}

/** A file that loses only some of its pieces does no harm: an upload stores whichever are missing. */
export function pruneBlobs(sweep: Sweep, needs: Set<string>): Promise<number> {
  const pieces = sweep.db
    .selectFrom('blob_chunks')
    .select(['digest', 'position'])
    .orderBy('digest')
    .orderBy('position');
  return sweep.remove<{ digest: string; position: number }>(
    (last) =>
      pieces
        .where(sql<boolean>`(digest, position) > (${last?.digest ?? ''}, ${last?.position ?? 0})`)
        .limit(limits.largePrunedPerWrite)
        .execute(),
    ({ digest }) => !needs.has(digest),
    async (tx, rows) => {
      const spare = await unclaimed(tx, rows, ({ digest }) => digest);
      await tx.db
        .deleteFrom('blob_chunks')
        .where((eb) => eb.or(spare.map((piece) => eb.and(piece))))
        .execute();
      return spare.filter(({ position }) => position === 0).length;
    },
  );
}

interface SecretVersion {
  namespace: string;
  name: string;
  version: number;
}

/** The current version of a secret always stays. */
export function pruneSecrets(sweep: Sweep, needs: Set<string>): Promise<number> {
  const keyOf = ({ namespace, name, version }: SecretVersion): string => secretKey(namespace, name, version);
  const outdated = sql<boolean>`(deleted <> 0 or exists (select 1 from secrets as newer
    where newer.namespace = secrets.namespace and newer.name = secrets.name and newer.version > secrets.version))`;
  return sweep.remove<SecretVersion>(
    ({ namespace, name, version } = { namespace: '', name: '', version: 0 }) =>
      sweep.db
        .selectFrom('secrets')
        .select(['namespace', 'name', 'version'])
        .where(outdated)
        .where(sql<boolean>`(namespace, name, version) > (${namespace}, ${name}, ${version})`)
        .orderBy(sql`namespace, name, version`)
        .limit(limits.largePrunedPerWrite)
        .execute(),
    (row) => !needs.has(keyOf(row)),
    async (tx, rows) => {
      const spare = await unclaimed(tx, rows, keyOf);
      const { numDeletedRows } = await tx.db
        .deleteFrom('secrets')
        .where(outdated)
        .where((eb) => eb.or(spare.map((row) => eb.and(row))))
        .executeTakeFirstOrThrow();
      return Number(numDeletedRows);
    },
  );
}
