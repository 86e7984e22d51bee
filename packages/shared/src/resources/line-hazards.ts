// The agent loads this too, so it imports no schema.

/** Lines with nothing in common but that they start with a letter or a digit. */
const unrelatedLines = ['Q', 'zx9', '7 = "jq" ; w'];

/** Whether the pattern takes any line at all. With `byNothing`, whether it does so without matching a character. */
export function matchesAnyLine(pattern: string, { byNothing = false } = {}): boolean {
  let expression: RegExp;
  try {
    expression = new RegExp(pattern);
  } catch {
    // The check of the field reports that.
    return false;
  }
  return unrelatedLines.every((text) => (byNothing ? expression.exec(text)?.[0] === '' : expression.test(text)));
}

/** What is left of a `match` or a `line` whose variable was empty. Enforcing it would remove lines that nobody named. */
export function lineHazards({ match, line, state }: { match?: string; line?: string; state?: string }): string[] {
  if (typeof match === 'string' && matchesAnyLine(match, { byNothing: true })) {
    return [
      'has a "match" that is empty, or fits any line. Is a variable in it empty? To mean every line, write ".*".',
    ];
  }
  return state === 'absent' && line === ''
    ? ['has an empty "line" to remove. Is a variable in it empty? To remove blank lines, write match: "^$".']
    : [];
}
