// All that the CLI prints goes through this file. A command builds `Text`, which keeps styles apart from strings, so that
// nothing from a host or a site can drive the terminal. The views/ folder makes such text from the API's replies.
import { codeOf } from '@trueup/shared/errors';
import { fold } from './fold.ts';
import { hanging, red, render, renderJson, type Text, yellow } from './text.ts';
import { systemReason } from './wording.ts';

const clearLine = '\r\x1b[K';

/** The line of progress that stands on the terminal, below everything else. */
let progressLine = '';

class Channel {
  readonly #stream: NodeJS.WriteStream;
  readonly #closing = new AbortController();
  /** Aborts when the reader has gone, as `head` does. That is no failure, and must not stop an apply halfway. */
  readonly closed = this.#closing.signal;
  readonly isTerminal: boolean;
  readonly colour: boolean;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
    this.isTerminal = stream.isTTY === true && process.env.TERM !== 'dumb';
    this.colour = this.isTerminal && !process.env.NO_COLOR;
    stream.on('error', (error) => {
      if (this.closed.aborted) return;
      this.#closing.abort();
      if (codeOf(error) === 'EPIPE') return;
      process.exitCode = 1;
      stderr.print([[red('error: '), `Can't write the output: ${systemReason(error)}.`]]);
    });
  }

  /** For the product's own text only: nothing is neutralised. */
  write(text: string): void {
    if (this.closed.aborted) return;
    if (progressLine) process.stderr.write(clearLine);
    this.#stream.write(text);
    if (progressLine) process.stderr.write(progressLine);
  }

  print(lines: Text[]): void {
    if (lines.length > 0) this.write(`${lines.map((line) => render(line, this.colour)).join('\n')}\n`);
  }

  /** For lines in which hosts can write what they like, at any length. */
  printFolded(lines: Text[]): void {
    this.print(fold(lines, this.isTerminal ? this.#stream.columns : undefined));
  }
}

export const stdout = new Channel(process.stdout);
export const stderr = new Channel(process.stderr);

export function printJson(value: unknown): void {
  stdout.write(`${renderJson(value, 2)}\n`);
}

/** Prints a command's result, for programs or for people. */
export function printResult<Result>(flags: { json?: boolean }, result: Result, view: (result: Result) => Text[]): void {
  if (flags.json) printJson(result);
  else stdout.print(view(result));
}

export function warn(message: string): void {
  stderr.print(hanging(yellow('warning: '), message));
}

/** Runs work that can show one line of progress, on a terminal only. The line is gone when the work ends. */
export async function withProgress<Result>(work: (show: (line: string) => void) => Promise<Result>): Promise<Result> {
  const show = (line: string): void => {
    const next = render(line, false).slice(0, (process.stderr.columns || 80) - 1);
    if (!stderr.isTerminal || next === progressLine) return;
    progressLine = next;
    process.stderr.write(clearLine + next);
  };
  try {
    return await work(show);
  } finally {
    show('');
  }
}
