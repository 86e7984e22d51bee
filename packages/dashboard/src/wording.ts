const digits = new Intl.NumberFormat('en');

export const number = (amount: number): string => digits.format(amount);

export const count = (amount: number, one: string, many = `${one}s`): string =>
  `${number(amount)} ${amount === 1 ? one : many}`;

const units = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

/** `5 min ago` or `in 2 h`. */
export function roughly(timestamp: string, now: number): string {
  const seconds = (Date.parse(timestamp) - now) / 1000;
  if (Math.abs(seconds) < 5) return 'just now';
  const [unit, size] = units.find(([, each]) => Math.abs(seconds) >= each) ?? units[3];
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

/** Control characters, and those that reorder text, could make a diff look like what it is not. */
export function withVisibleControls(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export const naturalOrder = new Intl.Collator('en', { numeric: true }).compare;
