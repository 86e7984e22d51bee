function fits(part: string | undefined, character: string): boolean {
  if (part === undefined || part.length === 1) return part === '?' || part === character;
  const isNegated = part[1] === '!';
  const members = [...part.slice(isNegated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/g)];
  return members.some(([, low = '', high = low]) => character >= low && character <= high) !== isNegated;
}

/**
 * Each of `parts` is `*`, `?`, one character, or a set such as `[a-z]`. It goes back only to the latest `*`, so no glob
 * takes exponential time, as it could as a regular expression.
 */
export function matchesGlob(parts: string[], name: string): boolean {
  let [part, at, star, resume] = [0, 0, -1, 0];
  while (at < name.length) {
    if (parts[part] === '*') [star, resume, part] = [part, at, part + 1];
    else if (fits(parts[part], name.charAt(at))) [part, at] = [part + 1, at + 1];
    else if (star < 0) return false;
    else [part, at, resume] = [star + 1, resume + 1, resume + 1];
  }
  return parts.slice(part).every((rest) => rest === '*');
}
