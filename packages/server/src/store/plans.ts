import type { Plan } from '@trueup/shared/api/changes';
import { completePlan } from '@trueup/shared/api/plan-contents';
import { TrueupError } from '@trueup/shared/errors';
import type { Revision } from './revisions.ts';
import { insertNew, parseRecord } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

/** What was reviewed, and the state of the namespace that it was reviewed against. */
export interface StoredPlan {
  plan: Plan;
  revision: Revision;
  generation: number;
}

const noSuchPlan = (id: string): TrueupError =>
  new TrueupError('not-found', `There is no plan "${id}", or it has expired. Run "trueup plan" again.`);

export const planReads = (db: Database) => ({
  async get(namespace: string, id: string): Promise<StoredPlan> {
    const row = await db
      .selectFrom('plans')
      .select('record')
      .where((eb) => eb.and({ namespace, id }))
      .executeTakeFirst();
    if (!row) throw noSuchPlan(id);
    const stored = parseRecord<StoredPlan>(row);
    return { ...stored, plan: completePlan(stored.plan) };
  },

  /** Once a plan has expired, its files may be gone too. */
  async require(id: string): Promise<void> {
    if (!(await db.selectFrom('plans').select('id').where('id', '=', id).executeTakeFirst())) throw noSuchPlan(id);
  },
});

export const planWrites = ({ db, now }: Write) => ({
  async add(stored: StoredPlan): Promise<void> {
    const { plan, revision } = stored;
    await insertNew(db, 'plans', [
      { id: plan.id, namespace: revision.namespace, created_at: now, record: JSON.stringify(stored) },
    ]);
  },
});
