/** Text from a site, a command or a server can't drive the terminal. */
export function forTerminal(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (control) => {
    const hex = control.charCodeAt(0).toString(16);
    return hex.length > 2 ? `\\u${hex.padStart(4, '0')}` : `\\x${hex.padStart(2, '0')}`;
  });
}

export function print({ json }: { json?: boolean }, result: object, lines: string[]): void {
  console.log(json ? JSON.stringify(result, null, 2) : forTerminal(lines.join('\n')));
}
