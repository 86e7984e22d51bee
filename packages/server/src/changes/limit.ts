import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import { quote } from '@trueup/language/site/wording';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { withoutSteps } from '../model/rollout.ts';
import type { CompileDeps } from '../reconcile/compile-pass.ts';
import type { SiteSource } from '../reconcile/sites.ts';
import { selectHosts } from '../rollouts/read-choice.ts';
import type { Revision } from '../store/revisions.ts';

/** Undefined if every host gets the revision at once. */
export function settingsOf({ summary }: Revision, limit: string | undefined): RolloutSettings | undefined {
  return summary.rollout ?? (limit === undefined ? undefined : withoutSteps);
}

/** A site combines targets with lists and maps, which a command line can't take. */
function faultIn(error: unknown): string {
  return messageOf(error).replace(/To combine several.*/, 'Name each host or group that you want, with commas.');
}

/** The hosts of a target as a command line gives it. Each of its parts must match some, since a slip in one would leave those hosts out unseen. */
export async function hostsOfTarget(
  deps: Pick<CompileDeps, 'sites'>,
  revision: SiteSource,
  target: string,
  refuse: (fault: string) => never,
): Promise<string[]> {
  const terms = new Set(target.split(',').flatMap((term) => term.trim() || []));
  if (terms.size === 0) refuse('It is empty. Name a host or a group.');
  if (terms.size > limits.limitTerms) refuse(`It has more than ${limits.limitTerms} parts. Use a glob or a group.`);
  const hosts = new Set<string>();
  for (const term of terms) {
    const matched = await selectHosts(deps, revision, term).catch((error: unknown) =>
      codeOf(error) === 'invalid-target' ? refuse(faultIn(error)) : Promise.reject(error),
    );
    if (matched.length === 0) refuse(`${quote(term)} matches no host of the namespace ${quote(revision.namespace)}.`);
    for (const name of matched) hosts.add(name);
  }
  return [...hosts].sort();
}

export function hostsOfLimit(deps: Pick<CompileDeps, 'sites'>, revision: Revision, limit: string): Promise<string[]> {
  return hostsOfTarget(deps, revision, limit, (fault) => {
    throw new TrueupError('invalid-request', `--limit: ${fault} Nothing was changed.`);
  });
}
