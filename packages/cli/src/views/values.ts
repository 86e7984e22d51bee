import type { Json } from '@trueup/shared/json';
import { linesOf, type Text } from '../terminal/text.ts';

/** A value by itself: text as it is, so that `$(…)` can take it, and anything else as JSON. */
export function valueLines(value: Json | undefined): Text[] {
  return linesOf(typeof value === 'string' ? value : JSON.stringify(value ?? null, null, 2));
}
