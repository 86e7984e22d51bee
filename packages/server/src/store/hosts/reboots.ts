// `host_reboots` exists to be searched. Its rows repeat what a host's own record says, and are written with it.
import { policyKey } from '@trueup/shared/protocol/keys';
import { sql } from 'kysely';
import type { HostSummary, PolicyRef } from '../../model/host.ts';
import { distinctPolicies, isTurnOver, wantedTurns } from '../../model/reboots.ts';
import type { Database, Tables } from '../tables.ts';

type Row = Tables['host_reboots'];

/** A task's reboot has a deadline too, but belongs to no policy. */
const noPolicy = { namespace: '', policy: '' };

/** A row for each policy whose turn the host has or wants. Nearly every host has none. */
export function rebootRowsOf(host: HostSummary): Row[] {
  const { name, rebootTurn, rebooting, rebootAskedAt = 0 } = host;
  const [held, wanted] = [rebootTurn?.policies ?? [], wantedTurns(host)];
  const policies = distinctPolicies([...held, ...wanted]);
  if (policies.length === 0 && !rebooting) return [];
  const deadline = rebooting && !rebooting.isOverdue ? rebooting.deadline : null;
  const isIn = (list: PolicyRef[], one: PolicyRef): number =>
    Number(list.some((each) => policyKey(each) === policyKey(one)));
  return (policies.length > 0 ? policies : [noPolicy]).map((each) => ({
    ...{ host: name, namespace: each.namespace, policy: each.policy, asked_at: rebootAskedAt },
    ...{ holds: isIn(held, each), wants: isIn(wanted, each), due_at: isTurnOver(host) ? 0 : deadline },
  }));
}

export const rebootReads = (db: Database) => ({
  /** The hosts whose turn is over, or whose deadline has passed. */
  async due(now: number): Promise<string[]> {
    const rows = await db.selectFrom('host_reboots').select('host').distinct().where('due_at', '<=', now).execute();
    return rows.map(({ host }) => host).sort();
  },

  holders: (): Promise<(PolicyRef & { host: string })[]> =>
    db
      .selectFrom('host_reboots')
      .select(['namespace', 'policy', 'host'])
      .where(sql<boolean>`holds = 1`)
      .orderBy('host')
      .execute(),

  /** The policies whose turn some host wants. */
  wanted: (): Promise<PolicyRef[]> =>
    db
      .selectFrom('host_reboots')
      .select(['namespace', 'policy'])
      .distinct()
      .where(sql<boolean>`wants = 1`)
      .orderBy('namespace')
      .orderBy('policy')
      .execute(),

  /** The first hosts that want the policy's turn: those that have it and need it again, and then by how long they wait. */
  async queue({ namespace, policy }: PolicyRef, limit: number): Promise<string[]> {
    const { rows } = await sql<{ host: string }>`select host from host_reboots
      where wants = 1 and namespace = ${namespace} and policy = ${policy}
      order by holds desc, asked_at, host limit ${limit}`.execute(db);
    return rows.map(({ host }) => host);
  },

  /** Whether hosts wait for a turn in the namespace that will come by itself, since no host that has it is in trouble. */
  async isMoving(namespace: string): Promise<boolean> {
    const { rows } = await sql`select host from host_reboots
      where wants = 1 and namespace = ${namespace} and policy not in (
        select policy from host_reboots as turns join host_states on host_states.host = turns.host
        where holds = 1 and wants = 0 and namespace = ${namespace} and state not in ('converging', 'converged')
          and (due_at is null or due_at > 0))
      limit 1`.execute(db);
    return rows.length > 0;
  },
});
