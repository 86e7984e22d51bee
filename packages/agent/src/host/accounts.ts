import { limits } from '@trueup/shared/limits';
import { type Host, withPaths } from './managed-paths.ts';
import { inChunks } from './paced.ts';
import { readManagedFile } from './read-file.ts';

export interface User {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/** The answers for the names and numbers that were asked for. They are as old as the batch. */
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

/** The rows of `passwd` or `group`, by name and by number. */
type Table = Map<string, string[]>;

const idOf = (key: string): number | undefined =>
  /^\d+$/.test(key) && Number(key) < 2 ** 32 - 1 ? Number(key) : undefined;

function addRows(table: Table, text: string): void {
  for (const line of text.split('\n')) {
    const row = line.split(':');
    const [name = '', , id = ''] = row;
    if (idOf(id) === undefined) continue;
    for (const key of [name, id]) if (!table.has(key)) table.set(key, row);
  }
}

/** The files answer without a process. Only the rest goes to `getent`, which knows LDAP and the like. */
async function readTable(host: Host, database: 'passwd' | 'group', keys: Keys): Promise<Table> {
  const table: Table = new Map();
  const wanted = [...new Set(keys)].filter((key) => key !== undefined);
  if (wanted.length === 0) return table;
  for (const root of new Set([host.root, '/'])) {
    const file = await withPaths({ root, run: host.run }, (paths) => readManagedFile(paths, `/etc/${database}`));
    addRows(table, file?.content.toString() ?? '');
  }
  const unknown = wanted.filter((key) => !table.has(key));
  for (const chunk of inChunks(unknown, 1000)) {
    const argv = ['getent', database, '--', ...chunk];
    addRows(
      table,
      (await host.run({ argv, timeoutMs: limits.fileToolMs, outputBytes: limits.editedFileBytes })).stdout,
    );
  }
  return table;
}

/** Looks up all accounts of a batch at once. Under --root, the root's own /etc/passwd and /etc/group come first. */
export async function lookUpAccounts(host: Host, wanted: { users?: Keys; groups?: Keys }): Promise<Accounts> {
  const users = await readTable(host, 'passwd', wanted.users ?? []);
  const groups = await readTable(host, 'group', wanted.groups ?? []);
  const idIn = (table: Table, key: string): number | undefined => idOf(key) ?? idOf(table.get(key)?.[2] ?? '');
  return {
    user(key) {
      const [name, , uid, gid, , home = '/'] = users.get(key) ?? [];
      return name === undefined ? undefined : { name, uid: Number(uid), gid: Number(gid), home };
    },
    uid: (key) => idIn(users, key),
    gid: (key) => idIn(groups, key),
    userName: (uid) => users.get(String(uid))?.[0] ?? String(uid),
    groupName: (gid) => groups.get(String(gid))?.[0] ?? String(gid),
  };
}
