import type { ProviderContext } from '../provider.ts';
import { toolOutput } from '../system/run-tool.ts';
import { readText } from '../system/whole-files.ts';

/** The fields of one line of `passwd`, `group` or `shadow`. */
export interface AccountRow {
  fields: string[];
  /** False if it comes from a directory such as LDAP, where the system's tools can't change it. */
  local: boolean;
}

export function parseRows(text: string, local: boolean): AccountRow[] {
  return text.split('\n').flatMap((line) => (/^[^#+:-].*:/.test(line) ? [{ fields: line.split(':'), local }] : []));
}

/** All local rows, and a directory's rows for those of the names or numbers that have no local one. */
export async function readAccountTable(
  context: ProviderContext,
  database: 'passwd' | 'group',
  wanted: string[],
): Promise<Map<string, AccountRow>> {
  const table = new Map<string, AccountRow>();
  const add = (rows: AccountRow[]): void => {
    for (const row of rows) {
      const [name = '', , id = ''] = row.fields;
      for (const key of [name, id]) if (!table.has(key)) table.set(key, row);
    }
  };
  add(parseRows((await readText(context, `/etc/${database}`)) ?? '', true));
  const unknown = [...new Set(wanted)].filter((key) => !table.has(key));
  if (unknown.length === 0) return table;
  // 2 means that a key was not found.
  add(parseRows(await toolOutput(context, ['getent', database, '--', ...unknown], { statuses: [0, 2] }), false));
  return table;
}

export function changeAccounts(context: ProviderContext, argv: string[], input?: string): Promise<string> {
  return toolOutput(context, argv, { input, locked: /cannot lock .*try again later/ });
}

/** The option and its value, if there is a value. */
export const option = (name: string, value: string | number | undefined): string[] =>
  value === undefined ? [] : [name, String(value)];

/** Numbers are freed first, then given ones are taken, so that none goes to an account that would take any. */
export const numberingRank = (state: string | undefined, id: number | undefined): number =>
  state === 'absent' ? 0 : id === undefined ? 2 : 1;
