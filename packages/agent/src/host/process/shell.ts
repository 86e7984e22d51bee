import { quoteForShell } from '@trueup/shared/command-text';

export { quoteForShell, textOf } from '@trueup/shared/command-text';

/** A site's command, which is text for /bin/sh or a list of arguments. */
export function argvOf(command: string | readonly string[]): readonly string[] {
  return typeof command === 'string' ? ['/bin/sh', '-c', '--', command] : command;
}

/** Puts the path where the script has `%s`, as one word, whether `%s` stands bare or inside quotes. */
export function substitutePath(script: string, path: string): string {
  let quote = '';
  return script.replace(/%s|\\.|['"]/gs, (token) => {
    if (token === '%s') return /^[\w/.~+-]+$/.test(path) ? path : `${quote}${quoteForShell(path)}${quote}`;
    const mark = quote === "'" ? token.at(-1) : token;
    if (mark === quote) quote = '';
    else if (quote === '' && token.length === 1) quote = token;
    return token;
  });
}
