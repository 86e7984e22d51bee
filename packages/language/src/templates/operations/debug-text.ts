// A second way to print, in which `none` shows and floats keep their point. `pprint` uses it, and so do `capitalize` and
// `{% filter %}` for what is not text.
import type { Json } from '@trueup/shared/json';
import { inLoopOrder } from '../values/data.ts';
import { checkDepth, joinChecked } from '../values/size.ts';

const escapes: Record<string, string> = {
  '\0': '\\0',
  '\t': '\\t',
  '\r': '\\r',
  '\n': '\\n',
  '"': '\\"',
  '\\': '\\\\',
};
const escaped = /(?! )["\\\p{C}\p{Z}\p{Grapheme_Extend}]/gu;

/** Without an exponent, however large or small. */
function decimal(value: number): string {
  const [mantissa = '', exponent] = Math.abs(value).toExponential().split('e');
  const [digits, point] = [mantissa.replace('.', ''), Number(exponent) + 1];
  const before = point > 0 ? digits.slice(0, point).padEnd(point, '0') : '0';
  const after = point > 0 ? digits.slice(point) || '0' : '0'.repeat(-point) + digits;
  return `${value < 0 ? '-' : ''}${before}.${after}`;
}

function numberText(value: number, mayHaveExponent: boolean): string {
  if (!Number.isFinite(value)) return String(value).replace('Infinity', 'inf');
  if (Number.isSafeInteger(value)) return String(value);
  const isExtreme = Math.abs(value) >= 1e16 || Math.abs(value) < 1e-4;
  return mayHaveExponent && isExtreme ? value.toExponential().replace('+', '') : decimal(value);
}

/** With a `margin`, each item has a line of its own. */
export function quotedText(value: Json, margin?: string, depth = 0): string {
  if (typeof value === 'string') {
    return `"${value.replace(escaped, (found) => escapes[found] ?? `\\u{${found.codePointAt(0)?.toString(16)}}`)}"`;
  }
  if (typeof value === 'number') return numberText(value, true);
  if (typeof value !== 'object' || value === null) return String(value ?? 'none');
  checkDepth(depth);
  const inner = margin && `${margin}    `;
  const between = `,${inner ?? ' '}`;
  const [open, close] = Array.isArray(value) ? '[]' : '{}';
  const items = Array.isArray(value)
    ? joinChecked(value, between, (item) => quotedText(item, inner, depth + 1))
    : joinChecked(
        inLoopOrder(Object.entries(value)),
        between,
        ([key, item]) => `${quotedText(key)}: ${quotedText(item, inner, depth + 1)}`,
      );
  return inner && items !== '' ? `${open}${inner}${items},${margin}${close}` : `${open}${items}${close}`;
}

export function debugText(value: Json): string {
  return typeof value === 'string' ? value : typeof value === 'number' ? numberText(value, false) : quotedText(value);
}
