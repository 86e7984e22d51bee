// How the fleet gets into a namespace's base layer (see model/staging.ts). All later changes to the views are in inputs/.
import { baseLayer, type Staging } from '../model/staging.ts';
import { chunks } from '../store/chunks.ts';
import { type LayerRow, layerRow } from '../store/layers.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Reads, Tx } from '../store/store.ts';
import { readMembers } from './fleet-mirror.ts';

export type StagingRepositories = 'layers' | 'dirty' | 'inventory';

/** The hosts that have changed after the ticket `since` and now differ from the base layer, a batch at a time. */
export async function* changesToBase(
  store: Reads<StagingRepositories>,
  namespace: Namespace,
  since: number,
): AsyncGenerator<LayerRow[]> {
  for (const some of chunks([...new Set(await store.dirty.changedInFleet(since))])) {
    const members = (await readMembers(store, some, [namespace])).filter(({ namespaces }) => namespaces.length > 0);
    const live = new Map(members.map((member) => [member.name, member]));
    const base = await store.layers.digests({ namespace: namespace.name, layer: baseLayer }, some);
    const rows = some.map((host) => layerRow(host, live.get(host) ?? null));
    yield rows.filter(({ host, digest }) => digest !== (base.get(host) ?? ''));
  }
}

export function standingOf({ generation, revision, lastRollback }: Namespace): Staging['followed'] {
  return { generation, revision, lastRollback };
}

/** Takes the fleet as it is now for proven, unless the namespace stages its inputs already. The caller stores it. */
export async function beginStaging(tx: Tx<StagingRepositories>, namespace: Namespace, revision: number): Promise<void> {
  if (namespace.staging) return;
  for await (const rows of changesToBase(tx, namespace, 0)) {
    await tx.layers.put({ namespace: namespace.name, layer: baseLayer }, rows);
  }
  const version = await tx.layers.nextVersion();
  namespace.staging = {
    since: revision,
    settings: revision,
    followed: standingOf(namespace),
    version,
    layers: { [baseLayer]: version },
    seen: await tx.dirty.lastFleetTicket(),
    failures: [],
  };
}
