/** An escape, a class, a counted repeat, or one character. */
const token = /\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|./gs;
/** As `\x41` and `\k<name>`, which go on in what looks like plain text. */
const longEscape = /^\\[\dckux]$/;
const optional = /^([*?]|\{\d.*)$/;
const plain = /^(\\[^a-zA-Z]|[^$()*+.?[\\\]^{|}])$/s;

/** Texts that every match of a valid pattern with no flags contains. It may leave some out, as those in groups. */
export function requiredTexts(pattern: string): string[] {
  const texts: string[] = [];
  let run = '';
  let depth = 0;
  for (const [each] of pattern.matchAll(token)) {
    if (longEscape.test(each) || (each === '|' && depth === 0)) return [];
    if (depth === 0 && plain.test(each)) {
      run += each.at(-1);
      continue;
    }
    texts.push(optional.test(each) ? run.slice(0, -1) : run);
    run = '';
    if (each === '(') depth++;
    if (each === ')') depth--;
  }
  return [...texts, run].filter(Boolean);
}
