import type { Hint } from '../hints.ts';
import type { StoreFault } from '../store-fault.ts';
import type { ColumnTypes, Database } from '../tables.ts';

/** What differs between databases. */
export interface Backend {
  db: Database;
  columnTypes: ColumnTypes;
  /** Runs `work` as the only writer on any server, and resolves when the commit is durable. A `long` one has no deadline. */
  write<Result>(work: (db: Database) => Promise<Result>, length?: 'long'): Promise<Result>;
  /** Tells of each fault that a query meets, or that the backend finds by itself. */
  onFault?(listener: (fault: StoreFault) => void): void;
  /** Throws a fault that shows without a write. */
  inspect?(): void;
  /** Passes hints to the other servers, and theirs to this one. */
  peers?: { send(hint: Hint): void; listen(receive: (hint: Hint) => void): void };
  /** Whether this server should do the background work. Two doing it at once waste time, and no more. */
  leads?(): boolean;
  /** Counts lost connections. After one, the database may be a replica that lacks the latest commits. */
  lostConnections?(): number;
  /** Every row as of one moment, those of `migrations` first. It holds up no writer. */
  dump(): AsyncGenerator<TableRows>;
  /** Makes serial columns go on above the rows that were inserted with their own numbers. */
  continueSerials?(db: Database): Promise<void>;
  /** Throws if another server is running on the database. It is asked inside the write that migrates the store. */
  refuseRunningServers?(db: Database): Promise<void>;
  /** Fails whatever waits for the database, now and from now on. */
  abandon?(): void;
  close(): Promise<void>;
}

export type DumpedRow = Record<string, string | number | Uint8Array | null>;

/** Some rows of one table, in a form that either database takes. */
export interface TableRows {
  table: string;
  rows: DumpedRow[];
}

/** Of every format, since a store can be moved before it is migrated. */
const tablesOfLargeRows = new Set(['blob_chunks', 'rendered', 'plans', 'plan_headers', 'revisions', 'parcels']);

export function rowsPerRead(table: string): number {
  if (table === 'runs' || table === 'run_hosts') return 16;
  return tablesOfLargeRows.has(table) ? 4 : 200;
}
