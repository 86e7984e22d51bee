import { fieldIn } from '@trueup/shared/resources/resource-type';
import { outlineOf } from '../check/check-edges.ts';
import type { Piece } from '../render/piece.ts';
import { CompileError } from '../render/traced.ts';
import { findCycle } from '../site/find-cycle.ts';
import { describeOrderCycle, findOrderCycle } from '../site/order-cycle.ts';
import type { Policy, ResourceDeclaration, Site } from '../site/site.ts';
import { withMembers } from '../site/with-members.ts';
import { nearestName, printable, quote } from '../site/wording.ts';
import type { Draft, RenderedDraft } from './draft.ts';

/** What the host's other policies make of one policy's references and store keys. */
export interface Links {
  linked: string[];
  /** References that reach nothing on this host. */
  dropped: string[];
  /** Execs that must not run, each with the reason. */
  looping: [id: string, reason: string][];
  /** Equal for equal links. */
  key: string;
}

const noLinks: Links = { linked: [], dropped: [], looping: [], key: '' };

/** A policy's draft for the host, or nothing if it doesn't target the host. */
export type DraftOf = (policy: Policy) => Draft | undefined;

const isRendered = (draft: Draft | undefined): draft is RenderedDraft => draft !== undefined && 'pieces' in draft;

/** The ids and tags that written resources could have on some host, with those of the modules that they use. */
export class PossibleNames {
  private readonly names = new Set<string>();
  private readonly prefixes = new Set<string>();
  readonly remembers: boolean;

  constructor(declarations: Iterable<ResourceDeclaration>, site: Site) {
    const all = withMembers(declarations, site.modules);
    for (const declaration of all) {
      const { names, prefixes } = outlineOf(declaration, site);
      for (const name of names) this.names.add(name);
      for (const prefix of prefixes) this.prefixes.add(prefix);
    }
    this.remembers = all.some(({ type, fields }) => fieldIn(fields, site.types.get(type)?.remembers?.keyField));
  }

  has(name: string): boolean {
    if (this.names.has(name)) return true;
    for (let length = 0; length <= name.length && this.prefixes.size > 0; length++) {
      if (this.prefixes.has(name.slice(0, length))) return true;
    }
    return false;
  }
}

/** Resolves the references and store keys that cross the policies of one site. It drafts another policy only where that one could matter. */
export class Linker {
  private readonly possible = new WeakMap<Policy | RenderedDraft, PossibleNames>();
  /** A draft's latest links, and the drafts that they were resolved with. */
  private readonly latest = new WeakMap<
    RenderedDraft,
    { links: Links; with: Map<Policy, WeakRef<Draft> | undefined> }
  >();

  constructor(private readonly site: Site) {}

  /** Hosts that share the drafts that matter get the same object, at a cost that doesn't grow with the policy. */
  link(draft: RenderedDraft, draftOf: DraftOf): Links {
    if (draft.outward.size + draft.storeWriters.length === 0) return noLinks;
    const latest = this.latest.get(draft);
    const isSame = ([policy, other]: [Policy, WeakRef<Draft> | undefined]): boolean =>
      draftOf(policy) === (other && (other.deref() ?? null));
    if (latest && [...latest.with].every(isSame)) return latest.links;
    const consulted = new Map<Policy, WeakRef<Draft> | undefined>();
    const links = this.findLinks(draft, (policy) => {
      const other = draftOf(policy);
      if (!consulted.has(policy)) consulted.set(policy, other && new WeakRef(other));
      return other;
    });
    this.latest.set(draft, { links, with: consulted });
    return links;
  }

  private findLinks(draft: RenderedDraft, draftOf: DraftOf): Links {
    const { linked, unmatched: dropped } = this.resolve(draft, draftOf);
    for (const name of dropped) this.checkIsOmitted(name, draft, draftOf);
    if (linked.size > 0) this.checkOrder(draft, draftOf);
    const links = {
      linked: [...linked].map(({ name }) => name).sort(),
      dropped,
      looping: this.loopsOf(draft, draftOf),
    };
    return { ...links, key: JSON.stringify(links) };
  }

