import type { SiteSummary } from '@trueup/language/compile/compiler';
import type { SourceFile } from '@trueup/language/site/site-files';
import { TrueupError } from '@trueup/shared/errors';
import type { Grant } from '../model/reach.ts';
import { parseRecord, upsert } from './rows.ts';
import type { Transaction } from './store.ts';
import type { Database } from './tables.ts';

export type { Grant };

export interface Namespace {
  name: string;
  /** The last completed revision, which a host should hold unless `targets` says otherwise. 0 is the empty site. */
  revision: number;
  lastRevision: number;
  /** Grows whenever the revision that any host should hold may have changed. */
  generation: number;
  /** The id of the latest apply or rollback, and of the latest rollback. */
  lastChange: number;
  lastRollback: number;
  grants: Grant[];
}

/** A site with its secrets' versions, whether or not it has been applied. */
export interface Snapshot {
  namespace: string;
  /** Of the files alone. */
  digest: string;
  files: Omit<SourceFile, 'bytes'>[];
  secrets: Record<string, number>;
  /** The level of the release that planned it. Left out at the first. */
  level?: number;
  summary: SiteSummary;
}

export interface Revision extends Snapshot {
  number: number;
}

export function newNamespace(name: string, grants: Grant[]): Namespace {
  return { name, revision: 0, lastRevision: 0, generation: 0, lastChange: 0, lastRollback: 0, grants };
}

export async function listNamespaces(db: Database): Promise<Namespace[]> {
  return (await db.selectFrom('namespaces').select('record').orderBy('name').execute()).map(parseRecord<Namespace>);
}

export async function readNamespace(db: Database, name: string): Promise<Namespace> {
  const row = await db.selectFrom('namespaces').select('record').where('name', '=', name).executeTakeFirst();
  if (!row) throw new TrueupError('not-found', `There is no namespace "${name}". See "trueup namespace list".`);
  return parseRecord(row);
}

export async function writeNamespace(tx: Transaction, namespace: Namespace): Promise<void> {
  await upsert(tx.db, 'namespaces', ['name'], [{ name: namespace.name, record: JSON.stringify(namespace) }]);
}

export async function readRevision(db: Database, namespace: string, number: number): Promise<Revision> {
  const row = await db
    .selectFrom('revisions')
    .select('record')
    .where('namespace', '=', namespace)
    .where('number', '=', number)
    .executeTakeFirst();
  if (!row) throw new TrueupError('not-found', `There is no revision ${number}. See "trueup history".`);
  return parseRecord(row);
}

export async function readTargets(db: Database, namespace: string): Promise<[host: string, revision: number][]> {
  const rows = await db.selectFrom('targets').selectAll().where('namespace', '=', namespace).execute();
  return rows.map(({ host, revision }) => [host, revision]);
}
