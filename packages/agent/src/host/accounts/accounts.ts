// Looks up users and groups for a whole batch: first in /etc/passwd and /etc/group, and then the rest through `getent`.

import { type Host, withPaths } from '../files/managed-paths.ts';
import { readManagedFile } from '../files/read-file.ts';
import { askDirectories, clashOf, type Database, unknownAccount } from './network-directories.ts';

export interface User {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/**
 * The answers for the names and numbers that were asked for. They are as old as the batch. Undefined means that there
 * is no such account. Where a directory is away and that can't be told, asking for the name throws.
 */
export interface Accounts {
  user(nameOrId: string): User | undefined;
  /** A number needs no account. */
  uid(nameOrId: string): number | undefined;
  gid(nameOrId: string): number | undefined;
  /** For people: the name if it is known, else the number. */
  userName(uid: number): string;
  groupName(gid: number): string;
}

type Keys = readonly (string | undefined)[];

interface Table {
  /** The rows of `passwd` or `group`, by name and by number. */
  rows: Map<string, string[]>;
  /** For each name that could not be looked up, the error. */
  unanswered: Map<string, Error>;
}

const idOf = (key: string): number | undefined =>
  /^\d+$/.test(key) && Number(key) < 2 ** 32 - 1 ? Number(key) : undefined;

/** `askedAs` may be spelled otherwise than the row's own name, as `Kim@AD.EXAMPLE` for `kim`. */
function addRow({ rows }: Table, row: string[], ...askedAs: string[]): void {
  const [name = '', , id = ''] = row;
  if (idOf(id) === undefined) return;
  for (const key of [name, id, ...askedAs]) if (!rows.has(key)) rows.set(key, row);
}

/** The files answer without a process. Only the rest goes to `getent`, which knows LDAP and the like. */
async function readTable(host: Host, database: Database, keys: Keys): Promise<Table> {
  const table: Table = { rows: new Map(), unanswered: new Map() };
  const wanted = [...new Set(keys)].filter((key) => key !== undefined);
  if (wanted.length === 0) return table;
  for (const root of new Set([host.root, '/'])) {
    const file = await withPaths({ root, run: host.run }, (paths) => readManagedFile(paths, `/etc/${database}`));
    for (const line of file?.content.toString().split('\n') ?? []) addRow(table, line.split(':'));
  }
  const unknown = wanted.filter((key) => !table.rows.has(key));
  const isNumber = (key: string): boolean => idOf(key) !== undefined;
  const { rows, unavailable } = await askDirectories(host.run, database, unknown, isNumber);
  for (const [key, row] of rows) {
    const clash = clashOf(key, row, table.rows.get(row[0] ?? ''));
    if (clash) table.unanswered.set(key, clash);
    else addRow(table, row, key);
  }
  for (const key of unknown) {
    if (unavailable && !rows.has(key) && !isNumber(key))
      table.unanswered.set(key, unknownAccount(database, key, unavailable));
  }
  return table;
}

function rowOf({ rows, unanswered }: Table, key: string): string[] {
  const error = unanswered.get(key);
  if (error) throw error;
  return rows.get(key) ?? [];
}

/** Looks up all accounts of a batch at once. Under --root, the root's own /etc/passwd and /etc/group come first. */
export async function lookUpAccounts(host: Host, wanted: { users?: Keys; groups?: Keys }): Promise<Accounts> {
  const users = await readTable(host, 'passwd', wanted.users ?? []);
  const groups = await readTable(host, 'group', wanted.groups ?? []);
  const idIn = (table: Table, key: string): number | undefined => idOf(key) ?? idOf(rowOf(table, key)[2] ?? '');
  return {
    user(key) {
      const [name, , uid, gid, , home = '/'] = rowOf(users, key);
      return name === undefined ? undefined : { name, uid: Number(uid), gid: Number(gid), home };
    },
    uid: (key) => idIn(users, key),
    gid: (key) => idIn(groups, key),
    userName: (uid) => users.rows.get(String(uid))?.[0] ?? String(uid),
    groupName: (gid) => groups.rows.get(String(gid))?.[0] ?? String(gid),
  };
}
