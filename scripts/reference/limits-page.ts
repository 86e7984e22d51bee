import { readFileSync } from 'node:fs';
import { formatDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import { page, table } from './markdown.ts';

const source = 'packages/shared/src/limits.ts';
const binaryPrefixes = Object.entries({ Gi: 2 ** 30, Mi: 2 ** 20, Ki: 2 ** 10 });

function rowOf(comment: string, name: string): string[] {
  const value = limits[name as keyof typeof limits];
  const meaning = comment.replace(/\s*\n\s*\*\s*/g, ' ').trim();
  if (name.endsWith('Ms')) return [formatDuration(value), meaning.replace(/^Milliseconds/, 'Time')];
  const [prefix, size] = (/(Bytes|Chars)$/.test(name) && binaryPrefixes.find(([, unit]) => value % unit === 0)) || [];
  return [
    size ? `${value / size} ${prefix}${name.endsWith('Bytes') ? 'B' : ''}` : value.toLocaleString('en-US'),
    meaning,
  ];
}

export function limitsPage(): string {
  const [, ...parts] = readFileSync(source, 'utf8').split(/^ {2}\/\/ (.+)$/m);
  const sections = parts.map((part, index) =>
    index % 2 === 0
      ? `## ${part}`
      : table(
          ['Limit', 'Of'],
          [...part.matchAll(/\/\*\*(.*?)\*\/\s*(\w+):/gs)].map(([, comment = '', name = '']) => rowOf(comment, name)),
        ),
  );
  return page('Limits', source, [
    'Input past a limit is refused, with a message that names it, unless its line says otherwise.',
    ...sections,
  ]);
}
