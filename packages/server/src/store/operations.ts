import type { OperationEntry } from '@trueup/shared/api/activity';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Selectable } from 'kysely';
import { timestamp } from '../model/host-view.ts';
import { statementChunks } from './chunks.ts';
import { parseRecord } from './rows.ts';
import type { Transaction } from './store.ts';
import type { OperationRow } from './tables.ts';

export interface HostOperation {
  host: string;
  operation: Operation;
}

type Rest = Pick<Operation, 'policy' | 'version' | 'action' | 'at' | 'diff' | 'message'>;

function rowOf({ host, operation }: HostOperation, now: number): Omit<OperationRow, 'position'> {
  const { id, namespace, resource, cause, outcome, policy, version, action, at, diff, message } = operation;
  const rest: Rest = { policy, version, action, at, diff, message };
  return { host, id, namespace, resource, cause, outcome, stored_at: now, record: JSON.stringify(rest) };
}

/** Stores each once, by id, and returns those that were new. */
export async function storeOperations(tx: Transaction, operations: HostOperation[]): Promise<HostOperation[]> {
  // A machine that was cloned in the middle of a run-once command tells of it twice, and only the original saw the end.
  for (const { host, operation } of operations) {
    if (!operation.once || operation.outcome !== 'succeeded') continue;
    await tx.db
      .deleteFrom('operations')
      .where((eb) => eb.and({ host, id: operation.id, outcome: 'unknown' }))
      .execute();
  }
  const inserted = new Set<string>();
  for (const some of statementChunks(operations)) {
    const rows = await tx.db
      .insertInto('operations')
      .values(some.map((each) => rowOf(each, tx.now)))
      .onConflict((conflict) => conflict.doNothing())
      .returning(['host', 'id'])
      .execute();
    for (const { host, id } of rows) inserted.add(`${host}/${id}`);
  }
  return operations.filter(({ host, operation }) => inserted.delete(`${host}/${operation.id}`));
}

export function operationOf(row: Selectable<OperationRow>): OperationEntry {
  const { id, host, namespace, resource, cause, outcome } = row;
  const { at, ...rest } = parseRecord<Rest>(row);
  return { id, host, namespace, resource, cause, outcome, at: timestamp(at), ...rest } as OperationEntry;
}
