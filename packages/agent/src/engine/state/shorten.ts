const gap = '\n[… left out …]\n';

/** Keeps the head and the tail: an error's cause is usually at one of them. It never splits a surrogate pair. */
export function shorten(text: string, chars: number): string {
  if (text.length <= chars) return text;
  const half = Math.floor((chars - gap.length) / 2);
  return text.slice(0, half).replace(/[\ud800-\udbff]$/, '') + gap + text.slice(-half).replace(/^[\udc00-\udfff]/, '');
}

/** Gives out texts until their total passes `chars`. */
export function textBudget(chars: number): (text: string | undefined) => string | undefined {
  let left = chars;
  return (text) => {
    left -= text?.length ?? 0;
    return left >= 0 ? text : undefined;
  };
}
