export type DumpedRow = Record<string, string | number | Uint8Array | null>;

/** Some rows of one table, in a form that either database takes. */
export interface TableRows {
  table: string;
  rows: DumpedRow[];
}

const tablesOfLargeRows = new Set(['blob_chunks', 'rendered', 'plans', 'revisions', 'parcels']);

export function rowsPerRead(table: string): number {
  return tablesOfLargeRows.has(table) ? 4 : 200;
}
