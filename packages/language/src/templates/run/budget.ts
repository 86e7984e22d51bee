import { limits } from '@trueup/shared/limits';
import { RenderStopped } from '../scope.ts';
import { isData, OwnCopy, RuntimeObject, type Value } from '../values/objects.ts';
import { sizeOf, slotBytes, withinValueLimits } from '../values/size.ts';

function stop(message: string, runaway = true): never {
  throw new RenderStopped({ kind: 'error', message, ...(runaway ? { runaway } : {}) });
}

/**
 * Counts what one render uses, and stops it at a limit. Memory is counted as a garbage collector would: whenever enough
 * has been allocated, all that the template can still reach is added up. So a loop may rebuild a large value many times.
 */
export class Budget {
  /** The open frames, and the values that the running statements have made so far. */
  readonly roots: Value[] = [];
  kept = 0;
  private steps = 0;
  private depth = 0;
  private worked = 0;
  private printed = 0;
  private allocatedSinceCount = 0;

  step(): void {
    if (++this.steps > limits.templateSteps)
      stop(`This template takes more than ${limits.templateSteps} steps, the limit.`);
  }

  /**
   * A level stands for about 280 bytes of JavaScript's stack, so the limit comes well before the stack's end. Methods
   * that recurse keep their frames small: taking an array apart in one costs more than a level.
   */
  enter(levels = 1): void {
    this.depth += levels;
    if (this.depth <= limits.templateDepth) return;
    stop(
      `This template nests more than ${limits.templateDepth} deep, the limit. Does it call or include itself without end?`,
      false,
    );
  }

  leave(levels = 1): void {
    this.depth -= levels;
  }

  /** One step can be slow, if its values are large. */
  work(bytes: number): void {
    this.worked += bytes;
    if (this.worked <= limits.templateWorkBytes) return;
    stop(`This template works through more than ${limits.templateWorkBytes} bytes of values, the limit.`);
  }

  /** `printed` characters come from an expression, and `total` is the length of the text that they become part of. */
  output(printed: number, total: number): void {
    this.printed += printed;
    if (Math.max(this.printed, total) <= limits.templateOutputChars) return;
    stop(`This template gives more than ${limits.templateOutputChars} characters, the limit.`, false);
  }

  /** Accounts for a value that the template has just made. */
  made<Made extends Value>(value: Made): Made {
    if (typeof value !== 'string' && (typeof value !== 'object' || value === null)) return value;
    const bytes = isData(value) ? withinValueLimits(sizeOf(value)) : ownBytes(value);
    this.roots.push(value);
    this.work(typeof value === 'string' ? bytes / 4 : Array.isArray(value) ? value.length * 2 * slotBytes : slotBytes);
    this.allocatedSinceCount += bytes;
    if (this.allocatedSinceCount > limits.templateMemoryBytes / 4) this.countMemory();
    return value;
  }

  private countMemory(): void {
    this.allocatedSinceCount = 0;
    const seen = new Set<Value | undefined>();
    let bytes = 0;
    for (const waiting: (Value | undefined)[] = [...this.roots]; waiting.length > 0; ) {
      const value = waiting.pop();
      this.work(slotBytes);
      if (typeof value === 'string') bytes += value.length;
      if (typeof value !== 'object' || seen.size === seen.add(value).size) continue;
      bytes += isData(value) ? sizeOf(value).bytes : ownBytes(value);
      if (value instanceof RuntimeObject) for (const inner of value.references()) waiting.push(inner);
    }
    if (bytes <= limits.templateMemoryBytes) return;
    stop(`This template ran out of memory: its values take more than ${limits.templateMemoryBytes} bytes, the limit.`);
  }
}

/** Without the values that it refers to. */
function ownBytes(object: RuntimeObject): number {
  return object instanceof OwnCopy ? sizeOf(object.data, false).bytes : (object.references().length + 16) * slotBytes;
}
