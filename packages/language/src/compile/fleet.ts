import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@trueup/shared/errors';
import { groupByEach } from '@trueup/shared/group-by';
import { compareText, type JsonObject } from '@trueup/shared/json';
import { isAtLevel } from '@trueup/shared/level';
import { limits } from '@trueup/shared/limits';
import { LRUCache } from 'lru-cache';
import type { Inventory, InventoryHost } from '../inventory/inventory.ts';
import { parseTarget } from '../inventory/targets.ts';
import type { TracedAnswer } from '../render/traced.ts';
import type { Site, Target } from '../site/site.ts';
import type { Question } from '../templates/scope.ts';
import { type FleetHost, type LayerEntry, liveLayer, type View, type ViewedHost } from './compiler.ts';
import type { Draining } from './draining.ts';

/** The hosts as they are now, and the layers from which other views of them are made. */
export class Fleet {
  readonly hosts = new Map<string, FleetHost>();
  private readonly layers = new Map<string, Map<string, ViewedHost | null>>();
  /** Each grows with every change, to the hosts and to the layers. */
  version = 0;
  layersVersion = 0;

  update(changed: FleetHost[], removed: string[]): void {
    for (const host of changed) {
      const equal = this.layers.size > 0 && this.withSameFacts(host);
      this.hosts.set(host.name, equal ? { ...host, facts: equal.facts } : host);
    }
    for (const name of removed) this.hosts.delete(name);
    if (changed.length + removed.length > 0) this.version++;
  }

  updateLayer(name: string, changed: LayerEntry[], unset: string[]): void {
    const layer = this.layers.get(name) ?? new Map<string, ViewedHost | null>();
    for (const [host, entry] of changed) layer.set(host, entry && this.shared(entry));
    for (const host of unset) layer.delete(host);
    if (layer.size > 0) this.layers.set(name, layer);
    else this.layers.delete(name);
    this.layersVersion++;
  }

  /** The hosts that a namespace has in a view, by name. */
  hostsIn(view: View, namespace: string): Map<string, ViewedHost> {
    const hosts = new Map<string, ViewedHost>();
    for (const layer of view.toReversed()) {
      if (layer === liveLayer) {
        for (const host of this.hosts.values()) if (host.namespaces.includes(namespace)) hosts.set(host.name, host);
      }
      for (const [name, entry] of this.layers.get(layer) ?? []) {
        if (entry) hosts.set(name, entry);
        else hosts.delete(name);
      }
    }
    return hosts;
  }

  /** Facts are most of the compiler's memory, so a host that is equal in several places is one object. */
  private shared(host: ViewedHost): ViewedHost {
    const other = this.withSameFacts(host);
    if (!other) return host;
    return isDeepStrictEqual(other.labels, host.labels) ? other : { ...host, facts: other.facts };
  }

  private withSameFacts({ name, facts }: ViewedHost): ViewedHost | undefined {
    for (const hosts of [this.hosts, ...this.layers.values()]) {
      const other = hosts.get(name);
      if (other && isDeepStrictEqual(other.facts, facts)) return other;
    }
    return undefined;
  }
}

export interface Member extends InventoryHost {
  facts: JsonObject;
  /** The host as `fleet()` gives it, while it isn't draining. */
  shown: JsonObject;
}

interface Answered {
  /** Absent if it doesn't parse. */
  target?: Target;
  answer: TracedAnswer;
  /** The key of the `Draining` that it holds for, unless it holds for any. */
  draining?: string;
}

interface Snapshot {
  /** That of the live hosts when it was made. */
  version: number;
  all: Member[];
  /** By host name and by group. */
  byTerm: Map<string, Member[]>;
  answers: LRUCache<string, Answered>;
}

const byName = (a: Member, b: Member): number => compareText(a.name, b.name);
const liveView: View = [liveLayer];

/** The fleet as one site sees it: only the hosts of its namespace, with the groups and data that it gives them. */
export class SiteFleet {
  private readonly members = new WeakMap<ViewedHost, Member>();
  /** By view. */
  private readonly snapshots = new Map<string, Snapshot>();
  private layersVersion = 0;
  private readonly groups: Site['groups'];
  /** At the first level hosts have no `draining`, so a stored site that prints a whole host gives the same bytes. */
  readonly showsDraining: boolean;

