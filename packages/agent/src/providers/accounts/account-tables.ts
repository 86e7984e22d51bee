import { askDirectories, clashOf, type Database, unknownAccount } from '../../host/accounts/network-directories.ts';
import { readText } from '../../host/files/whole-files.ts';
import { toolOutput } from '../common/run-tool.ts';
import type { ProviderContext } from '../provider.ts';

/** The fields of one line of `passwd`, `group` or `shadow`. */
export interface AccountRow {
  fields: string[];
  /** False if it comes from a directory such as LDAP, where the system's tools can't change it. */
  local: boolean;
}

export interface AccountTable {
  /** By name and by number. */
  rows: Map<string, AccountRow>;
  /** Undefined if there is no such account. It throws where a directory is away, or the name is ambiguous. */
  find(key: string): AccountRow | undefined;
}

export async function readLocalRows(context: ProviderContext, file: Database | 'shadow'): Promise<AccountRow[]> {
  const lines = ((await readText(context, `/etc/${file}`)) ?? '').split('\n');
  return lines.flatMap((line) => (/^[^#+:-].*:/.test(line) ? [{ fields: line.split(':'), local: true }] : []));
}

/** All local rows, and a directory's rows for those of the names or numbers that have no local one. */
export async function readAccountTable(
  context: ProviderContext,
  database: Database,
  wanted: string[],
): Promise<AccountTable> {
  const rows = new Map<string, AccountRow>();
  const add = (row: AccountRow, ...otherKeys: string[]): void => {
    const [name = '', , id = ''] = row.fields;
    for (const key of [name, id, ...otherKeys]) if (!rows.has(key)) rows.set(key, row);
  };
  for (const row of await readLocalRows(context, database)) add(row);
  const unknown = [...new Set(wanted)].filter((key) => !rows.has(key));
  const { rows: found, unavailable } = await askDirectories(context.run, database, unknown);
  const clashes = new Map<string, Error>();
  for (const [key, fields] of found) {
    const clash = clashOf(key, fields, rows.get(fields[0] ?? '')?.fields);
    if (clash) clashes.set(key, clash);
    else add({ fields, local: false }, key);
  }
  return {
    rows,
    find(key) {
      if (clashes.has(key)) throw clashes.get(key);
      if (unavailable && !rows.has(key)) throw unknownAccount(database, key, unavailable);
      return rows.get(key);
    },
  };
}

export const nameOf = ({ fields: [name = ''] }: AccountRow): string => name;

export const membersOf = (group: AccountRow): string[] => group.fields[3]?.match(/[^,]+/g) ?? [];

/** The names of the local users whose primary group this is. */
export const primaryMembers = (users: Iterable<AccountRow>, gid: string | undefined): string[] =>
  [...new Set(users)].filter(({ fields, local }) => local && fields[3] === gid).map(nameOf);

export function changeAccounts(context: ProviderContext, argv: string[], input?: string): Promise<string> {
  return toolOutput(context, argv, { input, locked: /cannot lock .*try again later/ });
}

/** The option and its value, if there is a value. */
export const option = (name: string, value: string | number | undefined): string[] =>
  value === undefined ? [] : [name, String(value)];

/** Numbers are freed first, then given ones are taken, so that none goes to an account that would take any. */
export const numberingRank = (state: string | undefined, id: number | undefined): number =>
  state === 'absent' ? 0 : id === undefined ? 2 : 1;
