import type { SiteSummary } from '@trueup/language/compile/compiler';
import type { SourceFile } from '@trueup/language/site/site-files';
import { TrueupError } from '@trueup/shared/errors';
import { findRow, insertNew, parseRecord } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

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

async function getRevision(db: Database, namespace: string, number: number): Promise<Revision> {
  const row = await findRow(db, 'revisions', { namespace, number });
  if (!row) throw new TrueupError('not-found', `There is no revision ${number}. See "trueup history".`);
  return parseRecord(row);
}

export const revisionReads = (db: Database) => ({
  get: (namespace: string, number: number): Promise<Revision> => getRevision(db, namespace, number),

  /** Undefined for revision 0, the empty site. */
  async orEmpty(namespace: string, number: number): Promise<Revision | undefined> {
    return number === 0 ? undefined : getRevision(db, namespace, number);
  },
});

export const revisionWrites = ({ db }: Write) => ({
  async add(revision: Revision): Promise<void> {
    const { namespace, number } = revision;
    await insertNew(db, 'revisions', [{ namespace, number, record: JSON.stringify(revision) }]);
  },
});
