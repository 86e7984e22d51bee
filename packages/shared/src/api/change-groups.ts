import type { Change } from '../protocol/report.ts';
import type { Plan } from './changes.ts';

export interface ChangeGroup {
  hosts: string[];
  changes: Change[];
}

/** Each distinct change appears once, under exactly the hosts that share it. The widest group comes first. */
export function groupChanges(changes: [host: string, change: Change][]): ChangeGroup[] {
  const distinct = new Map<string, { change: Change; hosts: Set<string> }>();
  for (const [host, change] of changes) {
    const key = JSON.stringify([change.namespace, change.policy, change.resource, change.action, change.diff]);
    const entry = distinct.get(key) ?? { change, hosts: new Set() };
    distinct.set(key, entry);
    entry.hosts.add(host);
  }
  const groups = new Map<string, ChangeGroup>();
  for (const { change, hosts } of distinct.values()) {
    const key = [...hosts].join(' ');
    const group = groups.get(key) ?? { hosts: [...hosts], changes: [] };
    groups.set(key, group);
    group.changes.push(change);
  }
  return [...groups.values()].sort((a, b) => b.hosts.length - a.hosts.length);
}

export function changesByHost(plan: Plan, kind: 'changes' | 'drift'): [string, Change][] {
  return plan.hosts.flatMap((host) => host[kind].map((change): [string, Change] => [host.name, change]));
}
