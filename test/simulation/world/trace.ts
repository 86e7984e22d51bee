import type { Timeline } from './timeline.ts';

const shortened = (text: string) => text.replace(/\b([0-9a-f]{6})[0-9a-f]{58}\b/g, '$1');

/** What happened, in order. A line may be a function, so that a seed that passes never pays for its words. */
export class Trace {
  readonly #lines: [at: number, who: string, what: string | (() => string)][] = [];

  constructor(private readonly timeline: Timeline) {}

  note(who: string, what: string | (() => string)): void {
    this.#lines.push([this.timeline.now, who, what]);
  }

  lines(): string[] {
    return this.#lines.map(([at, who, what]) => {
      const text = typeof what === 'string' ? what : what();
      return `${(at / 1000).toFixed(3).padStart(8)}  ${who.padEnd(9)} ${shortened(text).replaceAll('\n', ' ')}`;
    });
  }
}
