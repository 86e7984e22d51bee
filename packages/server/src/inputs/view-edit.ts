import { limits } from '@trueup/shared/limits';
import { baseLayer, behindLayer, failedLayer, type InputFailure, keptLayer, type Staging } from '../model/staging.ts';
import { chunks } from '../store/chunks.ts';
import { type LayerRef, type LayerRow, layerRow } from '../store/layers.ts';
import type { Namespace } from '../store/namespaces.ts';
import type { Tx } from '../store/store.ts';

export type StagingNamespace = Namespace & { staging: Staging };

export const isStaging = (namespace: Namespace): namespace is StagingNamespace => namespace.staging !== undefined;

export type ViewRepositories = 'layers' | 'namespaces' | 'dirty' | 'rollouts';

/** The one way to change a namespace's views. It keeps the layers and their record in `Staging` in step. */
export class ViewEdit {
  private constructor(
    private readonly tx: Tx<ViewRepositories>,
    private readonly namespace: Namespace,
    readonly staging: Staging,
  ) {}

  /** `namespace` must have been read in this write. */
  static async open(tx: Tx<ViewRepositories>, namespace: StagingNamespace): Promise<ViewEdit> {
    namespace.staging.version = await tx.layers.nextVersion();
    return new ViewEdit(tx, namespace, namespace.staging);
  }

