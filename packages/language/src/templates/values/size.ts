// How large a value counts as. The figures are fixed and not measured, so a limit is met alike on every machine.
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { RenderStopped } from '../scope.ts';

/** Bytes for an item of a list or an entry of a map. A character counts as one. */
export const slotBytes = 16;

export interface SizeAndDepth {
  bytes: number;
  depth: number;
  /** Whether a list or a map holds half of a surrogate pair. It is noted here to spare a second walk. */
  illFormed?: boolean;
}

/** Values are never changed, so a large one is measured once. */
const known = new WeakMap<object, SizeAndDepth>();
const worthRemembering = 1024;

/** The size with every shared part written out, which is what printing or comparing the value costs. */
export function sizeOf(value: Json, remember = true, level = 0): SizeAndDepth {
  if (typeof value !== 'object' || value === null) return { bytes: shallowBytes(value), depth: 0 };
  let size = known.get(value);
  if (size) return size;
  checkDepth(level);
  size = { bytes: slotBytes, depth: 1, illFormed: false };
  if (!Array.isArray(value)) for (const key in value) addText(size, key);
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    size.bytes += slotBytes;
    if (typeof item === 'string') addText(size, item);
    else if (typeof item === 'object' && item !== null) {
      const inner = sizeOf(item, remember, level + 1);
      size.bytes += inner.bytes;
      size.depth = Math.max(size.depth, inner.depth + 1);
      if (inner.illFormed) size.illFormed = true;
    }
  }
  if (remember && size.bytes > worthRemembering) known.set(value, size);
  return size;
}

function addText(size: SizeAndDepth, text: string): void {
  size.bytes += text.length;
  size.illFormed ||= !text.isWellFormed();
}

export function shallowBytes(value: unknown): number {
  return typeof value === 'string' ? value.length : Array.isArray(value) ? value.length * slotBytes : 0;
}

/** Called before a value is made: one allocation far past the heap's limit ends the whole process, not just a worker. */
export function checkBytes(bytes: number): void {
  if (bytes <= limits.templateValueBytes) return;
  const message = `This template ran out of memory: one value takes more than ${limits.templateValueBytes} bytes, the limit.`;
  throw new RenderStopped({ kind: 'error', message, runaway: true });
}

/** Many operations make some times as much as they are given, so none starts from more than could be printed. */
export function checkLength(value: unknown): void {
  if (!(typeof value === 'string' || Array.isArray(value)) || value.length <= limits.templateOutputChars) return;
  const message = `A value in this template is longer than ${limits.templateOutputChars} characters, the limit.`;
  throw new RenderStopped({ kind: 'error', message });
}

interface Meter {
  work(bytes: number): void;
  /** See `noteKept`. */
  kept: number;
}

/** Renders are synchronous, so whatever runs belongs to the innermost. */
let meter: Meter | undefined;

export function metered<Result>(inner: Meter, run: () => Result): Result {
  const outer = meter;
  meter = inner;
  try {
    return run();
  } finally {
    meter = outer;
  }
}

/** Counts work against the render's limit, as the bytes that could be copied in that time. */
export function noteWork(bytes: number): void {
  meter?.work(bytes);
}

/** Starts a count of `noteKept`. */
export function startKeeping(): void {
  if (meter) meter.kept = 0;
}

/** A list can keep all that a chain's operations make, and one item can be in it many times. So it all counts as one value. */
export function noteKept(bytes: number): void {
  if (!meter) return;
  meter.kept += bytes;
  checkBytes(meter.kept);
}

export function checkDepth(depth: number): void {
  if (depth <= limits.templateValueDepth) return;
  const message = `A value in this template nests more than ${limits.templateValueDepth} deep, the limit.`;
  throw new RenderStopped({ kind: 'error', message });
}

export function withinValueLimits({ bytes, depth }: SizeAndDepth): number {
  checkBytes(bytes);
  checkDepth(depth);
  return bytes;
}

/** `items.map(text).join(between)`, which stops as soon as the result would be too large. */
export function joinChecked<Item>(items: Item[], between: string, text: (item: Item, index: number) => string): string {
  let length = 0;
  const parts: string[] = [];
  for (let at = 0; at < items.length; at++) {
    const part = text(items[at] as Item, at);
    length += part.length + between.length;
    checkBytes(length);
    parts.push(part);
  }
  noteWork(length + items.length * 2 * slotBytes);
  return parts.join(between);
}

/** `items.flatMap(expand)`, in the same way. */
export function flatMapChecked<Item, Result>(items: Item[], expand: (item: Item) => Result[]): Result[] {
  const all: Result[] = [];
  for (const item of items) {
    const more = expand(item);
    checkBytes((all.length + more.length) * slotBytes);
    noteWork(more.length * 8);
    for (const each of more) all.push(each);
  }
  return all;
}
