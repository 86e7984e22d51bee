import { TrueupError } from '@trueup/shared/errors';
import type { Grant } from '../model/reach.ts';
import type { Unproven } from '../model/rollout.ts';
import type { Staging } from '../model/staging.ts';
import type { TimetableEntry } from '../model/timetable.ts';
import { selectInChunks } from './chunks.ts';
import { findRow, parseRecord, upsert } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

export interface Namespace {
  name: string;
  /** The last completed revision, which a host should have unless `targets` says otherwise. 0 is the empty site. */
  revision: number;
  lastRevision: number;
  /** Grows whenever the revision that any host should have may have changed. */
  generation: number;
  /** The id of the latest apply or rollback, and of the latest rollback. */
  lastChange: number;
  lastRollback: number;
  grants: Grant[];
  unproven?: Unproven;
  /** While a revision that its hosts should have has `inputs: staged`. */
  staging?: Staging;
  /** While its revision has schedules. */
  timetable?: TimetableEntry[];
}

/** A host that should have another revision than its namespace's last completed one. */
export type Target = [host: string, revision: number];

export function newNamespace(name: string, grants: Grant[]): Namespace {
  return { name, revision: 0, lastRevision: 0, generation: 0, lastChange: 0, lastRollback: 0, grants };
}

export const namespaceReads = (db: Database) => ({
  async list(): Promise<Namespace[]> {
    return (await db.selectFrom('namespaces').select('record').orderBy('name').execute()).map(parseRecord<Namespace>);
  },

  async get(name: string): Promise<Namespace> {
    const row = await findRow(db, 'namespaces', { name });
    if (!row) throw new TrueupError('not-found', `There is no namespace "${name}". See "trueup namespace list".`);
    return parseRecord(row);
  },

  async targets(namespace: string): Promise<Target[]> {
    const rows = await db.selectFrom('targets').selectAll().where('namespace', '=', namespace).execute();
    return rows.map(({ host, revision }) => [host, revision]);
  },

  targetsOfHosts(hosts: string[]): Promise<{ namespace: string; host: string; revision: number }[]> {
    return selectInChunks(hosts, (some) => db.selectFrom('targets').selectAll().where('host', 'in', some).execute());
  },
});

export const namespaceWrites = ({ db }: Write) => ({
  async save(namespace: Namespace): Promise<void> {
    await upsert(db, 'namespaces', ['name'], [{ name: namespace.name, record: JSON.stringify(namespace) }]);
  },

  async setTargets(namespace: string, targets: Target[]): Promise<void> {
    const rows = targets.map(([host, revision]) => ({ namespace, host, revision }));
    await upsert(db, 'targets', ['host', 'namespace'], rows);
  },

  async clearTargets(namespace: string): Promise<void> {
    await db.deleteFrom('targets').where('namespace', '=', namespace).execute();
  },
});
