import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import { type Command, InvalidArgumentError, Option } from 'commander';

export interface JsonFlag {
  json?: boolean;
}

export function jsonOption(): Option {
  return new Option('--json', 'Print the result as JSON.');
}

/** For `addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\n${lines.length > 1 ? 'Examples' : 'Example'}:\n${lines.map((line) => `  ${line}\n`).join('')}`;
}

/** A subcommand that prints a result, and so takes --json. */
export function subcommand(parent: Command, usage: string, description: string, ...shown: string[]): Command {
  return parent
    .command(usage)
    .description(description)
    .addOption(jsonOption())
    .addHelpText('after', examples(...shown));
}

/** Keeps the text, which is what the API takes. */
export function duration(text: string): string {
  try {
    if (parseDuration(text) > 0) return text;
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
  throw new InvalidArgumentError('It must be longer than zero.');
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function positiveNumber(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError('It must be 1 or more.');
  return Number(text);
}

/** For an option that may be given several times. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** For a repeated KEY=VALUE. */
export function pairs(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('Write it as KEY=VALUE.');
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}
