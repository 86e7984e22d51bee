// Format 1 let a blocked policy go to each host as soon as it could. Format 2 gives it a step, and a canary if no host
// has ever had it. Like format-2.ts, this uses none of the server's types.

import type { Database } from '../tables.ts';

/** What one host was assigned of one namespace. */
export interface HoldingInFormat1 {
  namespace: string;
  target: number;
  assignments: { policy: string; revision: number }[];
  blocked: { policy: string }[];
  errors: { policy: string }[];
  previous?: unknown;
}

/** The policies that have stayed behind the host's target. */
export function laggingIn({ target, assignments, blocked, errors }: HoldingInFormat1): string[] | undefined {
  const lagging = [...blocked, ...errors]
    .map(({ policy }) => policy)
    .filter((name) => !assignments.some(({ policy, revision }) => policy === name && revision === target));
  return lagging.length > 0 ? lagging : undefined;
}

interface Seen {
  /** The highest revision that any host has of the policy. */
  newest: number;
  /** The lowest revision that is blocked on a host. */
  blockedAt: number;
}

/** Finds the policies that are blocked on some host, and that no host has at its namespace's completed revision. */
export class UnprovenPolicies {
  /** By namespace and policy. */
  readonly #seen = new Map<string, Map<string, Seen>>();

  count({ namespace, target, assignments, blocked }: HoldingInFormat1): void {
    const policies = this.#seen.get(namespace) ?? new Map<string, Seen>();
    this.#seen.set(namespace, policies);
    const seenOf = (policy: string): Seen => {
      const seen = policies.get(policy) ?? { newest: 0, blockedAt: Number.POSITIVE_INFINITY };
      policies.set(policy, seen);
      return seen;
    };
    for (const { policy, revision } of assignments) seenOf(policy).newest = Math.max(revision, seenOf(policy).newest);
    for (const { policy } of blocked) seenOf(policy).blockedAt = Math.min(target, seenOf(policy).blockedAt);
  }

  async save(db: Database): Promise<void> {
    for (const { name, record } of await db.selectFrom('namespaces').selectAll().execute()) {
      const namespace = JSON.parse(record) as { revision: number; lastChange: number };
      const policies = [...(this.#seen.get(name) ?? [])].flatMap(([policy, { newest, blockedAt }]) =>
        blockedAt <= namespace.revision && newest < namespace.revision ? [[policy, newest]] : [],
      );
      if (policies.length === 0 || !(await hasSteps(db, name, namespace.revision))) continue;
      const unproven = { policies };
      const updated = JSON.stringify({ ...namespace, unproven });
      await db.updateTable('namespaces').set({ record: updated }).where('name', '=', name).execute();

      // They stay unproven if the latest change is rolled back.
      const id = namespace.lastChange;
      const row = await db.selectFrom('rollouts').select('record').where('id', '=', id).executeTakeFirstOrThrow();
      const latest = JSON.parse(row.record) as { before: object };
      const entry = JSON.stringify({ ...latest, before: { ...latest.before, unproven } });
      await db.updateTable('rollouts').set({ record: entry }).where('id', '=', id).execute();
    }
  }
}

async function hasSteps(db: Database, namespace: string, number: number): Promise<boolean> {
  const revisions = db.selectFrom('revisions').select('record').where('namespace', '=', namespace);
  const { record } = await revisions.where('number', '=', number).executeTakeFirstOrThrow();
  return (JSON.parse(record) as { summary: { rollout?: unknown } }).summary.rollout !== undefined;
}
