/** Padded as the formatter would, so that it leaves the page alone. */
export function table(head: string[], rows: string[][]): string {
  const escaped = rows.map((cells) => cells.map((cell) => cell.replaceAll('|', '\\|')));
  const widths = head.map((_, column) => Math.max(...[head, ...escaped].map((cells) => cells[column]?.length ?? 0)));
  const line = (cells: string[]): string =>
    `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...escaped].map(line).join('\n');
}

export function page(title: string, source: string, parts: string[]): string {
  return `${[`<!-- Made by "npm run docs" from ${source}. -->`, `# ${title}`, ...parts].join('\n\n')}\n`;
}
