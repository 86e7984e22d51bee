// What a run keeps of one stream, over all its commands: the head and the tail.
import { limits } from '@trueup/shared/limits';
import type { KeptOutput } from '../../journal/records.ts';

/** Leaves room for the notice. */
const halfChars = limits.runOutputChars / 2 - 32;

/** PostgreSQL stores neither a NUL nor half of a surrogate pair. */
export const storable = (text: string): string => text.toWellFormed().replaceAll('\0', '\ufffd');

/** `bytes` is how much the command printed, which may be more than `text` still has. */
export function appendOutput(kept: KeptOutput | undefined, text: string, bytes: number): KeptOutput | undefined {
  if (text === '') return kept;
  const all = (kept?.tail ?? kept?.head ?? '') + storable(text);
  const total = (kept?.bytes ?? 0) + bytes;
  if (kept?.tail === undefined && all.length <= limits.runOutputChars) return { head: all, bytes: total };
  const head = kept?.tail === undefined ? all.slice(0, halfChars).replace(/[\ud800-\udbff]$/, '') : kept.head;
  return { head, tail: all.slice(-halfChars).replace(/^[\udc00-\udfff]/, ''), bytes: total };
}

export function outputText(kept: KeptOutput | undefined): string {
  if (kept?.tail === undefined) return kept?.head ?? '';
  const { head, tail, bytes } = kept;
  // A replacement character stands for a byte that was no text.
  const shown = Buffer.byteLength((head + tail).replaceAll('\ufffd', '?'));
  return `${head}\n[${bytes - shown} bytes left out]\n${tail}`;
}
