import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { Participant, RolloutRecord } from '../model/rollout.ts';
import type { CompileDeps } from '../reconcile/compile-pass.ts';
import type { ChangeRepositories } from '../rollouts/record-change.ts';
import type { Store, StoreOf, Tx } from '../store/store.ts';
import { isStaging, type StagingNamespace, ViewEdit } from './view-edit.ts';

export type InputsTx = Tx<ChangeRepositories | 'settings'>;

export type InputsDeps = CompileDeps & {
  store: StoreOf<ChangeRepositories | 'settings' | 'drains'> & Pick<Store, 'lostConnections'>;
};

/** A namespace's staged inputs, as they were read at one moment. */
export interface Standing {
  namespace: StagingNamespace;
  round: RolloutRecord | undefined;
  participants: Participant[];
  lostConnections: number;
}

/** Changes the views in one write, unless what was worked out from `standing` no longer holds. Then it is worked out again. */
export function editViews(
  { store }: InputsDeps,
  standing: Standing,
  edit: (tx: InputsTx, views: ViewEdit) => Promise<void>,
): Promise<void> {
  const { name, generation, staging } = standing.namespace;
  return store.write(async (tx) => {
    const namespace = await tx.namespaces.get(name);
    if (store.lostConnections !== standing.lostConnections || !isStaging(namespace)) return;
    if (namespace.generation !== generation || namespace.staging.version !== staging.version) return;
    if (standing.round && (await tx.rollouts.find(name, standing.round.id))?.turn !== standing.round.turn) return;
    const views = await ViewEdit.open(tx, namespace);
    await edit(tx, views);
    await views.save();
    await tx.drains.forgetDeparted();
  });
}

/** Inputs wait for no window and no operator: a balancer must learn of a new back end at night too. */
export function roundSettings(settings: RolloutSettings | undefined): RolloutSettings | undefined {
  return settings && { ...settings, windows: [], promote: undefined };
}

export async function newRecord(
  tx: Tx<'rollouts'>,
  { name, staging, lastChange }: StagingNamespace,
): Promise<RolloutRecord> {
  const revision = staging.settings;
  return {
    id: await tx.rollouts.nextIdBeside(),
    beside: { kind: 'inputs', of: lastChange },
    ...{ namespace: name, kind: 'apply', revision, before: { revision, targets: [] }, author: 'trueup', message: '' },
    ...{ state: 'running', startedAt: tx.now, step: 0, passed: true, stepStartedAt: tx.now, turn: 0 },
  };
}
