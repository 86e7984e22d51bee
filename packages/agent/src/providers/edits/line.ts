import { TrueupError } from '@trueup/shared/errors';
import type { LineSpec } from '@trueup/shared/resources/line';
import { lineHazards } from '@trueup/shared/resources/line-hazards';
import { defineProvider } from '../provider.ts';
import { type Edit, keepOne } from './edit.ts';
import { aliasOfEdit, pathEditProvider } from './edit-provider.ts';
import { requiredTexts } from './required-texts.ts';
import type { TextLines } from './text-lines.ts';

function matching(lines: TextLines, pattern: string): number[] {
  const expression = new RegExp(pattern);
  return lines.positionsWhere((text) => expression.test(text), requiredTexts(pattern));
}

/** At the end, unless an anchor is given and found. */
function placeForNew(lines: TextLines, { insert_after, insert_before }: LineSpec): number {
  if (insert_before !== undefined) return matching(lines, insert_before)[0] ?? lines.length;
  if (insert_after !== undefined) return (matching(lines, insert_after).at(-1) ?? lines.length - 1) + 1;
  return lines.length;
}

export function lineEdit(spec: LineSpec): Edit {
  const { line, match } = spec;
  return {
    claimed(lines) {
      const equal = line === undefined ? [] : lines.positionsOf(line);
      return match === undefined ? equal : [...new Set(equal.concat(matching(lines, match)))].sort((a, b) => a - b);
    },
    enforce(lines, claimed) {
      const text = line ?? '';
      const others = claimed.filter((index) => lines.textAt(index) !== text);
      if (others.length < claimed.length) return lines.remove(others);
      // Most formats either take the first setting, or have sections further down in which it would mean less.
      const [first] = others;
      return first === undefined
        ? [lines.splice(placeForNew(lines, spec), 0, [text])]
        : keepOne(lines, others, first, text);
    },
  };
}

export const lineProvider = defineProvider({
  ...pathEditProvider<LineSpec>('line', ({ id, spec }) => {
    // An older server sends these, and the agent may still have its catalog. A revert only puts lines back.
    const [hazard] = lineHazards(spec);
    if (hazard && !('former' in spec)) throw new TrueupError('empty-value', `${id} ${hazard}`);
    return lineEdit(spec);
  }),
  // A line that is to be there is the same line, however it gets there.
  alias: ({ spec }) =>
    aliasOfEdit({ spec: spec.state === 'absent' ? spec : { path: spec.path, line: spec.line ?? '' } }),
});
