import { groupByEach } from '@trueup/shared/group-by';
import { findCycle } from './find-cycle.ts';
import { printable, quote } from './wording.ts';

/** `names` are a resource's id and tags. */
export interface Edges {
  names: readonly string[];
  after: readonly string[];
  notify: readonly string[];
}

/** Resources that each wait for the next, with the first one repeated at the end. Empty if there are none. */
export function findOrderCycle<Item extends Edges>(items: readonly Item[]): Item[] {
  const byName = groupByEach(items, ({ names }) => names);
  const notifiers = groupByEach(items, ({ notify }) => notify);
  // The set that a name reaches is a vertex of its own, which keeps a tag's edges from being multiplied out.
  type Vertex = Item | Item[];
  // A reference never reaches the resource that makes it.
  const others = (set: Item[] | undefined, self: Item, isInSet: boolean): Vertex[] =>
    set === undefined ? [] : isInSet ? set.filter((each) => each !== self) : [set];
  const awaited = (vertex: Vertex): Vertex[] =>
    Array.isArray(vertex)
      ? vertex
      : [
          ...vertex.after.flatMap((name) => others(byName.get(name), vertex, vertex.names.includes(name))),
          ...vertex.names.flatMap((name) => others(notifiers.get(name), vertex, vertex.notify.includes(name))),
        ];
  // On a cycle, some resource has an `after`, or else each one notifies.
  const starts = items.filter(({ after, notify }) => after.length + notify.length > 0);
  const cycle = (findCycle<Vertex>(starts, awaited) ?? [])
    .slice(1)
    .filter((each): each is Item => !Array.isArray(each));
  return [...cycle.slice(-1), ...cycle];
}

export function describeOrderCycle(ids: string[]): string {
  const path = ids.map((id) => printable(id)).join(' -> ');
  return `A dependency cycle, each waiting for the next: ${path}. Remove one "after" or "notify".`;
}

/** For an edge of a task's step that points the wrong way. */
export function describeStepOrder(key: 'after' | 'notify', name: string): string {
  const [side, fix] = key === 'after' ? ['earlier', 'up'] : ['later', 'down'];
  return `"${key}" names ${quote(name)}, which is no ${side} step. Steps run in their written order, so move that one ${fix}.`;
}
