/** The first cycle that can be reached from `starts`, with its first vertex repeated at the end. */
export function findCycle<Vertex>(
  starts: Iterable<Vertex>,
  next: (vertex: Vertex) => Iterable<Vertex>,
): Vertex[] | undefined {
  const isOpen = new Map<Vertex, boolean>();
  // The path is a list, not the call stack, because a chain may be as long as the site.
  const path: Vertex[] = [];
  const pending = [starts[Symbol.iterator]()];
  for (let rest = pending.at(-1); rest; rest = pending.at(-1)) {
    const step = rest.next();
    if (step.done) {
      pending.pop();
      for (const finished of path.splice(-1)) isOpen.set(finished, false);
    } else if (isOpen.get(step.value)) {
      return [...path.slice(path.indexOf(step.value)), step.value];
    } else if (!isOpen.has(step.value)) {
      isOpen.set(step.value, true);
      path.push(step.value);
      pending.push(next(step.value)[Symbol.iterator]());
    }
  }
  return undefined;
}
