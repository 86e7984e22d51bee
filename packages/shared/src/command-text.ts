export function quoteForShell(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A site's command as one text, which a shell would split into the same arguments. */
export function textOf(command: string | readonly string[]): string {
  if (typeof command === 'string') return command;
  return command.map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : quoteForShell(word))).join(' ');
}
