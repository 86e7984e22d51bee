import type { ReplyOf } from '@trueup/shared/api/routes';
import type { Scope } from '../model/reach.ts';
import type { Reads } from '../store/store.ts';

/** During a rollout, and after an aborted one, some hosts hold the newest revision and the others the current one. */
export async function listPolicies(
  store: Reads<'namespaces' | 'revisions'>,
  scope: Scope,
): Promise<ReplyOf<'GET /policies'>> {
  const policies: ReplyOf<'GET /policies'>['policies'] = [];
  for (const { name: namespace, revision, lastRevision } of await store.namespaces.list()) {
    if (scope && !scope.includes(namespace)) continue;
    const numbers = [...new Set([revision, lastRevision])].filter((number) => number > 0);
    const revisions = await Promise.all(numbers.map((number) => store.revisions.get(namespace, number)));
    const names = new Set(revisions.flatMap(({ summary }) => summary.policies.map(({ name }) => name)));
    for (const policy of [...names].sort()) policies.push({ namespace, policy });
  }
  return { policies };
}
