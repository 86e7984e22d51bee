// `rollout pause`, `resume`, `promote` and `abort` mean a revision's rollout if one is open, and otherwise staged inputs.
import type { Rollout } from '@trueup/shared/api/rollouts';
import { TrueupError } from '@trueup/shared/errors';
import type { Requester } from '../common/refusal.ts';
import { isOpen, type RolloutRecord } from '../model/rollout.ts';
import { hasRunItsCourse, policiesBehind } from '../model/staging.ts';
import { actOn, openRolloutOf, type RolloutAction } from '../rollouts/control-rollout.ts';
import { describeRollout } from '../rollouts/describe.ts';
import { announce, type ChangeRepositories, endChange, namespaceTag } from '../rollouts/record-change.ts';
import type { StoreOf } from '../store/store.ts';
import type { InputsTx } from './standing.ts';
import { isStaging, type StagingNamespace, ViewEdit } from './view-edit.ts';

interface Inputs {
  namespace: StagingNamespace;
  round: RolloutRecord | undefined;
  /** The record of the newest failure that is kept back. */
  failure: RolloutRecord | undefined;
}

async function readInputs(tx: InputsTx, namespace: StagingNamespace): Promise<Inputs> {
  const { name, staging } = namespace;
  const open = async (id: number | undefined): Promise<RolloutRecord | undefined> => {
    const record = id === undefined ? undefined : await tx.rollouts.find(name, id);
    return record && isOpen(record) ? record : undefined;
  };
  return { namespace, round: await open(staging.round), failure: await open(staging.failures.at(-1)?.id) };
}

/** The views stay as they are until the next round begins, or the present one's hosts would get the input at once. */
async function retry(
  tx: InputsTx,
  namespace: StagingNamespace,
  failure: RolloutRecord,
  author: string,
): Promise<Rollout> {
  const views = await ViewEdit.open(tx, namespace);
  for (const each of views.staging.failures) {
    each.retries = true;
    const record = await tx.rollouts.find(namespace.name, each.id);
    if (record) await tx.rollouts.save({ ...record, awaitsRetry: true });
  }
  views.staging.isStale = true;
  await views.save();
  announce(tx, failure, 'rollout.resumed', `${author} asked to try the inputs that are kept back again.`);
  return describeRollout(tx, { ...failure, state: 'running', reason: undefined });
}

/** For when no canary can help: the input is right though its canary fails, or the hosts that could prove it are gone. */
async function letThrough(
  tx: InputsTx,
  { namespace, round }: Inputs,
  shown: RolloutRecord,
  author: string,
): Promise<Rollout> {
  const described = await describeRollout(tx, { ...shown, state: 'completed', reason: undefined, endedAt: tx.now });
  const views = await ViewEdit.open(tx, namespace);
  if (shown === round) {
    for (const policy of policiesBehind(views.staging)) await views.prove(policy);
    await endChange(tx, round, 'completed');
    views.staging.round = undefined;
  } else for (const failure of views.staging.failures) await views.accept(failure);
  views.staging.isStale = true;
  await views.save();
  await tx.dirty.markReadersIn(namespace.name);
  announce(tx, shown, 'rollout.promoted', `${author} let unproven inputs go to all of their readers at once.`);
  return described;
}

async function controlInputs(
  tx: InputsTx,
  inputs: Inputs,
  action: RolloutAction,
  author: string,
  force: boolean,
): Promise<Rollout | undefined> {
  const { namespace, round, failure } = inputs;
  if (action === 'resume' && failure && round?.state !== 'paused') return retry(tx, namespace, failure, author);
  const isAtWork = round !== undefined && !hasRunItsCourse(round);
  const stuck = isAtWork && !force ? undefined : (failure ?? (isAtWork ? undefined : round));
  // It has a flag of its own, so that whoever means to end a soak can't send out what has failed a moment ago.
  if (force && stuck) return letThrough(tx, inputs, stuck, author);
  if (action === 'promote' && stuck) {
    throw new TrueupError(
      'nothing-to-promote',
      'No canary has proven the inputs that wait. "trueup rollout promote --force" gives them to all readers at once.',
    );
  }
  if (!round && failure) {
    throw new TrueupError('no-rollout', `There is no round to ${action}: the change of inputs is kept back already.`);
  }
  return round && actOn(tx, round, action, author);
}

/** With either flag, it means staged inputs even while a revision's rollout is open. */
export function steer(
  store: StoreOf<ChangeRepositories | 'settings'>,
  name: string,
  action: RolloutAction,
  request: Requester,
  flags: { inputs?: boolean; force?: boolean },
): Promise<Rollout> {
  const { force = false } = flags;
  const isNamed = flags.inputs || force;
  return store.write(async (tx) => {
    const namespace = await tx.namespaces.get(name);
    request.precondition?.(namespaceTag(namespace));
    const rollout = isNamed ? undefined : await openRolloutOf(tx, name);
    const inputs = isStaging(namespace) ? await readInputs(tx, namespace) : undefined;
    // A rollout that is running has nothing to resume, and a catch-up may be running for months.
    const resumesInputs =
      action === 'resume' && rollout?.state === 'running' && (inputs?.failure ?? inputs?.round?.state === 'paused');
    if (rollout && !resumesInputs) return actOn(tx, rollout, action, request.author);
    const result = inputs && (await controlInputs(tx, inputs, action, request.author, force));
    if (!result)
      throw new TrueupError(
        'no-rollout',
        isNamed ? 'No round of staged inputs is under way.' : 'No rollout is under way.',
      );
    return result;
  });
}
