// How the command line and the dashboard both name a rollout, and shorten the steps of a planned one.
import { formatDuration } from '../duration.ts';
import { groupBy } from '../group-by.ts';
import type { Plan } from './changes.ts';
import type { OpenRollout, PlannedRollout, Rollout, RolloutHost } from './rollouts.ts';

type Named = Pick<OpenRollout, 'kind' | 'namespace' | 'revision'>;

/** `the catch-up with revision 4 in shop`. */
export function rolloutName({ kind, namespace, revision }: Named): string {
  const names = {
    apply: `the rollout of revision ${revision}`,
    'catch-up': `the catch-up with revision ${revision}`,
    inputs: 'the change of inputs',
  };
  return namespace === 'default' ? names[kind] : `${names[kind]} in ${namespace}`;
}

/** The name, to begin a sentence. */
export const rolloutTitle = (rollout: Named): string => `T${rolloutName(rollout).slice(1)}`;

export const namedAs = ({ beside, namespace, revision }: Rollout): Named => ({
  kind: beside ?? 'apply',
  namespace,
  revision,
});

/** `is paused at step 1 (canary)`. A catch-up goes on counting from its rollout, so it is in a step only while at work. */
export function standingOf({ kind, state, step, canaryStep, hasFailed, waits }: OpenRollout): string {
  const isAtWork = waits.for === 'step' || waits.for === 'soak';
  const at = step > 0 && (kind === 'apply' || isAtWork) ? ` at step ${step}${canaryStep ? ' (canary)' : ''}` : '';
  if (hasFailed && kind === 'inputs') return 'is kept back';
  if (state === 'paused') return `is paused${hasFailed ? ' by a failure' : ''}${at}`;
  return isAtWork ? `is running${at}` : `is waiting${at.replace(' at ', ' after ')}`;
}

/** What a rollout is to one of its hosts. */
export function partOf({ step, status, canaryFor }: RolloutHost): string {
  const canary = canaryFor ? `, as the canary for ${canaryFor.join(', ')}` : '';
  if (step === 0 || status === 'waiting') return 'This host has not taken it yet.';
  return `This host ${status === 'failed' ? 'has failed' : `is ${status}`} in step ${step}${canary}.`;
}

/** One planned step, or several that are alike and shown as one. */
export interface StepRow {
  /** `Step 2` or `Steps 4 to 99`. */
  title: string;
  hosts: string[];
  /** Those of `hosts` that are no canaries. */
  others: string[];
  canaries: { policies: string[]; hosts: string[] }[];
  spread?: string;
  promoted: boolean;
}

type NumberedStep = PlannedRollout['steps'][number] & { number: number };

const leadingSteps = 4;

function rowOf(steps: NumberedStep[]): StepRow {
  const numbers = steps.map(({ number }) => number);
  const hosts = [...new Set(steps.flatMap((step) => step.hosts))];
  const canaries = steps.flatMap((step) => step.canaries);
  const canaryNames = new Set(canaries.map(({ host }) => host));
  const spreads = new Set(steps.map(({ spread }) => spread));
  return {
    title: steps.length === 1 ? `Step ${numbers[0]}` : `Steps ${numbers[0]} to ${numbers.at(-1)}`,
    hosts,
    others: hosts.filter((host) => !canaryNames.has(host)),
    canaries: [...groupBy(canaries, ({ policies }) => policies.join()).values()].map((alike) => ({
      policies: alike[0].policies,
      hosts: alike.map(({ host }) => host),
    })),
    spread: spreads.size === 1 ? steps[0]?.spread : `${spreads.size} values in turn`,
    promoted: steps.some(({ promoted }) => promoted),
  };
}

/** The middle of a long run of like steps becomes one row. No promotion, and no policy's first canary, is hidden in one. */
export function stepRows({ steps }: PlannedRollout): StepRow[] {
  const runs: NumberedStep[][] = [];
  let proving: string | undefined;
  for (const [at, step] of steps.entries()) {
    const policies = [...new Set(step.canaries.flatMap((canary) => canary.policies))].sort().join();
    if (step.promoted || policies !== proving) runs.push([]);
    proving = policies;
    runs.at(-1)?.push({ ...step, number: at + 1 });
  }
  const singly = (some: NumberedStep[]): StepRow[] => some.map((step) => rowOf([step]));
  return runs.flatMap((run) =>
    run.length <= leadingSteps + 2
      ? singly(run)
      : [...singly(run.slice(0, leadingSteps)), rowOf(run.slice(leadingSteps, -1)), ...singly(run.slice(-1))],
  );
}

/** A limited rollout waits to be promoted even if no step follows. */
export function endsWaiting({ limit, rollout }: Plan): boolean {
  return limit !== undefined && rollout !== undefined && !rollout.steps.some(({ promoted }) => promoted);
}

export function soakNote({ soakSeconds, steps }: PlannedRollout): string | undefined {
  if (soakSeconds === 0 || steps.length === 0) return undefined;
  const total = steps.length > 1 ? `, so it takes at least ${formatDuration(steps.length * soakSeconds * 1000)}` : '';
  return `Each step soaks for ${formatDuration(soakSeconds * 1000)}${total}.`;
}
