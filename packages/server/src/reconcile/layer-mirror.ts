import type { Compiler } from '@trueup/language/compile/compiler';
import pLimit from 'p-limit';
import { layerIn } from '../model/staging.ts';
import { chunks } from '../store/chunks.ts';
import { entryOf, type LayerRef } from '../store/layers.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, Store } from '../store/store.ts';

export type LayerSource = Reads<'namespaces' | 'layers'> & Pick<Store, 'lostConnections'>;

interface Copy {
  /** Undefined while it isn't known to be that of the store. */
  version?: number;
  digests: Map<string, string>;
}

function layersOf(namespaces: Namespace[]): Map<string, { ref: LayerRef; version: number }> {
  return new Map(
    namespaces.flatMap(({ name: namespace, staging }) =>
      Object.entries(staging?.layers ?? {}).map(
        ([layer, version]) => [layerIn(namespace, layer), { ref: { namespace, layer }, version }] as const,
      ),
    ),
  );
}

/** Keeps the compiler's copy of the stored views up with the store, reading only the entries that changed. */
export class LayerMirror {
  readonly #copies = new Map<string, Copy>();
  #lostConnections = 0;
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly store: LayerSource,
    private readonly compiler: Compiler,
  ) {}

  /** Afterwards the copy is at least as new as `namespaces`. */
  async sync(namespaces: Namespace[]): Promise<void> {
    const layers = layersOf(namespaces);
    if (layers.size + this.#copies.size === 0) return;
    await this.#oneAtATime(async () => {
      const { lostConnections } = this.store;
      // A failover to a lagging replica takes the store back in time, and its versions are then drawn again.
      if (lostConnections !== this.#lostConnections) for (const copy of this.#copies.values()) copy.version = undefined;
      this.#lostConnections = lostConnections;
      const isCurrent = [...layers].every(([name, { version }]) => this.#copies.get(name)?.version === version);
      if (!isCurrent || layers.size !== this.#copies.size) await this.#catchUp();
    });
  }

  async #catchUp(): Promise<void> {
    const layers = layersOf(await this.store.namespaces.list());
    for (const [name, { digests }] of this.#copies) {
      if (layers.has(name)) continue;
      await this.compiler.updateLayer(name, [], [...digests.keys()]);
      this.#copies.delete(name);
    }
    for (const [name, { ref, version }] of layers) {
      const copy: Copy = this.#copies.get(name) ?? { digests: new Map() };
      this.#copies.set(name, copy);
      if (copy.version === version) continue;
      copy.version = undefined;
      await this.#copy(name, ref, copy.digests);
      copy.version = version;
    }
  }

  async #copy(name: string, ref: LayerRef, digests: Map<string, string>): Promise<void> {
    const stored = await this.store.layers.digests(ref);
    const hosts = new Set([...stored.keys(), ...digests.keys()]);
    for (const some of chunks([...hosts].filter((host) => stored.get(host) !== digests.get(host)))) {
      const rows = await this.store.layers.rows(ref, some);
      const present = new Set(rows.map(({ host }) => host));
      const gone = some.filter((host) => !present.has(host));
      await this.compiler.updateLayer(name, rows.map(entryOf), gone);
      for (const host of gone) digests.delete(host);
      for (const { host, digest } of rows) digests.set(host, digest);
    }
  }
}
