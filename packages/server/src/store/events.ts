import type { FleetEvent } from '@trueup/shared/api/activity';
import { type Selectable, type SqlBool, sql } from 'kysely';
import type { Scope } from '../model/reach.ts';
import { hostsFitting } from './hosts/hosts.ts';
import { insertNew, matching, parseRecord, rowsIn } from './rows.ts';
import type { Database, EventRow } from './tables.ts';
import type { Write } from './write.ts';

export interface EventFilter {
  host?: string;
  namespace?: string;
  /** The start of a type, such as `rollout.`. */
  type?: string;
  types?: string[];
}

export async function insertEvents(tx: Write): Promise<void> {
  if (tx.events.length === 0) return;
  const rows = tx.events.map(({ type, host = null, namespace = null, message, data = {} }) => ({
    at: tx.now,
    type,
    host,
    namespace,
    record: JSON.stringify({ message, data }),
  }));
  await insertNew(tx.db, 'events', rows);
  tx.hint({ type: 'events' });
}

function eventOf(row: Selectable<EventRow>): FleetEvent {
  return {
    id: row.id,
    at: new Date(row.at).toISOString(),
    type: row.type,
    host: row.host ?? undefined,
    namespace: row.namespace ?? undefined,
    ...parseRecord<Pick<FleetEvent, 'message' | 'data'>>(row),
  };
}

/** An event without a namespace is about a host, and is seen by whoever sees that host. A refusal can quote any. */
function select(db: Database, { host, namespace, type, types }: EventFilter, scope: Scope) {
  let query = db.selectFrom('events').selectAll().where(matching({ host, namespace }));
  if (type !== undefined) query = query.where(sql<SqlBool>`substr(type, 1, ${sql.lit(type.length)}) = ${type}`);
  if (types) query = query.where('type', 'in', types);
  if (!scope) return query;
  const ofHosts = sql`namespace is null and type <> 'host.refusal' and ${hostsFitting({ namespaces: scope }, 'events')}`;
  return query.where(sql<SqlBool>`(${rowsIn(scope)} or ${ofHosts})`);
}

/** About what an event's other columns add to it, as JSON. */
const bytesAroundRecord = 128;

/** Events are written by pushing them to `tx.events`. */
export const eventReads = (db: Database) => ({
  async lastId(): Promise<number> {
    const row = await db.selectFrom('events').select('id').orderBy('id', 'desc').limit(1).executeTakeFirst();
    return row?.id ?? 0;
  },

  async firstId(): Promise<number> {
    return (await db.selectFrom('events').select('id').orderBy('id').limit(1).executeTakeFirst())?.id ?? 0;
  },

  /** Newest first. */
  async before(filter: EventFilter, scope: Scope, id: number, limit: number): Promise<FleetEvent[]> {
    const query = select(db, filter, scope).where('id', '<', id);
    return (await query.orderBy('id', 'desc').limit(limit).execute()).map(eventOf);
  },

  /** Oldest first. `newest` is the id up to which it looked, so a reader can go on from there. */
  async after(filter: EventFilter, scope: Scope, id: number, limit: number) {
    const newest = await this.lastId();
    const query = select(db, filter, scope).where((eb) => eb.between('id', id + 1, newest));
    return { events: (await query.orderBy('id').limit(limit).execute()).map(eventOf), newest };
  },

  /** Like `after`, but it also ends with the event that passes `most.bytes`. It reads no content beyond that. */
  async page(filter: EventFilter, scope: Scope, id: number, most: { events: number; bytes: number }) {
    const newest = await this.lastId();
    const upTo = (last: number) =>
      select(db, filter, scope)
        .where((eb) => eb.between('id', id + 1, last))
        .orderBy('id');
    const sizes = upTo(newest)
      .clearSelect()
      .select(['id', sql<number>`octet_length(record)`.as('bytes')]);
    const rows = newest > id ? await sizes.limit(most.events).execute() : [];
    let bytes = 0;
    const full = rows.find((row, index) => {
      bytes += row.bytes + bytesAroundRecord;
      return bytes >= most.bytes || index + 1 === most.events;
    });
    const after = full?.id ?? newest;
    const events = rows.length > 0 ? (await upTo(after).execute()).map(eventOf) : [];
    return { events, after, isLast: after === newest };
  },
});
