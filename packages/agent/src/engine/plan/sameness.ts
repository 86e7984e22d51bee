// Tells which steps of two catalogs stand for the same thing on the machine.
import type { Step } from './step.ts';
import { groupBy, type StepIndex } from './step-index.ts';

const idIn = (identity: string): string => identity.split('\0', 1)[0] ?? identity;

/** The steps that stand for an identity. One that isn't rendered yet may well be the same thing. */
export function stepsWith(index: StepIndex, identity: string): Step[] {
  const scope = identity.split('\0')[2] ?? '';
  return index
    .withId(idIn(identity))
    .filter((step) => step.identity === identity || (!step.rendered && step.scope === scope));
}

/** Equal for resources that are one thing under two names. */
function aliasKeyOf({ provider, resource, rendered }: Step): string[] {
  const alias = rendered || !provider?.nameIsLabel ? provider?.alias(resource) : undefined;
  return alias === undefined ? [] : [`${resource.type}:${alias}`];
}

export const areAliases = (a: Step, b: Step): boolean => aliasKeyOf(a).some((key) => aliasKeyOf(b).includes(key));

/** Finds, among these steps, one that is the same thing as a given step under another name. */
export function aliasFinder({ steps }: StepIndex): (step: Step) => Step | undefined {
  let byAlias: Map<string, Step[]> | undefined;
  return (step) => {
    byAlias ??= groupBy(steps, aliasKeyOf);
    return aliasKeyOf(step).flatMap((key) => byAlias?.get(key) ?? [])[0];
  };
}

/** The reverts that are called off because their resources are wanted again: each identity with the one it has now. */
export function wantedAgain(reverts: Step[], live: StepIndex): Map<string, string> {
  const aliasOf = aliasFinder(live);
  return new Map(
    reverts.flatMap((step) => {
      const identity = step.revert?.record.left?.identity;
      if (identity === undefined) return [];
      const now = stepsWith(live, identity).length > 0 ? identity : aliasOf(step)?.identity;
      return now === undefined ? [] : [[identity, now] as const];
    }),
  );
}
