import { messageOf } from '@trueup/shared/errors';
import { groupByEach } from '@trueup/shared/group-by';
import { compareText, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import type { Inventory, InventoryHost } from '../inventory/inventory.ts';
import { parseTarget } from '../inventory/targets.ts';
import type { Target } from '../site/site.ts';
import type { Question, ScopeAnswer } from '../templates/scope.ts';
import type { FleetHost } from './compiler.ts';

export class Fleet {
  readonly hosts = new Map<string, FleetHost>();
  /** Grows with every change. */
  version = 0;

  update(changed: FleetHost[], removed: string[]): void {
    for (const host of changed) this.hosts.set(host.name, host);
    for (const name of removed) this.hosts.delete(name);
    if (changed.length + removed.length > 0) this.version++;
  }
}

export interface Member extends InventoryHost {
  facts: JsonObject;
  /** The host as `fleet()` gives it. */
  shown: JsonObject;
}

interface Snapshot {
  version: number;
  all: Member[];
  /** By host name and by group. */
  byTerm: Map<string, Member[]>;
  views: LRUCache<string, ScopeAnswer>;
}

const byName = (a: Member, b: Member): number => compareText(a.name, b.name);

/** The fleet as one site sees it: only the hosts of its namespace, with the groups and data that it gives them. */
export class SiteFleet {
  private readonly members = new WeakMap<FleetHost, Member>();
  private snapshot: Snapshot | undefined;

  constructor(
    private readonly fleet: Fleet,
    private readonly namespace: string,
    private readonly inventory: Inventory,
    private readonly groups: ReadonlyMap<string, unknown>,
  ) {}

  memberOf(host: FleetHost): Member | undefined {
    if (!host.namespaces.includes(this.namespace)) return undefined;
    let member = this.members.get(host);
    if (member === undefined) {
      const resolved = this.inventory.resolve(host);
      const { name, labels, groups, data, conflicts } = resolved;
      const shown = { name, labels, groups, facts: host.facts, ...(conflicts.length === 0 ? { data } : {}) };
      member = { facts: host.facts, shown, ...resolved };
      this.members.set(host, member);
    }
    return member;
  }

  /** In name order. */
  select(target: Target): Member[] {
    const { all, byTerm } = this.current();
    const isPlain = (term: string): boolean => this.groups.has(term) || (term !== 'all' && /^[\w.-]+$/.test(term));
    // Each host may ask for a target of its own, such as its peer, which must not cost a pass over the fleet.
    const narrowing = target.any.length > 0 ? target.any : target.all.slice(0, 1);
    const candidates = narrowing.every(isPlain)
      ? [...new Set(narrowing.flatMap((term) => byTerm.get(term.toLowerCase()) ?? []))].sort(byName)
      : all;
    return candidates.filter((member) => this.inventory.matches(target, member));
  }

  /** One answer serves every host that asks, until the fleet changes. */
  answer({ key, target, view }: Question & { kind: 'fleet' }): ScopeAnswer {
    const { views } = this.current();
    let answer = views.get(key);
    if (answer === undefined) {
      try {
        answer = view(this.select(parseTarget(target)).map(({ shown }) => shown));
      } catch (error) {
        answer = { failure: { kind: 'error', message: 'fleet() needs a target.', detail: messageOf(error) } };
      }
      views.set(key, answer);
    }
    return answer;
  }

  private current(): Snapshot {
    if (this.snapshot?.version === this.fleet.version) return this.snapshot;
    const all = [...this.fleet.hosts.values()].flatMap((host) => this.memberOf(host) ?? []).sort(byName);
    const byTerm = groupByEach(all, ({ name, groups }) => [name, ...groups].map((term) => term.toLowerCase()));
    this.snapshot = { version: this.fleet.version, all, byTerm, views: new LRUCache({ max: limits.fleetViews }) };
    return this.snapshot;
  }
}