  constructor(
    private readonly fleet: Fleet,
    private readonly namespace: string,
    private readonly inventory: Inventory,
    site: Pick<Site, 'groups' | 'level'>,
  ) {
    this.groups = site.groups;
    this.showsDraining = isAtLevel(site, 2);
  }

  memberOf(host: FleetHost): Member | undefined {
    return host.namespaces.includes(this.namespace) ? this.resolved(host) : undefined;
  }

  /** In name order. */
  select(target: Target, view = liveView): Member[] {
    const { all, byTerm } = this.snapshotOf(view);
    const isPlain = (term: string): boolean => this.groups.has(term) || (term !== 'all' && /^[\w.-]+$/.test(term));
    // Each host may ask for a target of its own, such as its peer, which must not cost a pass over the fleet.
    const narrowing = target.any.length > 0 ? target.any : target.all.slice(0, 1);
    const candidates = narrowing.every(isPlain)
      ? [...new Set(narrowing.flatMap((term) => byTerm.get(term.toLowerCase()) ?? []))].sort(byName)
      : all;
    return candidates.filter((member) => this.inventory.matches(target, member));
  }

  /**
   * One answer serves every host that asks, until the view changes. Only an `asker` that matches the target, but doesn't
   * yet in the view, gets its own: templates count on finding their host, as a cluster's member does in its list of peers.
   */
  answer(
    { key, target: text, view: narrow, mayShow }: Question & { kind: 'fleet' },
    draining: Draining,
    view = liveView,
    asker?: Member,
  ): TracedAnswer {
    const { answers, byTerm } = this.snapshotOf(view);
    const answerWith = (added: Member[]): Answered => {
      try {
        const target = parseTarget(text);
        const members = [...this.select(target, view), ...added].sort(byName);
        if (!this.showsDraining || !mayShow('draining'))
          return { target, answer: narrow(members.map(({ shown }) => shown)) };
        const hosts = members.map(({ name, shown }) =>
          draining.names.has(name) ? { ...shown, draining: true } : shown,
        );
        return { target, answer: { ...narrow(hosts), showsDraining: true }, draining: draining.key };
      } catch (error) {
        return { answer: { failure: { kind: 'error', message: 'fleet() needs a target.', detail: messageOf(error) } } };
      }
    };
    let shared = answers.get(key);
    if (shared === undefined || (shared.draining ?? draining.key) !== draining.key) {
      shared = answerWith([]);
      answers.set(key, shared);
    }
    const { target, answer } = shared;
    if (view === liveView || !asker || !target || !this.inventory.matches(target, asker)) return answer;
    const viewed = byTerm.get(asker.name.toLowerCase())?.find(({ name }) => name === asker.name);
    return viewed && this.inventory.matches(target, viewed) ? answer : answerWith([asker]).answer;
  }

  private resolved(host: ViewedHost): Member {
    let member = this.members.get(host);
    if (member === undefined) {
      const resolved = this.inventory.resolve(host);
      const { name, labels, groups, data, conflicts } = resolved;
      const shown: JsonObject = {
        name,
        labels,
        groups,
        facts: host.facts,
        ...(conflicts.length === 0 ? { data } : {}),
      };
      if (this.showsDraining) shown.draining = false;
      member = { facts: host.facts, shown, ...resolved };
      this.members.set(host, member);
    }
    return member;
  }

  private snapshotOf(view: View): Snapshot {
    const { version, layersVersion } = this.fleet;
    if (layersVersion !== this.layersVersion) {
      for (const key of this.snapshots.keys()) if (key !== liveLayer) this.snapshots.delete(key);
      this.layersVersion = layersVersion;
    }
    const key = view === liveView ? liveLayer : view.join(' ');
    const known = this.snapshots.get(key);
    if (known && (known.version === version || !view.includes(liveLayer))) return known;
    const all = [...this.fleet.hostsIn(view, this.namespace).values()].map((host) => this.resolved(host)).sort(byName);
    const byTerm = groupByEach(all, ({ name, groups }) => [name, ...groups].map((term) => term.toLowerCase()));
    const snapshot = { version, all, byTerm, answers: new LRUCache<string, Answered>({ max: limits.fleetViews }) };
    this.snapshots.set(key, snapshot);
    return snapshot;
  }
}
