import type { Plan } from '@trueup/shared/api/changes';
import { endsWaiting, type StepRow, soakNote, stepRows } from '@trueup/shared/api/rollout-wording';
import { bold, cyan, dim, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome } from '../terminal/wording.ts';
import { whenText } from './open-rollouts.ts';

const promotion = yellow('It waits for "trueup rollout promote".');

function rowLines({ title, others, canaries, spread, promoted }: StepRow, width: number): Text[] {
  const parts: Text[] = canaries.map(({ hosts, policies }) => [
    nameSome(hosts),
    cyan(`  ${hosts.length === 1 ? 'canary' : 'canaries'} for ${nameSome(policies)}`),
  ]);
  if (others.length > 0) parts.push(`${count(others.length, 'host')}: ${nameSome(others)}`);
  const lines = parts.map((part, at): Text => {
    return at === 0 ? [bold(title.padEnd(width)), part, spread ? dim(`  (${spread})`) : ''] : [' '.repeat(width), part];
  });
  return promoted ? [promotion, ...lines] : lines;
}

/** Empty if every host would get the revision at once. */
export function plannedRolloutLines(plan: Plan): Text[] {
  if (!plan.rollout) return [];
  const { late, windowOpensAt, notes } = plan.rollout;
  const rows = stepRows(plan.rollout);
  const width = Math.max(0, ...rows.map(({ title }) => title.length)) + 2;
  const hasWork = rows.length + late.length > 0;
  const lines = [
    hasWork && windowOpensAt && yellow(`No maintenance window is open. The next opens at ${whenText(windowOpensAt)}.`),
    ...rows.flatMap((row) => rowLines(row, width)),
    endsWaiting(plan) && promotion,
    late.length > 0 && `Later, once they and their canaries are online and not paused or blocked: ${nameSome(late)}`,
    soakNote(plan.rollout),
    ...notes.map((note) => [yellow('Note: '), note]),
  ];
  return lines.filter((line) => line !== false && line !== undefined);
}
