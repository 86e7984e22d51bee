import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { sizeOfPattern } from '../inventory/host-patterns.ts';
import { parseTarget } from '../inventory/targets.ts';
import { GroupKeys, HostKeys } from '../schema/site-schema.ts';
import { findCycle } from '../site/find-cycle.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { Group, HostEntry, Target } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { quote, suggest } from '../site/wording.ts';
import { type Entry, jsonOf, type Node } from '../yaml/yaml-tree.ts';
import { dataOf } from './parse-data.ts';
import { itemsOf, Section } from './section.ts';

/** Reads the patterns and targets of one site, and holds their ranges to one limit. */
export class PatternReader {
  /** Every target that was read. */
  readonly targets: { target: Target; place: Place }[] = [];
  private names = 0;

  constructor(private readonly problems: ProblemList) {}

  isValid(pattern: string, place: Place): boolean {
    const size = this.attempt(place, () => sizeOfPattern(pattern));
    this.names += (size ?? 1) - 1;
    if (this.names > limits.siteRangeNames) {
      this.problems.stop(place, `The site's ranges stand for more than ${limits.siteRangeNames} names. Use globs.`);
    }
    return size !== undefined;
  }

  target(node: Node): Target | undefined {
    if (node.kind === 'broken' || itemsOf(node).some((item) => item.kind === 'broken')) return undefined;
    const written = jsonOf(node, true);
    const target = this.attempt(node.place, () => parseTarget(written));
    if (target === undefined) return undefined;
    const emptied = (['any', 'all'] as const).find(
      (part) => node.kind === 'map' && node.entries.has(part) && target[part].length === 0,
    );
    if (emptied) return this.problems.error(node.place, `The target's "${emptied}" is empty. Fill it, or remove it.`);
    for (const term of [...target.any, ...target.all, ...target.except]) this.isValid(term, node.place);
    this.targets.push({ target, place: node.place });
    return target;
  }

  private attempt<Result>(place: Place, read: () => Result): Result | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof TrueupError)) throw error;
      return this.problems.error(place, error.message);
    }
  }
}

export interface InventoryContext {
  problems: ProblemList;
  patterns: PatternReader;
  groupNames: ReadonlyMap<string, unknown>;
}

export function parseGroup(name: string, entry: Entry, { problems, patterns, groupNames }: InventoryContext): Group {
  const section = new Section(entry, GroupKeys, `The group ${quote(name)}`, problems);
  if (name === 'all') {
    problems.error(entry.place, '"all" always means every host. Put their data in the top-level "data".');
  }
  function listed(key: 'hosts' | 'groups', isValid: (text: string, place: Place) => boolean): string[] {
    const nodes = itemsOf(section.node(key));
    return (section.value(key) ?? []).filter((text, index) => isValid(text, nodes[index]?.place ?? entry.place));
  }
  function isKnownGroup(child: string, place: Place): boolean {
    if (groupNames.has(child)) return true;
    problems.error(place, `There is no group ${quote(child)}.${suggest(child, groupNames.keys())}`);
    return false;
  }
  return {
    name,
    place: entry.place,
    labels: Object.entries(section.value('labels') ?? {}),
    hosts: listed('hosts', (pattern, place) => patterns.isValid(pattern, place)),
    groups: listed('groups', isKnownGroup),
    priority: section.value('priority') ?? 0,
    ...dataOf(section.node('data'), problems),
  };
}

export function parseHost(name: string, entry: Entry, problems: ProblemList): HostEntry {
  const section = new Section(entry, HostKeys, `The host ${quote(name)}`, problems, (key) => key === 'labels');
  if (section.entries.has('labels')) {
    problems.error(section.placeOf('labels'), 'Labels come from the join token, or from "trueup hosts label".');
  }
  return { name, place: entry.place, ...dataOf(section.node('data'), problems) };
}

/** Whether groups nest without a cycle, and within the limit. */
export function checkNesting(groups: ReadonlyMap<string, Group>, problems: ProblemList): boolean {
  const childrenOf = (group: Group): Group[] => group.groups.flatMap((name) => groups.get(name) ?? []);
  const cycle = findCycle(groups.values(), childrenOf);
  if (cycle?.[0]) {
    const names = cycle.map(({ name }) => name).join(' -> ');
    problems.error(cycle[0].place, `Groups contain each other: ${names}. Take one out of the other's "groups".`);
    return false;
  }
  let level = [...groups.values()];
  for (let depth = 0; depth < limits.siteDepth; depth++) level = [...new Set(level.flatMap(childrenOf))];
  if (level[0]) problems.error(level[0].place, `This group lies over ${limits.siteDepth} groups deep. Flatten them.`);
  return level.length === 0;
}
