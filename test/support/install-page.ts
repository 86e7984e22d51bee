import { readFileSync } from 'node:fs';
import path from 'node:path';

export const installPage = readFileSync(path.resolve(import.meta.dirname, '../../docs/install.md'), 'utf8');

/** The first shell lines under a heading of docs/install.md. */
export function linesUnder(heading: string): string {
  const lines = new RegExp(`^#+ ${heading}\\n.*?^\`\`\`sh\\n(.*?)^\`\`\``, 'ms').exec(installPage)?.[1];
  if (!lines) throw new Error(`The install page has no lines under "${heading}".`);
  return lines;
}
