import { findCycle } from '@trueup/language/site/find-cycle';
import { printable } from '@trueup/language/site/wording';
import { TrueupError } from '@trueup/shared/errors';
import { groupByEach } from '@trueup/shared/group-by';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { AnsibleGroup, AnsibleHost, AnsibleInventory, Variables } from './ansible-inventory.ts';

export interface PlannedGroup {
  group: AnsibleGroup;
  hosts: string[];
  data: Variables;
  /** Only where it must rank above or below a group that neither contains it nor lies in it. */
  priority?: number;
}

export interface SitePlan {
  data: Variables;
  /** In the order in which Ansible merges them. */
  groups: PlannedGroup[];
  hosts: Map<string, Variables>;
}

type Ancestors = Map<AnsibleGroup, { depth: number; all: Set<AnsibleGroup> }>;

function ancestorsOf(groups: AnsibleGroup[]): Ancestors {
  const cycle = findCycle(groups, (group) => group.children);
  if (cycle) {
    const names = cycle.map(({ name }) => printable(name)).join(' -> ');
    throw new TrueupError('invalid-inventory', `Groups contain each other: ${names}. Remove one child.`);
  }
  const ancestors: Ancestors = new Map();
  let level = groups.filter(({ parents }) => parents.size === 0);
  // A group is visited at every depth at which it lies. The last visit sees all of its parents complete.
  for (let depth = 0; level.length > 0; depth++) {
    if (depth >= limits.siteDepth) {
      throw new TrueupError('invalid-inventory', `The groups nest more than ${limits.siteDepth} deep.`);
    }
    for (const group of level) {
      const all = new Set([...group.parents].flatMap((parent) => [parent, ...(ancestors.get(parent)?.all ?? [])]));
      ancestors.set(group, { depth, all });
    }
    level = [...new Set(level.flatMap(({ children }) => [...children]))];
  }
  return ancestors;
}

function joined(layers: Variables[]): Variables {
  return new Map(layers.flatMap((layer) => [...layer]));
}

/** Groups that set one key and aren't nested in each other. Ansible orders them by depth and name; a site doesn't. */
function contested(groups: PlannedGroup[], ancestors: Ancestors): PlannedGroup[] {
  const setters = groupByEach(groups, ({ data }) => data.keys());
  const isChain = (list: PlannedGroup[]): boolean =>
    list.every(({ group }, n) => n === 0 || ancestors.get(group)?.all.has(list[n - 1]?.group ?? group));
  return [...setters.values()].filter((list) => !isChain(list)).flat();
}

/**
 * Ansible puts every group_vars file above every group's variables in the inventory, which a site's one layer
 * for each group can't say. Where that changes a value, the host gets it.
 */
function dataOf(host: AnsibleHost, groups: PlannedGroup[]): Variables {
  const filed = joined(groups.map(({ group }) => group.filed));
  const inSite = joined(groups.map(({ data }) => data));
  const pinned = new Map([...filed].filter(([key, value]) => inSite.get(key) !== value));
  return joined([pinned, host.variables, host.filed]);
}

/** Lays an inventory out as a site in which every host has the groups and the values that Ansible gives it. */
export function planSite(inventory: AnsibleInventory): SitePlan {
  const { all, ungrouped } = inventory;
  const loose = [...inventory.hosts.values()].filter(({ groups }) => groups.size === 0).map(({ name }) => name);
  const isNeeded = loose.length + ungrouped.variables.size + ungrouped.filed.size > 0;
  const named = [...inventory.groups.values()].filter((group) => group !== all && (group !== ungrouped || isNeeded));
  const ancestors = ancestorsOf(named);
  const depthOf = (group: AnsibleGroup): number => ancestors.get(group)?.depth ?? 0;
  named.sort((a, b) => depthOf(a) - depthOf(b) || a.priority - b.priority || compareText(a.name, b.name));

  const groups = named.map((group): PlannedGroup => {
    const unhidden = new Map([...group.variables].filter(([key]) => !all.filed.has(key)));
    return { group, hosts: group === ungrouped ? loose : [...group.patterns], data: joined([unhidden, group.filed]) };
  });
  const turns = new Map(named.map((group, turn) => [group, turn]));
  const ranked = new Set<PlannedGroup>();
  const hosts = new Map<string, Variables>();
  for (const host of inventory.hosts.values()) {
    const direct = host.groups.size > 0 ? [...host.groups] : [ungrouped];
    const own = [...new Set(direct.flatMap((group) => [group, ...(ancestors.get(group)?.all ?? [])]))]
      .map((group) => turns.get(group) ?? -1)
      .sort((a, b) => a - b)
      .flatMap((turn) => groups[turn] ?? []);
    for (const group of contested(own, ancestors)) ranked.add(group);
    hosts.set(host.name, dataOf(host, own));
  }
  for (const [index, group] of groups.filter((each) => ranked.has(each)).entries()) group.priority = (index + 1) * 10;
  return { data: joined([all.variables, all.filed]), groups, hosts };
}
