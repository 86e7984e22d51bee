import { compareText } from '@trueup/shared/json';
import type { Group } from '../site/site.ts';

export interface RankedGroup {
  group: Group;
  /** Every group that contains it, at any distance. */
  containers: ReadonlySet<RankedGroup>;
  /** The highest priority of itself and its containers. It must come after them, so it can't rank lower. */
  standing: number;
  /** Orders groups of one standing: the lowest priority of itself and those of them that it must come before. */
  floor: number;
  /** Its turn in the merge. Later wins. */
  turn: number;
}

/** Whether neither group outranks the other. Then the order of their turns must not decide anything. */
export function areEqualInRank(a: RankedGroup, b: RankedGroup): boolean {
  if (a === b || a.containers.has(b) || b.containers.has(a)) return false;
  return a.standing === b.standing && (a.floor === b.floor || a.group.priority === b.group.priority);
}

function byRank(a: RankedGroup, b: RankedGroup): number {
  // A group has more containers than any group that contains it.
  const byNesting = a.containers.size - b.containers.size;
  return a.standing - b.standing || a.floor - b.floor || byNesting || compareText(a.group.name, b.group.name);
}

/** Orders groups that nest without a cycle: a container before what it contains, and otherwise by priority. */
export function rankGroups(groups: ReadonlyMap<string, Group>): Map<string, RankedGroup> {
  const parents = new Map([...groups.keys()].map((name) => [name, [] as Group[]]));
  for (const group of groups.values()) for (const child of group.groups) parents.get(child)?.push(group);

  const ranked = new Map<string, RankedGroup>();
  function rank(group: Group): RankedGroup {
    const known = ranked.get(group.name);
    if (known) return known;
    const above = (parents.get(group.name) ?? []).map(rank);
    const containers = new Set(above.flatMap((parent) => [parent, ...parent.containers]));
    const standing = above.reduce((most, parent) => Math.max(most, parent.standing), group.priority);
    for (const each of containers) if (each.standing === standing) each.floor = Math.min(each.floor, group.priority);
    const result = { group, containers, standing, floor: group.priority, turn: 0 };
    ranked.set(group.name, result);
    return result;
  }
  for (const [turn, each] of [...groups.values()].map(rank).sort(byRank).entries()) each.turn = turn;
  return ranked;
}
