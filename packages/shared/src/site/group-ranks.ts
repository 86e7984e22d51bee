import { compareText } from '../json.ts';
import type { Group } from './site.ts';

export interface RankedGroup {
  group: Group;
  /** Every group that contains it, at any distance. */
  containers: ReadonlySet<RankedGroup>;
  /** The highest priority of itself and its containers. It must come after them, so it can't rank lower. */
  standing: number;
  /** Its turn in the merge. Later wins. */
  turn: number;
}

/** Whether neither group outranks the other. Then the order of their turns must not decide anything. */
export function areEqualInRank(a: RankedGroup, b: RankedGroup): boolean {
  const areRelated = a === b || a.containers.has(b) || b.containers.has(a);
  return !areRelated && a.standing === b.standing && a.group.priority === b.group.priority;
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
    const result = { group, containers, standing, turn: -1 };
    ranked.set(group.name, result);
    return result;
  }
  const byRank = (a: RankedGroup, b: RankedGroup): number =>
    a.standing - b.standing || a.group.priority - b.group.priority || compareText(a.group.name, b.group.name);

  let turn = 0;
  function takeTurn(each: RankedGroup): void {
    if (each.turn >= 0) return;
    [...each.containers].sort(byRank).forEach(takeTurn);
    each.turn = turn++;
  }
  [...groups.values()].map(rank).sort(byRank).forEach(takeTurn);
  return ranked;
}
