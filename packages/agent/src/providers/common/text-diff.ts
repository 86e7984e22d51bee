import { isUtf8 } from 'node:buffer';
import { limits } from '@trueup/shared/limits';
import { structuredPatch } from 'diff';

/** A file's content, or just its size where the content is not at hand. Undefined if there is no file. */
export type Side = string | Buffer | { size: number } | undefined;

function textOf(side: Side): string | undefined {
  if (side === undefined) return '';
  if (typeof side === 'string') return side.length <= limits.diffedFileBytes && !side.includes('\0') ? side : undefined;
  return Buffer.isBuffer(side) && isUtf8(side) ? textOf(side.toString()) : undefined;
}

function describe(side: Side): string {
  if (side === undefined) return 'none';
  if (typeof side === 'string') return `${Buffer.byteLength(side)} bytes`;
  if (!Buffer.isBuffer(side)) return `${side.size} bytes`;
  return `${side.length} bytes${side.includes(0) || !isUtf8(side) ? ', binary' : ''}`;
}

/** Nothing has to be searched for when one side is empty. */
function wholeHunk(sign: '+' | '-', text: string): string {
  const lines = text.split('\n');
  const ended = lines.at(-1) === '';
  if (ended) lines.pop();
  const range = sign === '+' ? `-0,0 +1,${lines.length}` : `-1,${lines.length} +0,0`;
  return `@@ ${range} @@\n${sign}${lines.join(`\n${sign}`)}${ended ? '' : '\n\\ No newline at end of file'}`;
}

function hunks(before: string, after: string): string | undefined {
  if (before === '') return wholeHunk('+', after);
  if (after === '') return wholeHunk('-', before);
  return structuredPatch('', '', before, after, undefined, undefined, { context: 3, timeout: limits.diffMs })
    ?.hunks.map((at) => [`@@ -${at.oldStart},${at.oldLines} +${at.newStart},${at.newLines} @@`, ...at.lines].join('\n'))
    .join('\n');
}

export function diffHeader(path: string, existed: boolean, remains: boolean): string {
  return `--- ${existed ? path : '/dev/null'}\n+++ ${remains ? path : '/dev/null'}`;
}

/** A unified diff, or one line for content that is binary, big or too slow to compare. */
export function textDiff(path: string, before: Side, after: Side): string {
  const from = textOf(before);
  const to = textOf(after);
  const body = from === undefined || to === undefined || from === to ? undefined : hunks(from, to);
  if (body === undefined) return `content: ${describe(before)} -> ${describe(after)}`;
  return `${diffHeader(path, before !== undefined, after !== undefined)}\n${body}`;
}
