import type { Change, ResourceRef } from '../protocol/report.ts';

export type ByHost<Item> = [host: string, item: Item][];

export interface ChangeGroup<Item = Change> {
  hosts: string[];
  changes: Item[];
}

/** Each distinct change appears once, under exactly the hosts that share it. The widest group comes first. */
export function groupChanges<Item extends ResourceRef & Partial<Change>>(changes: ByHost<Item>): ChangeGroup<Item>[] {
  const distinct = new Map<string, { change: Item; hosts: Set<string> }>();
  for (const [host, change] of changes) {
    const { namespace, policy, resource, action, diff, removes, reverts } = change;
    const key = JSON.stringify([namespace, policy, resource, action, diff, removes, reverts]);
    const entry = distinct.get(key) ?? { change, hosts: new Set() };
    distinct.set(key, entry);
    entry.hosts.add(host);
  }
  const groups = new Map<string, ChangeGroup<Item>>();
  for (const { change, hosts } of distinct.values()) {
    const key = [...hosts].join(' ');
    const group = groups.get(key) ?? { hosts: [...hosts], changes: [] };
    groups.set(key, group);
    group.changes.push(change);
  }
  return [...groups.values()].sort((a, b) => b.hosts.length - a.hosts.length);
}

export const hostsIn = (...lists: ByHost<unknown>[]): number => new Set(lists.flat().map(([host]) => host)).size;
