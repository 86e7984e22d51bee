import { rankGroups } from '../inventory/group-ranks.ts';
import { isPlainName } from '../inventory/host-patterns.ts';
import { Inventory } from '../inventory/inventory.ts';
import { checkNesting } from '../parse/parse-inventory.ts';
import type { ProblemList } from '../site/problem-list.ts';
import type { DataNode, Site, Target } from '../site/site.ts';
import { formatPlace, type Place } from '../site/site-files.ts';
import { nearestName, quote } from '../site/wording.ts';

export interface WrittenTarget {
  target: Target;
  place: Place;
}

function sets(node: DataNode | undefined, [key, ...rest]: string[]): boolean {
  if (node === undefined) return false;
  return key === undefined || !node.entries || node.replace === true || sets(node.entries.get(key), rest);
}

/** Hosts that the site names have known groups, so their disagreements show now, unless a label could settle one. */
function checkDisagreements(site: Site, inventory: Inventory, names: Set<string>, problems: ProblemList): void {
  const labelled = [...rankGroups(site.groups).values()].filter(({ group }) => group.labels.length > 0);
  const byLabel = [...new Set(labelled.flatMap((rank) => [rank, ...rank.containers]))].map(({ group }) => group);
  const [seenGroups, seenPlaces] = [new Set<string>(), new Set<string>()];
  for (const name of names) {
    const host = { name, labels: {} };
    const groups = inventory.groupsOf(host);
    if (groups.length < 2 || seenGroups.has(groups.join())) continue;
    if (!site.hosts.has(name)) seenGroups.add(groups.join());
    for (const conflict of inventory.resolve(host).conflicts) {
      if (seenPlaces.has(formatPlace(conflict))) continue;
      if (byLabel.some((group) => !groups.includes(group.name) && sets(group.data, conflict.path))) continue;
      seenPlaces.add(formatPlace(conflict));
      problems.error(conflict, conflict.message);
    }
  }
}

/** Hosts need not be declared, so an unknown name is no error. But it is likely a slip if it isn't like a host's. */
function warnOfUnknownName(term: string, place: Place, site: Site, problems: ProblemList): void {
  const hostLike = /\d|\w\.\w/;
  const nearest = nearestName(term, ['all', ...site.groups.keys()]);
  // web1 is no slip for the group web, but k8s-node is one for k8s-nodes.
  if (hostLike.test(term) && !hostLike.test(nearest ?? '')) return;
  const fix = nearest === undefined ? '' : ` Did you mean ${quote(nearest)}?`;
  problems.warn(place, `There is no group ${quote(term)}, so it matches only a host of that name.${fix}`);
}

export function checkInventory(site: Site, targets: WrittenTarget[], problems: ProblemList): void {
  if (!checkNesting(site.groups, problems)) return;
  const inventory = new Inventory(site);
  const names = inventory.declaredNames();
  checkDisagreements(site, inventory, names, problems);
  checkTargets(site, targets, names, problems);
}

/** A slip in the target of a `fleet()` gives no hosts, and so would empty a balancer's list without a word. */
export function checkFleetTargets(site: Site, targets: WrittenTarget[], problems: ProblemList): void {
  // An inventory needs groups that nest as they should.
  if (targets.length === 0 || problems.errorCount > 0) return;
  checkTargets(site, targets, new Inventory(site).declaredNames(), problems);
}

function checkTargets(site: Site, targets: WrittenTarget[], names: Set<string>, problems: ProblemList): void {
  for (const { target, place } of targets) {
    for (const term of [...target.any, ...target.all, ...target.except]) {
      if (term === 'all' || !isPlainName(term)) continue;
      if (!site.groups.has(term) && !names.has(term)) warnOfUnknownName(term, place, site, problems);
      if (site.groups.has(term) && site.hosts.has(term)) {
        problems.warn(place, `${quote(term)} is both a group and a host. In a target it means the group.`);
      }
    }
  }
}
