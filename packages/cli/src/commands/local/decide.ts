// Decides this machine's catalog with the steps that a server takes for a host. The journal stands in for the server's
// store, and `waits_for` is judged for a fleet of one.
import { settleCatalog } from '@trueup/language/settle/catalog';
import { Manifests } from '@trueup/language/settle/manifest';
import { PolicyIndex } from '@trueup/language/settle/policy-index';
import { isStuck, type Move, openSlots, type Slot } from '@trueup/language/settle/slots';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import {
  type Body,
  type CompiledSite,
  type Failure,
  type LocalWait,
  localNamespace,
  policyFailure,
  type Runnable,
  runnablesOf,
} from './compiled-site.ts';

/** What the last run left in the journal. */
export interface Installed {
  /** Those that have been as they are for longest come first. */
  policies: Body[];
  manifest?: Body;
}

export interface LocalCatalog {
  policies: Runnable[];
  /** Why the other policies that target this host can't run. */
  refused: Failure[];
  /** Those of them that go on as an earlier run left them. */
  keep: string[];
  /** What they would declare, so that none of it is reverted or purged meanwhile. */
  manifest?: RenderedPolicy;
  /** A policy that was refused may since have changed its `on_remove`, so the manifest then decides what is reverted. */
  listsReverts?: boolean;
}

type Site = Pick<CompiledSite, 'host' | 'policies'>;

/** There are no revisions here, so each run counts as the move from one to the next. */
function moveFrom({ policies, manifest }: Installed, indexOf: (digest: string) => PolicyIndex): Move {
  const assignments: { policy: string; revision: number; digest: string }[] = [];
  for (const { policy, digest } of policies) {
    // An earlier release may have left two that clash, and then only the older one counts as being there.
    const clashes = assignments.some((older) => indexOf(digest).claims.clashWith(indexOf(older.digest).claims));
    if (!clashes) assignments.push({ policy: policy.name, revision: 1, digest });
  }
  const from = { target: 1, assignments };
  return { namespace: localNamespace, from, manifest: manifest?.digest, target: 2, rollsBack: false };
}

/** Why the wait can't end in this run. A wait that can end only orders the run's rounds. */
function whyEndless({ policy, label, isHere }: LocalWait, site: Site, stuck: Set<string>): string | undefined {
  if (!isHere) return `It waits for "${policy}" on ${label}, and with no server there is no host but ${site.host}.`;
  if (stuck.has(policy)) return `It waits for "${policy}", which can't run.`;
  const applies = site.policies.some((each) => each.policy === policy && each.outcome !== 'absent');
  return applies ? undefined : `It waits for "${policy}", which does not apply to this host.`;
}

/** A policy's own faults come before those that follow from another policy. */
function failuresOf(stuck: Slot[], site: Site): Failure[] {
  const isOwn = ({ obstacle, clashing }: Slot): boolean => (obstacle ? obstacle.cause === 'requires' : !clashing);
  return stuck
    .toSorted((a, b) => Number(isOwn(b)) - Number(isOwn(a)))
    .flatMap(({ policy, error, obstacle, clashing }) => {
      const compiled = site.policies.find((each) => each.policy === policy);
      const unmet = compiled && 'unmet' in compiled ? compiled.unmet : undefined;
      if (unmet?.length) return unmet.map((message) => policyFailure(policy, message));
      const failure = policyFailure(policy, obstacle?.reason ?? error ?? '');
      return { ...failure, resource: clashing ?? failure.resource };
    });
}

export async function decide(site: Site, installed: Installed): Promise<LocalCatalog> {
  const runnables = runnablesOf(site);
  const bodies = [...installed.policies, ...runnables].concat(installed.manifest ?? []);
  const indexes = new Map(bodies.map(({ digest, policy }) => [digest, new PolicyIndex(digest, policy)]));
  const indexOf = (digest: string): PolicyIndex => indexes.get(digest) as PolicyIndex;
  const byName = new Map(site.policies.map((each) => [each.policy, each]));
  const move = moveFrom(installed, indexOf);
  const stuckNames = new Set<string>();
  // A stuck policy stops those that wait for it, and what those keep may clash in turn.
  for (;;) {
    const open = await openSlots(move, {
      compiled: site.policies,
      alwaysAsks: true,
      indexOf,
      written: (policy) => byName.get(policy)?.written ?? [],
      waitsOf: (policy) => byName.get(policy)?.waits ?? [],
      unmetWait(wait) {
        const reason = whyEndless(wait, site, stuckNames);
        return reason === undefined ? undefined : { reason };
      },
    });
    const sources = { manifests: new Manifests(), indexOf, forgetsReverts: () => true };
    const [{ slots = [], manifest } = {}] = settleCatalog([{ move, slots: open }], sources);
    const stuck = slots.filter(isStuck);
    const news = stuck.filter(({ policy }) => !stuckNames.has(policy));
    if (news.length === 0) {
      return {
        policies: runnables.filter(({ policy }) => !stuck.some((slot) => slot.policy === policy.name)),
        refused: failuresOf(stuck, site),
        keep: stuck.flatMap(({ policy, current }) => (current ? policy : [])),
        manifest: manifest && JSON.parse(manifest.body),
        listsReverts: true,
      };
    }
    // The loser of a conflict counts last, since its rival may yet turn out to wait for ever.
    const certain = news.filter(({ clashing }) => !clashing);
    for (const { policy } of certain.length > 0 ? certain : news) stuckNames.add(policy);
  }
}
