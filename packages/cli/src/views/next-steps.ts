import { align } from '../terminal/table.ts';
import { dim, section, type Text } from '../terminal/text.ts';
import { commandIn, shellWord } from '../terminal/wording.ts';

/** What an operator can do about a rollout that waits, or will wait, to be promoted. */
export function nextSteps({ namespace, site, limit }: { namespace?: string; site?: string; limit?: string }): Text[] {
  const where = site === undefined ? 'SITE' : shellWord(site);
  const ofLimit: [string, string][] =
    limit === undefined
      ? []
      : [
          [`plan ${where}`, 'preview the other hosts, which were not asked'],
          [`apply ${where} --limit ${shellWord(limit)}`, 'try another edit, or name other hosts'],
        ];
  const steps: [string, string][] = [
    ...ofLimit,
    ['rollout promote --wait', 'go on to the other hosts'],
    ['rollback', limit === undefined ? 'undo it' : 'undo it, and any earlier tries'],
  ];
  return section('Next', align(steps.map(([words, why]) => [commandIn(namespace, words), dim(`# ${why}`)])));
}
