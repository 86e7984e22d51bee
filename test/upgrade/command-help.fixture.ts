// Reads a program's `--help` pages as a JSON Schema, so that command lines are compared like any other input.
import { expect } from 'vitest';
import { runProgram } from '../support/trueup-command.ts';
import type { Schema } from './schema-breaks.fixture.ts';

/** The entries under the headings that `isWanted` accepts, each with its wrapped lines joined. */
function entriesOf(help: string, isWanted: (heading: string) => boolean): string[] {
  return [...help.matchAll(/^(\S.*):\n((?: {2}.*\n)+)/gm)]
    .filter(([, heading]) => isWanted(heading))
    .flatMap(([, , lines]) =>
      lines
        .replace(/\n {3,}/g, ' ')
        .trim()
        .split(/\n {2}/),
    );
}

function flagsOf(help: string): [string, Schema][] {
  return entriesOf(help, (heading) => heading.endsWith('Options')).flatMap((entry) => {
    const [term] = entry.split('  ');
    const choices = entry.match(/\(choices: ((?:"[^"]*",? ?)+)/)?.[1].match(/(?<=^"|, ")[^"]*/g);
    const schema: Schema = {
      type: term.includes('<') ? 'string' : term.includes('[') ? ['string', 'boolean'] : 'boolean',
      enum: choices,
      default: entry.match(/[( ]default: ([^,)]+)/)?.[1].replaceAll('"', ''),
    };
    const variable = entry.match(/env: (\w+)\)/)?.[1];
    const names = [...term.match(/(?<=^|, )-[\w-]+/g), ...(variable ? [`$${variable}`] : [])];
    return names.map((name) => [name, schema]);
  });
}

/** One page. Its subcommands are only named. */
export function parseHelp(help: string): { schema: Schema; subcommands: string[] } {
  const [usage] = help.split('\n');
  const words = (usage.match(/[<[][^\]>]+[\]>]/g) ?? []).filter((word) => !['[options]', '[command]'].includes(word));
  const positions = words.map((word, index) => ({ word, name: `argument ${index + 1}` }));
  const operands = positions.map(({ word, name }): [string, Schema] => [
    name,
    { type: word.includes('...') ? ['string', 'array'] : 'string' },
  ]);
  const subcommands = entriesOf(help, (heading) => !/(Options|Arguments|Examples?)$/.test(heading))
    .flatMap((entry) => entry.split(' ')[0].split('|'))
    .filter((name) => name !== 'help');
  return {
    schema: {
      properties: Object.fromEntries([...flagsOf(help), ...operands]),
      required: positions.filter(({ word }) => word.startsWith('<')).map(({ name }) => name),
    },
    subcommands: usage.includes('[command]') ? subcommands : [],
  };
}

/** A command with its flags, its arguments and, to any depth, its subcommands. */
export async function commandLineOf(...words: string[]): Promise<Schema> {
  const { code, stdout, stderr } = await runProgram([...words, '--help']);
  expect(code, stderr).toBe(0);
  const { schema, subcommands } = parseHelp(stdout);
  for (const name of subcommands) schema.properties[name] = await commandLineOf(...words, name);
  return schema;
}

/** The commands that have a flag, such as `trueup hosts list`. */
export function commandsWith(flag: string, name: string, { properties = {} }: Schema): string[] {
  const below = Object.entries(properties).flatMap(([word, inner]) => commandsWith(flag, `${name} ${word}`, inner));
  return flag in properties ? [name, ...below] : below;
}
