import type { ReplyOf } from '@trueup/shared/api/routes';
import type { Scope } from '../scope.ts';
import { listNamespaces, readRevision } from '../store/namespaces.ts';
import type { Database } from '../store/tables.ts';

/** During a rollout, and after an aborted one, some hosts hold the newest revision and the others the current one. */
export async function listPolicies(db: Database, scope: Scope): Promise<ReplyOf<'GET /policies'>> {
  const policies: ReplyOf<'GET /policies'>['policies'] = [];
  for (const { name: namespace, revision, lastRevision } of await listNamespaces(db)) {
    if (scope && !scope.includes(namespace)) continue;
    const numbers = [...new Set([revision, lastRevision])].filter((number) => number > 0);
    const revisions = await Promise.all(numbers.map((number) => readRevision(db, namespace, number)));
    const names = new Set(revisions.flatMap(({ summary }) => summary.policies.map(({ name }) => name)));
    for (const policy of [...names].sort()) policies.push({ namespace, policy });
  }
  return { policies };
}
