import type { FleetEvent } from '@trueup/shared/api/activity';
import type { Selectable } from 'kysely';
import { insertNew, parseRecord } from './rows.ts';
import type { Database, EventRow } from './tables.ts';
import type { Write } from './write.ts';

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

export function eventOf(row: Selectable<EventRow>): FleetEvent {
  return {
    id: row.id,
    at: new Date(row.at).toISOString(),
    type: row.type,
    host: row.host ?? undefined,
    namespace: row.namespace ?? undefined,
    ...parseRecord<Pick<FleetEvent, 'message' | 'data'>>(row),
  };
}

export async function lastEventId(db: Database): Promise<number> {
  const row = await db.selectFrom('events').select('id').orderBy('id', 'desc').limit(1).executeTakeFirst();
  return row?.id ?? 0;
}
