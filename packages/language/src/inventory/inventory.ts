// The inventory answers three questions about a host, from its name and labels alone: which groups it is in, what its data
// is, and which targets match it. Data is merged in layers: the site's, then each group's in rank order, then the host's.
import { append } from '@trueup/shared/group-by';
import { compareText, type JsonObject } from '@trueup/shared/json';
import type { Site, Target } from '../site/site.ts';
import { formatPlace, type SiteProblem } from '../site/site-files.ts';
import { describeValue, quote } from '../site/wording.ts';
import { type RankedGroup, rankGroups } from './group-ranks.ts';
import { PatternIndex } from './host-patterns.ts';
import { type Disagreement, mergeData, type Setting, type TracedValue, traceData } from './merge-data.ts';

export interface HostIdentity {
  name: string;
  labels: Record<string, string>;
}

export interface DataConflict extends SiteProblem {
  path: string[];
}

export interface InventoryHost extends HostIdentity {
  /** In name order. */
  groups: string[];
  /** Frozen. */
  data: JsonObject;
  /** Where groups of equal rank disagree. While there is one, `data` must not be used. */
  conflicts: DataConflict[];
}

interface Terms {
  everyHost: boolean;
  groups: Set<string>;
  names: PatternIndex<true>;
}

function conflictOf(host: string, { path, between: [one, other] }: Disagreement): DataConflict {
  const [first, second] = [one, other].map(
    ({ rank, node }) =>
      `${quote(rank?.group.name ?? '')} gives ${describeValue(node.value)} at ${formatPlace(node.place)}`,
  );
  const message =
    `Two groups of equal rank disagree on ${quote(path.join('.') || 'data')} for ${host}: ${first}, and ${second}. ` +
    'Give one of them a higher "priority", or set the key for the host.';
  return { ...other.node.place, path, message };
}

/** Says which groups, data and targets a host has. The work for one host doesn't grow with the number of others. */
export class Inventory {
  private readonly ranks: Map<string, RankedGroup>;
  private readonly byName = new PatternIndex<RankedGroup>();
  /** Under `KEY=VALUE` for the first of the labels that a group asks for. */
  private readonly byLabel = new Map<string, RankedGroup[]>();
  private readonly targets = new WeakMap<Target, { any: Terms; all: Terms[]; except: Terms }>();

  constructor(private readonly site: Pick<Site, 'data' | 'groups' | 'hosts'>) {
    this.ranks = rankGroups(site.groups);
    for (const rank of this.ranks.values()) {
      for (const pattern of rank.group.hosts) this.byName.add(pattern, rank);
      const [key, values = []] = rank.group.labels[0] ?? [];
      for (const value of values) append(this.byLabel, `${key}=${value}`, rank);
    }
  }

  resolve({ name, labels }: HostIdentity): InventoryHost {
    const groups = this.groupsOf({ name, labels });
    const disagreements: Disagreement[] = [];
    const data = mergeData(this.settingsOf({ name, labels, groups }), disagreements) as JsonObject;
    return { name, labels, groups, data, conflicts: disagreements.map((each) => conflictOf(name, each)) };
  }

  /** In name order. */
  groupsOf({ name, labels }: HostIdentity): string[] {
    const hasLabels = ({ group }: RankedGroup): boolean =>
      group.labels.every(([key, values]) => values.some((value) => labels[key] === value));
    const labelled = Object.entries(labels).flatMap(([key, value]) => this.byLabel.get(`${key}=${value}`) ?? []);
    const direct = [...labelled.filter(hasLabels), ...this.byName.find(name)];
    const all = new Set(direct.flatMap((rank) => [rank, ...rank.containers]));
    return [...all].map(({ group }) => group.name).sort(compareText);
  }

  matches(target: Target, host: Pick<InventoryHost, 'name' | 'groups'>): boolean {
    const { any, all, except } = this.termsOf(target);
    const reaches = ({ everyHost, groups, names }: Terms): boolean =>
      everyHost || host.groups.some((group) => groups.has(group)) || names.find(host.name).length > 0;
    return (target.any.length === 0 || reaches(any)) && all.every(reaches) && !reaches(except);
  }

  /** Each leaf of the host's data, with what set it and what that overrode. */
  origins(host: InventoryHost): TracedValue[] {
    return traceData(this.settingsOf(host));
  }

  /** The hosts that the site spells out, under `hosts` or in a group. */
  declaredNames(): Set<string> {
    return new Set([...this.site.hosts.keys(), ...this.byName.names()]);
  }

  private settingsOf({ name, groups }: HostIdentity & { groups: string[] }): Setting[] {
    const ranks = groups.flatMap((group) => this.ranks.get(group) ?? []).sort((a, b) => a.turn - b.turn);
    const layers = [
      { layer: 'data', node: this.site.data },
      ...ranks.map((rank) => ({ layer: `group ${rank.group.name}`, rank, node: rank.group.data })),
      { layer: `host ${name}`, node: this.site.hosts.get(name)?.data },
    ];
    return layers.flatMap(({ node, ...layer }) => (node ? [{ ...layer, node }] : []));
  }

  private termsOf(target: Target): { any: Terms; all: Terms[]; except: Terms } {
    const terms = this.targets.get(target) ?? {
      any: this.index(target.any),
      all: target.all.map((term) => this.index([term])),
      except: this.index(target.except),
    };
    this.targets.set(target, terms);
    return terms;
  }

  /** A group's name means the group alone, so a host can't join it by taking that name. */
  private index(terms: string[]): Terms {
    const groups = new Set(terms.filter((term) => this.site.groups.has(term)));
    const names = new PatternIndex<true>();
    for (const term of terms) if (!groups.has(term)) names.add(term, true);
    return { everyHost: terms.includes('all'), groups, names };
  }
}
