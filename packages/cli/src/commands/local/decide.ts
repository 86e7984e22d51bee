// Decides this machine's catalog with the steps that a server takes for a host. The journal stands in for the server's
// store, and `waits_for` is judged for a fleet of one.
import { settleCatalog } from '@trueup/language/settle/catalog';
import { describeClash } from '@trueup/language/settle/conflicts';
import { Manifests } from '@trueup/language/settle/manifest';
import { PolicyIndex } from '@trueup/language/settle/policy-index';
import { chosen, isStuck, type Move, openSlots, type Slot, type UnmetWait } from '@trueup/language/settle/slots';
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

const waitsElsewhere = ({ policy, label }: LocalWait, { host }: Site): string =>
  `It waits for "${policy}" on ${label}, and with no server there is no host but ${host}.`;

/** Why the wait can't end, whatever the other policies do. A wait that can end only orders the run's rounds. */
function endlessWait(wait: LocalWait, site: Site): UnmetWait | undefined {
  if (!wait.isHere) return { reason: waitsElsewhere(wait, site) };
  const applies = site.policies.some(({ policy, outcome }) => policy === wait.policy && outcome !== 'absent');
  return applies ? undefined : { reason: `It waits for "${wait.policy}", which does not apply to this host.` };
}

/** A server lets a policy go on waiting for one that is stuck. A run has to end, so here it is stuck too. */
function blockWaiting(slots: Slot[], waitsOf: (policy: string) => LocalWait[]): boolean {
  const stuck = new Set(slots.filter(isStuck).map(({ policy }) => policy));
  for (const slot of slots.filter((each) => each.wanted && !isStuck(each))) {
    const awaited = waitsOf(slot.policy).find(({ policy }) => stuck.has(policy))?.policy;
    if (awaited === undefined) continue;
    slot.obstacle = { cause: 'waits_for', reason: `It waits for "${awaited}", which can't run.`, awaited };
    return true;
  }
  return false;
}

/** All that stops a policy on its own. A slot has only the first, but whoever runs `local` can fix them in one go. */
function ownFaults(compiled: Site['policies'][number], site: Site): string[] {
  if (compiled.outcome === 'absent') return [];
  if (compiled.outcome === 'error') return compiled.unmet?.length ? compiled.unmet : [compiled.message];
  return [...compiled.unmet, ...compiled.waits.flatMap((wait) => (wait.isHere ? [] : waitsElsewhere(wait, site)))];
}

/** One for each policy that the loser clashes with, itself included. */
function conflictsOf(loser: Slot, slots: Slot[]): Failure[] {
  const claims = loser.wanted?.index.claims;
  return slots.flatMap((other) => {
    const rival = chosen(other)?.index.claims;
    const clash = other === loser ? claims?.inner : rival && claims?.clashWith(rival);
    return clash ? { policy: loser.policy, resource: clash.ours.id, message: describeClash(clash, other.policy) } : [];
  });
}

/** The policies' own faults come before those that follow from another policy. */
function failuresOf(slots: Slot[], site: Site): Failure[] {
  const own = site.policies.flatMap((each) => ownFaults(each, site).map((fault) => policyFailure(each.policy, fault)));
  const others = slots.filter((slot) => isStuck(slot) && !own.some(({ policy }) => policy === slot.policy));
  const following = others.flatMap((slot) => {
    const { policy, obstacle, clashing } = slot;
    const conflicts = clashing || !obstacle ? conflictsOf(slot, slots) : [];
    if (conflicts.length > 0) return conflicts;
    // A loser gets here too, if the winner was blocked afterwards.
    const failure = policyFailure(policy, obstacle?.reason ?? '');
    return { ...failure, resource: clashing ?? failure.resource };
  });
  return [...own, ...following];
}

export async function decide(site: Site, installed: Installed): Promise<LocalCatalog> {
  const runnables = runnablesOf(site);
  const bodies = [...installed.policies, ...runnables].concat(installed.manifest ?? []);
  const indexes = new Map(bodies.map(({ digest, policy }) => [digest, new PolicyIndex(digest, policy)]));
  const indexOf = (digest: string): PolicyIndex => indexes.get(digest) as PolicyIndex;
  const byName = new Map(site.policies.map((each) => [each.policy, each]));
  const waitsOf = (policy: string): LocalWait[] => byName.get(policy)?.waits ?? [];
  const move = moveFrom(installed, indexOf);
  const open = await openSlots(move, {
    compiled: site.policies,
    alwaysAsks: true,
    indexOf,
    written: (policy) => byName.get(policy)?.written ?? [],
    waitsOf,
    unmetWait: (wait) => endlessWait(wait, site),
  });
  const [{ slots = [], manifest } = {}] = settleCatalog([{ move, slots: open }], {
    manifests: new Manifests(),
    indexOf,
    forgetsReverts: () => true,
    firstRule: (slots) => blockWaiting(slots, waitsOf),
  });
  const stuck = slots.filter(isStuck);
  return {
    policies: runnables.filter(({ policy }) => !stuck.some((slot) => slot.policy === policy.name)),
    refused: failuresOf(slots, site),
    keep: stuck.flatMap(({ policy, current }) => (current ? policy : [])),
    manifest: manifest && JSON.parse(manifest.body),
    listsReverts: true,
  };
}
