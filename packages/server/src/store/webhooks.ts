import type { WebhookEntry } from '@trueup/shared/api/operating';
import { deleteRows, findRow, insertNew, parseRecord } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

export interface Webhook {
  entry: WebhookEntry;
  sealedTarget: string;
  /** The id of the last event that it is done with. */
  after: number;
}

const rowOf = (webhook: Webhook) => ({ name: webhook.entry.name, record: JSON.stringify(webhook) });

export const webhookReads = (db: Database) => ({
  async list(): Promise<WebhookEntry[]> {
    const rows = await db.selectFrom('webhooks').select('record').orderBy('name').execute();
    return rows.map((row) => parseRecord<Webhook>(row).entry);
  },

  async find(name: string): Promise<Webhook | undefined> {
    const row = await findRow(db, 'webhooks', { name });
    return row && parseRecord<Webhook>(row);
  },
});

export const webhookWrites = ({ db }: Write) => ({
  add: (webhook: Webhook): Promise<void> => insertNew(db, 'webhooks', [rowOf(webhook)]),

  /** Does nothing unless the stored webhook is still exactly `before`. */
  async replace(before: Webhook, after: Webhook): Promise<void> {
    await db
      .updateTable('webhooks')
      .set({ record: JSON.stringify(after) })
      .where((eb) => eb.and(rowOf(before)))
      .execute();
  },

  /** False if there is no such webhook. */
  async remove(name: string): Promise<boolean> {
    return (await deleteRows(db, 'webhooks', [{ name }])) > 0;
  },
});
