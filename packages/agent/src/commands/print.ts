/** Text from a site, a command or a server can't drive the terminal. */
export function forTerminal(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function print({ json }: { json?: boolean }, result: object, lines: string[]): void {
  console.log(json ? JSON.stringify(result, null, 2) : forTerminal(lines.join('\n')));
}
