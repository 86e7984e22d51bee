import type { DataNode, Site } from '../site/site.ts';

/** Every key that some layer of data sets. */
export class DataKeys {
  readonly keys = new Map<string, DataKeys>();
  /** Whether some layer has a list or a scalar here, below which nothing is checked. */
  isOpen = false;

  static of({ data, groups, hosts }: Site): DataKeys {
    const root = new DataKeys();
    for (const layer of [{ data }, ...groups.values(), ...hosts.values()]) if (layer.data) root.add(layer.data);
    return root;
  }

  /** Where the path leaves all that any layer sets: its length up to there, and the keys that exist instead. */
  firstMissing(path: string[], depth = 0): { depth: number; known: Iterable<string> } | undefined {
    const key = path[depth];
    if (key === undefined || this.isOpen) return undefined;
    const inner = this.keys.get(key);
    return inner ? inner.firstMissing(path, depth + 1) : { depth, known: this.keys.keys() };
  }

  private add({ entries }: DataNode): void {
    this.isOpen ||= entries === undefined;
    for (const [key, node] of entries ?? []) {
      const inner = this.keys.get(key) ?? new DataKeys();
      this.keys.set(key, inner);
      inner.add(node);
    }
  }
}
