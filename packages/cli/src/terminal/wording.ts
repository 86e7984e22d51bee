import { shellWord } from '@trueup/shared/api/wording';
import { formatDuration } from '@trueup/shared/duration';
import { codeOf, messageOf } from '@trueup/shared/errors';
import { linesOf, neutralise } from './text.ts';

export { localTime, policyName, shellWord } from '@trueup/shared/api/wording';

export function count(amount: number, one: string, many = `${one}s`): string {
  return `${amount} ${amount === 1 ? one : many}`;
}

const namesShown = 8;

/** `web-1, web-2 and 210 more`. `total` is for a list of which only the first names are known. */
export function nameSome(names: string[], total = names.length): string {
  if (total === names.length && total <= namesShown + 1) return names.join(', ');
  const shown = names.slice(0, namesShown);
  return `${shown.join(', ')} and ${total - shown.length} more`;
}

/** For a table's cell. */
export function firstLine(message = ''): string {
  const [first = '', ...rest] = linesOf(message);
  return rest.length > 0 ? `${first} …` : first;
}

/** `5m10s ago` or `in 1h`. */
export function relativeTime(timestamp: string, now = Date.now()): string {
  const seconds = Math.round((Date.parse(timestamp) - now) / 1000);
  if (seconds === 0) return 'just now';
  const span = formatDuration(Math.abs(seconds) * 1000);
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

export function labelList(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(',');
}

/** `no such file or directory`, without the code, the call and the path that Node puts around it. */
export function systemReason(error: unknown): string {
  return new RegExp(`^${codeOf(error)}: ([^,]+)`).exec(messageOf(error))?.[1] ?? messageOf(error);
}

/** A control character is shown as an escape, and a tab is copied as spaces. Pasted, such a word would be another. */
export const canBePasted = (word: string): boolean => neutralise(word) === word && !word.includes('\t');

/** A command to paste, which acts in the namespace that the user chose. */
export function commandIn(namespace: string | undefined, words: string): string {
  return `trueup ${words}${namespace ? ` --namespace ${shellWord(namespace)}` : ''}`;
}