  /** Of a policy, all that it could declare. Of a draft, what it left out. */
  private namesOf(owner: Policy | RenderedDraft): PossibleNames {
    const names =
      this.possible.get(owner) ?? new PossibleNames('omitted' in owner ? owner.omitted : owner.resources, this.site);
    this.possible.set(owner, names);
    return names;
  }

  private couldHave(name: string, except: Policy): Policy[] {
    return [...this.site.policies.values()].filter((policy) => policy !== except && this.namesOf(policy).has(name));
  }

  private resolve(draft: RenderedDraft, draftOf: DraftOf): { linked: Set<Policy>; unmatched: string[] } {
    const [linked, unmatched] = [new Set<Policy>(), [] as string[]];
    for (const name of draft.outward.keys()) {
      // A policy that fails keeps its last good resources, so a reference may still reach them.
      const owners = this.couldHave(name, draft.policy).filter((policy) => {
        const other = draftOf(policy);
        return isRendered(other) ? other.names.has(name) : other?.result.outcome === 'error';
      });
      for (const owner of owners) linked.add(owner);
      if (owners.length === 0 && !draft.names.has(name)) unmatched.push(name);
    }
    return { linked, unmatched };
  }

  private checkIsOmitted(name: string, draft: RenderedDraft, draftOf: DraftOf): void {
    const omits = (other: Draft | undefined): boolean => !isRendered(other) || this.namesOf(other).has(name);
    if (omits(draft) || this.couldHave(name, draft.policy).some((policy) => omits(draftOf(policy)))) return;
    const { id, place, after } = draft.outward.get(name) as Piece;
    const meant = nearestName(name, draft.names);
    const fix = meant === undefined ? 'An id is written type:name.' : `Did you mean ${quote(meant)}?`;
    const names = `"${after.includes(name) ? 'after' : 'notify'}" of ${printable(id)} names ${quote(name)}`;
    throw new CompileError(place, `${names}, but no resource on this host has that id or tag. ${fix}`);
  }

  private checkOrder(draft: RenderedDraft, draftOf: DraftOf): void {
    const reached = new Set([draft]);
    for (const each of reached) {
      for (const other of [...this.resolve(each, draftOf).linked].map(draftOf))
        if (isRendered(other)) reached.add(other);
    }
    const cycle = findOrderCycle([...reached].flatMap(({ pieces }) => pieces));
    const own = cycle.find((piece) => draft.pieces.includes(piece));
    if (own) throw new CompileError(own.place, describeOrderCycle(cycle.map(({ id }) => id)));
  }

  /** A command made from the key that it sets is a new command after each run, so it would run for ever. */
  private loopsOf(draft: RenderedDraft, draftOf: DraftOf): Links['looping'] {
    const readers = draft.storeWriters.filter(({ storeWrite }) => storeWrite?.from.length);
    if (readers.length === 0) return [];
    const sources = new Map<string, string[]>();
    for (const policy of this.site.policies.values()) {
      const other = this.namesOf(policy).remembers ? draftOf(policy) : undefined;
      for (const { storeWrite } of isRendered(other) ? other.storeWriters : []) {
        if (storeWrite) sources.set(storeWrite.key, [...(sources.get(storeWrite.key) ?? []), ...storeWrite.from]);
      }
    }
    if (!findCycle(sources.keys(), (key) => sources.get(key) ?? [])) return [];
    return readers.flatMap(({ id, storeWrite: { key, from } = { key: '', from: [] } }): Links['looping'] => {
      const upstream = new Set(from);
      for (const each of upstream) for (const source of sources.get(each) ?? []) upstream.add(source);
      const how = from.includes(key) ? '' : ', by way of other commands';
      const reason = `A loop: its command is made from the store key ${quote(key)}, which it sets${how}. It is not run.`;
      return upstream.has(key) ? [[id, reason]] : [];
    });
  }
}
