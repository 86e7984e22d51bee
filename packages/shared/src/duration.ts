import { TrueupError } from './errors.ts';

const unitMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;

/** The digits are bounded, so that any time plus a duration is still a date. */
export const durationPattern = '^(\\d{1,9}(\\.\\d+)?(ms|s|m)|\\d{1,5}(\\.\\d+)?(h|d)){1,5}$';

export function parseDuration(text: string): number {
  if (!new RegExp(durationPattern).test(text)) {
    throw new TrueupError('invalid-duration', `"${text}" is not a duration. Write it like 500ms, 30s, 10m or 1h.`);
  }
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+)(ms|s|m|h|d)/g)) {
    total += Number(amount) * unitMs[unit as keyof typeof unitMs];
  }
  return Math.round(total);
}

/** Rounds down to the two largest units: 1h30m, 45s, 250ms. */
export function formatDuration(ms: number): string {
  const units = Object.entries(unitMs);
  const first = units.findIndex(([, size]) => ms >= size);
  if (first < 0) return '0s';
  let rest = ms;
  let text = '';
  for (const [unit, size] of units.slice(first, first + 2)) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text;
}

/** Rounds nothing, so `parseDuration` gives the same number back: 1h30m5s. */
export function exactDuration(ms: number): string {
  let rest = ms;
  let text = '';
  for (const [unit, size] of Object.entries(unitMs)) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || '0s';
}
