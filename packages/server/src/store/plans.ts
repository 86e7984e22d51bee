import type { Plan } from '@trueup/shared/api/changes';
import { completePlan } from '@trueup/shared/api/plan-contents';
import { TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import type { Revision } from './revisions.ts';
import { findRow, insertNew, parseRecord } from './rows.ts';
import type { Database } from './tables.ts';
import type { Write } from './write.ts';

/** What was reviewed, and the state of the namespace that it was reviewed against. */
export interface StoredPlan {
  plan: Plan;
  revision: Revision;
  generation: number;
  /** The hosts that its `--limit` matched. */
  limit?: string[];
  /** The hosts that were still at work on an earlier change when they were asked. */
  converging?: string[];
}

/** These lists of a plan are in the order of hosts' names. A host's row has its entries in them, and the header none. */
const hostLists = ['hosts', 'unanswered', 'failures', 'offline', 'ahead', 'blocked'] as const;
type HostList = (typeof hostLists)[number];
type Entry = Plan[HostList][number];
type HostEntries = Partial<Record<HostList, Entry[]>>;

const hostOf = (entry: Entry): string =>
  typeof entry === 'string' ? entry : 'name' in entry ? entry.name : entry.host;

const noSuchPlan = (id: string): TrueupError =>
  new TrueupError('not-found', `There is no plan "${id}", or it has expired. Run "trueup plan" again.`);

export const planReads = (db: Database) => ({
  async get(namespace: string, id: string): Promise<StoredPlan> {
    // Retention removes all the rows of a plan at once. So if the header is found afterwards, none of these was missing.
    const hosts = await db.selectFrom('plan_hosts').select('record').where('plan', '=', id).orderBy('host').execute();
    const row = await findRow(db, 'plan_headers', { namespace, id });
    if (!row) throw noSuchPlan(id);
    const stored = parseRecord<StoredPlan>(row);
    const entries = hosts.map(parseRecord<HostEntries>);
    const lists = hostLists.map((list) => [list, entries.flatMap((each) => each[list] ?? [])]);
    return { ...stored, plan: completePlan({ ...stored.plan, ...Object.fromEntries(lists) }) };
  },

  /** Once a plan has expired, its files may be gone too. */
  async require(id: string): Promise<void> {
    if (!(await db.selectFrom('plan_headers').select('id').where('id', '=', id).executeTakeFirst()))
      throw noSuchPlan(id);
  },
});

export const planWrites = ({ db, now }: Write) => ({
  async add(stored: StoredPlan): Promise<void> {
    const { plan, revision } = stored;
    const header = { ...stored, plan: { ...plan, ...Object.fromEntries(hostLists.map((list) => [list, []])) } };
    const byHost = new Map<string, HostEntries>();
    for (const list of hostLists) {
      for (const [host, entries] of groupBy<Entry, string>(plan[list], hostOf))
        byHost.set(host, { ...byHost.get(host), [list]: entries });
    }
    const { id } = plan;
    await insertNew(db, 'plan_headers', [
      { id, namespace: revision.namespace, created_at: now, record: JSON.stringify(header) },
    ]);
    await insertNew(
      db,
      'plan_hosts',
      [...byHost].map(([host, entries]) => ({ plan: id, host, record: JSON.stringify(entries) })),
    );
  },
});
