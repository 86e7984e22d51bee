// With `inputs: staged`, `fleet()` reads stored views of the fleet, and not the hosts as they are now. A view is a stack of
// layers (store/layers.ts), in which the first entry for a host decides. Each policy has its own view:
//
//   kept     for each failure, the entries from before it, of the hosts that caused it
//   behind   the entries that the policy last proved, of the hosts that have changed since
//   base     every host, as of the last look at the fleet
//
// A host that has taken its step in a round reads past `behind`. To prove a policy is to drop that layer.
import type { View, Views } from '@trueup/language/compile/compiler';
import { isPending, type Participant, type RolloutRecord } from './rollout.ts';

/** A change of inputs that failed for one policy, and is kept back from it. */
export interface InputFailure {
  /** That of the `RolloutRecord` that tells operators of it. It also names its layers. */
  id: number;
  policy: string;
  /** The host on which the policy failed. It stands for the other readers when a cure is looked for. */
  reader: string;
  /** The latest apply or rollback when it first failed, which may have changed the facts. Absent if it has failed again. */
  after?: number;
  /** Those of its causes that were still converging, like a new back end that doesn't listen yet. It is tried again after them. */
  unready?: string[];
  /** The next round is to try it again. */
  retries?: true;
}

/** What was kept back from a policy when a newer revision completed. That one may cope with it, and the older ones don't. */
export interface Superseded extends Pick<InputFailure, 'id' | 'policy' | 'reader'> {
  /** It is still kept back from the revisions up to this one, as on late hosts and after a rollback. */
  upTo: number;
  /** Those of its hosts that may be mended. They leave it once the policy has proven what they are now. */
  mended?: string[];
}

export interface Staging {
  /** The revision that began it. */
  since: number;
  /** The revision whose `rollout:` the rounds follow. */
  settings: number;
  /** How the namespace stood when `settings` was chosen. */
  followed: { generation: number; revision: number; lastRollback: number };
  /** Changes whenever a view does, so that a decision that was made from an older one is dropped. */
  version: number;
  /** The version at which each layer was last written. */
  layers: Record<string, number>;
  /** The ticket of the newest change to the fleet that `base` has. */
  seen: number;
  /** The readers must be looked at again, though the fleet has not changed. */
  isStale?: true;
  /** The id of the round's `RolloutRecord`, until its outcome is in the views. */
  round?: number;
  /** How often that round had moved hosts when the readers were last looked at. */
  moves?: number;
  /** The policies for which the round tries again what has failed before. */
  retried?: string[];
  /** The `unready` hosts for whose sake it does. Each gets one such try, or rounds could follow each other for ever. */
  readied?: string[];
  /** The id of the latest round, which may have ended. */
  latest?: number;
  failures: InputFailure[];
  superseded?: Superseded[];
}

/** As it is for the policies of one revision. */
export function stagingAt(staging: Staging, revision: number): Staging {
  const superseded = staging.superseded?.filter(({ upTo }) => revision <= upTo) ?? [];
  return { ...staging, failures: [...superseded, ...staging.failures] };
}

/** Whether a round has gone as far as it can with the hosts that are there. Then the next may take its place. */
export function hasRunItsCourse({ state, passed, waits }: RolloutRecord): boolean {
  return (
    state === 'completed' || (state === 'running' && passed && (waits?.for === 'hosts' || waits?.for === 'canary'))
  );
}

/** Whether the views have yet to learn what such a round has proven. */
export const hasUnreadOutcome = ({ moves }: Staging, { state, round = 0 }: RolloutRecord): boolean =>
  state === 'completed' || moves !== round;

/** The policies for which a host of a round reads the unproven inputs. */
export const policiesTaken = ({ changes }: Participant): string[] =>
  changes.filter((change) => !isPending(change)).map(({ policy }) => policy);

export const baseLayer = 'base';
const behindPrefix = 'behind/';
export const behindLayer = (policy: string): string => behindPrefix + policy;
export const keptLayer = ({ id }: InputFailure): string => `kept/${id}`;
/** The entries that failed. No view has them: they only tell whether the input is still the same. */
export const failedLayer = ({ id }: InputFailure): string => `failed/${id}`;

/** The compiler has the layers of all namespaces. */
export const layerIn = (namespace: string, layer: string): string => `${namespace}/${layer}`;

export function policiesBehind({ layers }: Staging): string[] {
  return Object.keys(layers).flatMap((layer) =>
    layer.startsWith(behindPrefix) ? layer.slice(behindPrefix.length) : [],
  );
}

/** Which inputs a host reads. */
export interface Reading {
  /** Whether it reads the inputs that this policy has yet to prove. */
  tries(policy: string): boolean;
  /** Whether it reads what this failure keeps back. */
  retries?(failure: InputFailure): boolean;
  /** In place of the base layer. */
  base?: View;
}

export function viewOf(namespace: string, staging: Staging, policy: string, { tries, retries, base }: Reading): View {
  const kept = staging.failures.filter((failure) => failure.policy === policy && !retries?.(failure)).map(keptLayer);
  const behind = Object.hasOwn(staging.layers, behindLayer(policy)) && !tries(policy) ? [behindLayer(policy)] : [];
  return [
    ...[...kept, ...behind].map((layer) => layerIn(namespace, layer)),
    ...(base ?? [layerIn(namespace, baseLayer)]),
  ];
}

export function viewsOf(namespace: string, staging: Staging, reading: Reading): Views {
  const policies = [...policiesBehind(staging), ...staging.failures.map(({ policy }) => policy)];
  return {
    others: reading.base ?? [layerIn(namespace, baseLayer)],
    byPolicy: new Map(policies.map((policy) => [policy, viewOf(namespace, staging, policy, reading)])),
  };
}
