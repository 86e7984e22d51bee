import { align } from '../terminal/table.ts';
import { dim, section, type Text } from '../terminal/text.ts';
import { commandIn, shellWord } from '../terminal/wording.ts';

interface Stop {
  namespace?: string;
  site?: string;
  limit?: string;
  /** A failure has paused it, so it can't be promoted. */
  hasFailed?: boolean;
}

/** What an operator can do about a rollout that stops at its limit, or after its canaries. */
export function nextSteps({ namespace, site, limit, hasFailed }: Stop): Text[] {
  const where = site === undefined ? 'SITE' : shellWord(site);
  const row = (words: string, why: string): Text[] => [commandIn(namespace, words), dim(`# ${why}`)];
  const rows = [
    limit && !hasFailed && row(`plan ${where}`, 'preview the other hosts, which were not asked'),
    limit && row(`apply ${where} --limit ${shellWord(limit)}`, 'try another edit, or name other hosts'),
    !hasFailed && row('rollout promote --wait', 'go on to the other hosts'),
    row('rollback', limit ? 'undo it, and any earlier tries' : 'undo it'),
  ];
  return section('Next', align(rows.filter((each) => Array.isArray(each))));
}
