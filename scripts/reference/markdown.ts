export function table(head: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [head, head.map(() => '---'), ...rows].map(line).join('\n');
}

export function page(title: string, source: string, parts: string[]): string {
  return `${[`<!-- Made by "npm run docs" from ${source}. -->`, `# ${title}`, ...parts].join('\n\n')}\n`;
}
