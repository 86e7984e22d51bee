import type { HostStatus } from '@trueup/shared/api/hosts';
import { LRUCache } from 'lru-cache';
import type { Host } from '../model/host.ts';
import { statusOf } from '../model/host-view.ts';
import { parseRecord } from '../store/rows.ts';

const rememberedChars = 4_000_000;

const remembered = new LRUCache<string, { record: string; status: HostStatus }>({
  maxSize: rememberedChars,
  sizeCalculation: ({ record }) => record.length,
});

/** Clients ask for one page again and again, and comparing a record costs far less than parsing it. Don't change the result. */
export function statusOfRow(row: { name: string; record: string }): HostStatus {
  const known = remembered.get(row.name);
  if (known?.record === row.record) return known.status;
  const status = statusOf(parseRecord<Host>(row));
  remembered.set(row.name, { record: row.record, status });
  return status;
}
