import { type SqlBool, sql } from 'kysely';
import { findRow, insertNew, parseRecord } from '../rows.ts';
import type { Database, Tables } from '../tables.ts';
import type { Write } from '../write.ts';

/** An order to a removed host, which its agent gets whenever it next connects. */
export interface DecommissionOrder {
  enrolment: string;
  host: string;
  by: string;
  orderedAt: number;
  confirmedAt?: number;
  /** Whether its agent could follow the order when it last connected. */
  isAble: boolean;
  /** The keys that it may come with. The authority that signed them may be withdrawn before it does. */
  keys: string[];
}

function orderOf(row: Tables['decommissions']): DecommissionOrder {
  const rest = parseRecord<Omit<DecommissionOrder, 'enrolment' | 'host' | 'confirmedAt'>>(row);
  return { enrolment: row.enrolment, host: row.host, confirmedAt: row.confirmed_at ?? undefined, ...rest };
}

export const decommissionReads = (db: Database) => ({
  async find(enrolment: string): Promise<DecommissionOrder | undefined> {
    const row = await findRow(db, 'decommissions', { enrolment });
    return row && orderOf(row);
  },

  /** In the order of host and enrolment. */
  async list(
    confirmed: boolean | undefined,
    after: Pick<DecommissionOrder, 'host' | 'enrolment'>,
    limit: number,
  ): Promise<DecommissionOrder[]> {
    const rows = await db
      .selectFrom('decommissions')
      .selectAll()
      .$if(confirmed !== undefined, (query) => query.where('confirmed_at', confirmed ? 'is not' : 'is', null))
      .where(sql<SqlBool>`(host, enrolment) > (${after.host}, ${after.enrolment})`)
      .orderBy(sql`host, enrolment`)
      .limit(limit)
      .execute();
    return rows.map(orderOf);
  },
});

export const decommissionWrites = ({ db, now }: Write) => ({
  add(orders: Omit<DecommissionOrder, 'confirmedAt'>[]): Promise<void> {
    const rows = orders.map(({ enrolment, host, ...rest }) => ({ enrolment, host, record: JSON.stringify(rest) }));
    return insertNew(db, 'decommissions', rows);
  },

  /** The host's name, unless there is no such order or it was confirmed before. */
  async confirm(enrolment: string): Promise<string | undefined> {
    const open = db.updateTable('decommissions').where('enrolment', '=', enrolment).where('confirmed_at', 'is', null);
    return (await open.set({ confirmed_at: now }).returning('host').executeTakeFirst())?.host;
  },
});
