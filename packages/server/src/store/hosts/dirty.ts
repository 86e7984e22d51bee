// The reconciler's queue. A host is dirty from a write that changes an input of its catalog until that catalog has been
// decided again. The mark is part of the same write, so no crash can lose it.

import { limits } from '@trueup/shared/limits';
import { type Expression, type SqlBool, sql } from 'kysely';
import type { Host } from '../../model/host.ts';
import { chunks } from '../chunks.ts';
import { readCounter, ticketOf } from '../counters.ts';
import { oneOf } from '../rows.ts';
import type { Database } from '../tables.ts';
import type { Write } from '../write.ts';
import { decodeHost, selectHosts } from './host-rows.ts';
import { hostsFitting } from './hosts.ts';

/** The `fleet_read` of a host that reads only stored views, so that no change to the live fleet makes it dirty. */
export const readsOnlyViews = Number.MAX_SAFE_INTEGER;

const isDirty = sql<SqlBool>`dirty_since > 0`;
const readsFleet = sql<SqlBool>`fleet_read is not null`;
/** `wake_at` is also when a site that failed to load is tried again. */
const hasExpiredHold = (now: number) => sql<SqlBool>`wake_at <= ${now} and dirty_since = 0`;

async function anyHost(db: Database, where: Expression<SqlBool>): Promise<boolean> {
  return (await db.selectFrom('host_catalogs').select('host').where(where).limit(1).execute()).length > 0;
}

export const dirtyReads = (db: Database) => {
  /** The ticket of the newest change to the fleet, if a host that reads `fleet()` has not seen it. */
  async function unreadFleetChange(): Promise<number | undefined> {
    const ticket = await readCounter(db, 'fleet');
    return (await anyHost(db, sql`fleet_read < ${ticket}`)) ? ticket : undefined;
  }

  return {
    /** That of the newest write which changed an input of any catalog. */
    lastTicket: (): Promise<number> => readCounter(db, 'ticket'),

    lastFleetTicket: (): Promise<number> => readCounter(db, 'fleet'),

    unreadFleetChange,

    /** The hosts that have waited longest, each with the ticket of its newest change. */
    async nextBatch(): Promise<{ host: Host; ticket: number }[]> {
      const rows = await selectHosts(db, 'whole', isDirty, sql`order by dirty_since limit ${limits.hostsPerBatch}`);
      return rows.map((row) => ({ host: decodeHost<Host>(row).host, ticket: row.dirty_until }));
    },

    /** Whether a change up to `ticket` has yet to reach the catalog of this host, or of any. */
    isBehind(ticket: number, host?: string): Promise<boolean> {
      const named = hostsFitting({ names: host === undefined ? undefined : [host] });
      return anyHost(db, sql`${isDirty} and dirty_since <= ${ticket} and ${named}`);
    },

    /** That of the oldest change that has yet to reach a catalog. */
    async oldestTicket(): Promise<number | undefined> {
      const oldest = db
        .selectFrom('host_catalogs')
        .select('dirty_since')
        .where(isDirty)
        .orderBy('dirty_since')
        .limit(1);
      return (await oldest.executeTakeFirst())?.dirty_since;
    },

    /** Whether the reconciler has anything left to do. */
    async hasWork(): Promise<boolean> {
      const queued = sql`select 1 from host_catalogs where ${isDirty} union all select 1 from conditions where stale > 0 limit 1`;
      return (await queued.execute(db)).rows.length > 0 || (await unreadFleetChange()) !== undefined;
    },

    hasExpiredHolds: (now: number): Promise<boolean> => anyHost(db, hasExpiredHold(now)),

    /** A batch of hosts. One `lags` if it is dirty, or read `fleet()` before the change with that ticket. */
    async withLag(names: string[], fleetTicket: number): Promise<{ host: Host; lags: boolean; readsFleet: boolean }[]> {
      return (await selectHosts(db, 'whole', oneOf('host', names))).map((row) => ({
        host: decodeHost<Host>(row).host,
        lags: row.dirty_since > 0 || (row.fleet_read ?? fleetTicket) < fleetTicket,
        readsFleet: row.fleet_read !== null,
      }));
    },

    hasReaders: (): Promise<boolean> => anyHost(db, readsFleet),

    /** The hosts whose catalogs read `fleet()`, or may once they are decided again. */
    async possibleReaders(): Promise<string[]> {
      const { rows } = await sql<{ host: string }>`select host from host_catalogs where ${readsFleet}
        union select host from host_catalogs where ${isDirty} order by host`.execute(db);
      return rows.map(({ host }) => host);
    },

    /** The hosts that were removed, renamed, or changed as `fleet()` sees them, after this ticket. */
    async changedInFleet(since: number): Promise<string[]> {
      const { rows } = await sql<{ host: string }>`select host from revocations where fleet_ticket > ${since}
        union all select host from former_names where fleet_ticket > ${since}
        union all select host from host_catalogs where fleet_ticket > ${since}`.execute(db);
      return rows.map(({ host }) => host);
    },
  };
};

export const dirtyWrites = (tx: Write) => {
  async function markWhere(where: Expression<SqlBool>): Promise<void> {
    const ticket = await ticketOf(tx);
    await tx.db
      .updateTable('host_catalogs')
      .set({ dirty_until: ticket, dirty_since: sql`case when dirty_since = 0 then ${ticket} else dirty_since end` })
      .where(where)
      .execute();
  }

  return {
    async mark(names: readonly string[]): Promise<void> {
      for (const some of chunks(names)) await markWhere(oneOf('host', some));
    },
    markNamespace: (namespace: string) => markWhere(hostsFitting({ namespaces: [namespace] })),
    /** The hosts that are blocked on this condition. */
    markWaiting: (token: string) => markWhere(sql`host in (select host from blocked where token = ${token})`),
    /** These hosts, and those that may read their `draining`. It gives the ticket of the change. */
    async markDrainReaders(names: readonly string[]): Promise<number> {
      for (const some of chunks(names)) await markWhere(oneOf('host', some));
      await markWhere(sql`host in (select host from drain_readers where of_fleet = 1)`);
      return ticketOf(tx);
    },
    markExpiredHolds: (now: number) => markWhere(hasExpiredHold(now)),
    markReadersIn: (namespace: string) =>
      markWhere(sql`${readsFleet} and ${hostsFitting({ namespaces: [namespace] })}`),
    /** The hosts that read `fleet()` before the change with this ticket. */
    markFleetReaders: (ticket: number) => markWhere(sql`fleet_read < ${ticket} and dirty_since = 0`),
  };
};
