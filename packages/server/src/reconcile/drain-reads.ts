// With each decision, the reconciler notes which of the host's policies read `draining`. A drain then marks only those
// hosts dirty, and knows from which catalog on each of them has its change (see drains/set-draining.ts).
import type { CompiledPolicy } from '@trueup/language/compile/compiler';
import type { PolicyIndex } from '@trueup/language/settle/policy-index';
import { chosen, differs, isStuck, type Slot } from '@trueup/language/settle/slots';
import { limits } from '@trueup/shared/limits';
import type { DrainRead } from '../model/drain.ts';
import type { Host } from '../model/host.ts';

/** A policy as one revision gave it in a decision. A stuck policy is compiled at two. */
export interface Compilation {
  namespace: string;
  revision: number;
  compiled: CompiledPolicy;
}

interface Decided {
  slots: Slot[];
  compilations: Compilation[];
}

type Named = Pick<DrainRead, 'namespace' | 'policy'>;

const sameAs = (a: Named) => (b: Named) => a.namespace === b.namespace && a.policy === b.policy;

export const readsDraining = ({ compiled }: Compilation): boolean => compiled.reads.draining !== undefined;

/** A resource that waits for a store key isn't rendered, and the machine keeps whatever an earlier rendering gave it. */
export const hasPending = ({ policy }: PolicyIndex): boolean =>
  policy.resources.some(({ pending }) => pending !== undefined);

function isWhatHostGets({ compiled }: Compilation, slot: Slot | undefined): boolean {
  const digest = slot && chosen(slot)?.index.digest;
  return compiled.outcome === 'rendered'
    ? compiled.rendered.digest === digest
    : compiled.outcome === 'absent' && digest === undefined;
}

function linkedFrom({ namespace, policy }: Named, compilations: Compilation[]): string[] {
  const reached = new Set([policy]);
  for (const name of reached) {
    for (const { namespace: other, compiled } of compilations) {
      if (other !== namespace || compiled.policy !== name || compiled.outcome !== 'rendered') continue;
      for (const linked of compiled.outline.linked) reached.add(linked);
    }
  }
  return [...reached].slice(1);
}

/** The first is what a host that has been away still has. */
function firstAndLatest(revisions: number[]): number[] {
  const distinct = [...new Set(revisions)];
  return [...distinct.slice(0, 1), ...distinct.slice(1).slice(1 - limits.drainReadRevisions)];
}

function nextRead(host: Host, named: Named, { slots, compilations }: Decided, ticket: number): DrainRead | [] {
  const { namespace, policy } = named;
  const earlier = host.desired.drainReads?.find(sameAs(named));
  const slot = slots.find(sameAs(named));
  const own = compilations.filter((each) => each.namespace === namespace && each.compiled.policy === policy);
  const reading = own.filter(readsDraining);
  const given = own.filter((each) => isWhatHostGets(each, slot));
  const changes = slot !== undefined && differs(chosen(slot), slot.current);
  const lacksEarlier = earlier !== undefined && (host.report?.agent.appliedVersion ?? 0) < earlier.version;

  const enforces = (slot && (chosen(slot) ?? slot.current ?? slot.wanted))?.index.policy.enforce !== false;
  const gets = slot && chosen(slot);
  const hadRead = earlier !== undefined && (earlier.state !== 'former' || lacksEarlier);
  const follows = given.some(readsDraining);
  // A template stops at a store key that is unset, and that may be before it comes to `draining`.
  const isCutShort = !follows && hadRead && gets !== undefined && hasPending(gets.index);
  // Either it is kept from a rendering that reads `draining`, or it keeps an old one that did.
  const isKept = slot !== undefined && isStuck(slot) && (reading.length > 0 || (!!earlier && given.length === 0));
  const state = enforces && follows ? undefined : enforces && (isKept || isCutShort) ? 'stuck' : 'former';
  if (state === 'former' && !(earlier && (changes || lacksEarlier))) return [];

  const inherited = state || lacksEarlier || changes ? earlier : undefined;
  const readsFleet = inherited?.of === 'fleet' || reading.some(({ compiled }) => compiled.reads.draining === 'fleet');
  const hadEarlier = state || lacksEarlier ? (earlier?.revisions ?? []) : [];
  const replaced = changes && earlier && slot.current ? [slot.current.revision] : [];
  return {
    namespace,
    policy,
    of: readsFleet ? 'fleet' : 'own',
    revisions: firstAndLatest([...hadEarlier, ...replaced, ...reading.map(({ revision }) => revision)]),
    linked: [...new Set([...(inherited?.linked ?? []), ...linkedFrom(named, compilations)])],
    version: changes || (!earlier && gets) ? host.desired.version : (earlier?.version ?? 0),
    ticket: changes ? ticket : (earlier?.ticket ?? 0),
    state,
  };
}

/** For a host that has just adopted the decision, and still has the reads of the one before. */
export function drainReadsAfter(host: Host, decided: Decided, ticket: number): DrainRead[] | undefined {
  const reading = decided.compilations
    .filter(readsDraining)
    .map(({ namespace, compiled }) => ({ namespace, policy: compiled.policy }));
  const all = [...(host.desired.drainReads ?? []), ...reading];
  const reads = all
    .filter((named, index) => all.findIndex(sameAs(named)) === index)
    .flatMap((named) => nextRead(host, named, decided, ticket));
  return reads.length > 0 ? reads : undefined;
}
