import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { Participant } from '../model/rollout.ts';
import { type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import type { SiteSource } from '../reconcile/sites.ts';
import { Waits } from '../reconcile/waits.ts';
import { statesBut } from '../store/hosts/hosts.ts';
import type { Revision } from '../store/revisions.ts';
import type { Reads } from '../store/store.ts';
import type { Choice } from './steps/choose-steps.ts';

export type ChoiceDeps = CompileDeps & { store: Reads<'hosts'> };

/** The members of the fleet that a target matches, with the groups of this revision. */
export async function selectHosts(
  { sites }: Pick<CompileDeps, 'sites'>,
  revision: SiteSource,
  target: NonNullable<RolloutSettings['canaryHosts']>['hosts'],
): Promise<string[]> {
  await sites.fleet.sync();
  return sites.with(revision, (site) => sites.compiler.select(site, target));
}

/** Labels and connections are read for each step, since they can change while a rollout waits. */
export async function readChoice(
  deps: ChoiceDeps,
  revision: Revision,
  { canaryHosts, spread }: RolloutSettings,
): Promise<Omit<Choice, 'awaiting'>> {
  const { hosts } = deps.store;
  return {
    available: new Set(await hosts.names({ connected: true, states: statesBut('paused', 'ahead') })),
    pool: canaryHosts && new Set(await selectHosts(deps, revision, canaryHosts.hosts)),
    spread: spread === undefined ? undefined : await hosts.labelValues(spread),
  };
}

/** The policies that are to go to some host, and whose `waits_for` is not met. */
export async function readAwaiting(
  deps: CompileDeps,
  revision: Revision,
  participants: Participant[],
): Promise<Set<string>> {
  const isToGo = (policy: string): boolean =>
    participants.some(({ changes }) => changes.some((each) => each.policy === policy && each.state === 'waiting'));
  const policies = revision.summary.policies.filter(({ name, waitsFor }) => waitsFor.length > 0 && isToGo(name));
  const awaiting = new Set<string>();
  if (policies.length === 0) return awaiting;
  const waits = new Waits(await CompilePass.begin(deps));
  for (const { name, waitsFor } of policies) {
    for (const wait of waitsFor) if (await waits.unmet(revision, wait)) awaiting.add(name);
  }
  return awaiting;
}