  /** Puts changes into the base. The policies in `unproven` go on reading what it had. */
  async advance(changes: LayerRow[], unproven: string[]): Promise<void> {
    for (const some of chunks(changes)) {
      const hosts = some.map(({ host }) => host);
      const earlier = unproven.length > 0 ? await this.#inBase(hosts) : [];
      for (const policy of unproven) await this.tx.layers.add(this.#written(behindLayer(policy)), earlier);
      const base = this.#written(baseLayer);
      await this.tx.layers.remove(base, hosts);
      await this.tx.layers.put(
        base,
        some.filter(({ digest }) => digest !== ''),
      );
    }
  }

  /**
   * Ends the keeping back of mended hosts from older revisions, so that a rollback brings no old entry back. `found` has
   * more of them, by the id of what is superseded. They stay while the policy is behind or has a failure, since those
   * layers may have the very entry that the older revisions can't cope with.
   */
  async releaseMended(found: ReadonlyMap<number, string[]>): Promise<void> {
    const { superseded = [], failures, layers } = this.staging;
    for (const each of superseded) {
      const mended = [...new Set([...(each.mended ?? []), ...(found.get(each.id) ?? [])])];
      if (mended.length === 0) continue;
      const waits =
        Object.hasOwn(layers, behindLayer(each.policy)) || failures.some(({ policy }) => policy === each.policy);
      each.mended = waits ? mended : undefined;
      if (waits) continue;
      for (const layer of [keptLayer(each), failedLayer(each)])
        await this.tx.layers.remove(this.#written(layer), mended);
    }
  }

  /** All of the policy's readers read the base from now on. The caller marks those that this changes. */
  prove(policy: string): Promise<void> {
    return this.#drop(behindLayer(policy));
  }

  /** Keeps the changes of these hosts from a policy, whatever later rounds prove. Without `hosts`, all that it is behind on. */
  async keepBack(failure: InputFailure, hosts?: string[]): Promise<void> {
    const { layers } = this.tx;
    const behind = this.#ref(behindLayer(failure.policy));
    const ofPolicy = (): InputFailure[] => this.staging.failures.filter(({ policy }) => policy === failure.policy);
    // Each failure is a layer of the policy's view. Past the limit, this one takes in the others.
    const merged = ofPolicy().length >= limits.inputFailures ? ofPolicy() : [];
    for (const earlier of merged) await this.retry(earlier);
    const names = new Set((merged.length === 0 && hosts) || (await layers.digests(behind)).keys());
    // Of a host that is kept back already, `behind` may have the very entry that failed.
    for (const earlier of ofPolicy()) {
      for (const host of (await layers.digests(this.#ref(keptLayer(earlier)))).keys()) names.delete(host);
    }
    for (const some of chunks([...names])) {
      await layers.put(this.#written(keptLayer(failure)), await layers.rows(behind, some));
      await layers.put(this.#written(failedLayer(failure)), await this.#inBase(some));
    }
    this.staging.failures.push(failure);
    this.staging.isStale = true;
  }

  /** What the failure kept back is merely unproven again. No host's view changes until its step. */
  async retry(failure: InputFailure): Promise<void> {
    await this.#copy(keptLayer(failure), behindLayer(failure.policy));
    await this.#forget(failure);
  }

  /** What the failure kept back counts as proven. The caller marks the readers. */
  async accept(failure: InputFailure): Promise<void> {
    const hosts = [...(await this.tx.layers.digests(this.#ref(keptLayer(failure)))).keys()];
    const behind = behindLayer(failure.policy);
    if (Object.hasOwn(this.staging.layers, behind)) await this.tx.layers.remove(this.#written(behind), hosts);
    await this.#forget(failure);
  }

  /** Before a newer revision tries the failures again, they are copied for the revisions up to `upTo`. */
  async supersede(upTo: number): Promise<void> {
    const { layers, rollouts } = this.tx;
    const superseded = this.staging.superseded ?? [];
    for (const failure of this.staging.failures) {
      const copy = { id: await rollouts.nextIdBeside(), policy: failure.policy, reader: failure.reader, upTo };
      for (const layerOf of [keptLayer, failedLayer]) await this.#copy(layerOf(failure), layerOf(copy));
      superseded.push(copy);
    }
    const needed = [];
    for (const each of superseded) if ((await layers.digests(this.#ref(keptLayer(each)))).size > 0) needed.push(each);
    this.staging.superseded = needed.slice(-limits.supersededInputFailures);
    for (const each of superseded) if (!this.staging.superseded.includes(each)) await this.#dropLayersOf(each);
  }

  /** After a rollback to `revision`, what is kept back from it counts as a failure again. */
  revive(revision: number): void {
    const { superseded = [], failures } = this.staging;
    const revived = superseded.flatMap(({ upTo, id, policy, reader }) =>
      revision <= upTo ? { id, policy, reader } : [],
    );
    this.staging.failures = [...revived, ...failures];
    this.staging.superseded = superseded.filter(({ upTo }) => revision > upTo);
  }

  async #copy(from: string, to: string): Promise<void> {
    const { layers } = this.tx;
    for (const some of chunks([...(await layers.digests(this.#ref(from))).keys()])) {
      await layers.put(this.#written(to), await layers.rows(this.#ref(from), some));
    }
  }

  async #dropLayersOf(failure: InputFailure): Promise<void> {
    await this.#drop(keptLayer(failure));
    await this.#drop(failedLayer(failure));
  }

  async #forget(failure: InputFailure): Promise<void> {
    await this.#dropLayersOf(failure);
    this.staging.failures = this.staging.failures.filter(({ id }) => id !== failure.id);
    await this.tx.rollouts.remove(failure.id);
  }

  /** `fleet()` is live again. */
  async endStaging(): Promise<void> {
    const { layers, latest, failures } = this.staging;
    for (const layer of Object.keys(layers)) await this.#drop(layer);
    for (const id of [latest ?? [], failures.map(({ id }) => id)].flat()) await this.tx.rollouts.remove(id);
    this.namespace.staging = undefined;
    await this.tx.dirty.markNamespace(this.namespace.name);
  }

  /** The generation stays, since that would outdate operators' plans. */
  save(): Promise<void> {
    return this.tx.namespaces.save(this.namespace);
  }

  #ref(layer: string): LayerRef {
    return { namespace: this.namespace.name, layer };
  }

  #written(layer: string): LayerRef {
    this.staging.layers[layer] = this.staging.version;
    return this.#ref(layer);
  }

  async #drop(layer: string): Promise<void> {
    await this.tx.layers.remove(this.#ref(layer));
    delete this.staging.layers[layer];
  }

  /** With a null entry for a host that the base lacks. */
  async #inBase(hosts: string[]): Promise<LayerRow[]> {
    const rows = new Map((await this.tx.layers.rows(this.#ref(baseLayer), hosts)).map((row) => [row.host, row]));
    return hosts.map((host) => rows.get(host) ?? layerRow(host, null));
  }
}
