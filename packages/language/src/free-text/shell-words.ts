// Splits text for /bin/sh into commands and words, far enough to tell where its free text ends up. `quote` is safe only
// where the shell reads plain words: inside other quotes, in a comment or in a here-document, its quotes mean nothing.
import { marks } from './traced-text.ts';

export interface ShellCommand {
  /** Without their quotes. A variable has become a mark. */
  words: string[];
  /** The files that it is redirected from, and to. */
  inputs: string[];
  outputs: string[];
  /** It reads the output of the command before it. */
  isPiped: boolean;
}

/** Where free text is, besides in the command itself. */
export interface Surroundings {
  /** Among them, `@` stands for a script's own arguments. */
  variables: ReadonlySet<string>;
  /** The paths that the task writes it to. Judging a script adds those that it finds. */
  files: Set<string>;
}

export interface ShellScript {
  commands: ShellCommand[];
  /** The scripts inside its `$(…)`. */
  substitutions: string[];
  /** Why quoted text is not safe where it stands. */
  fault?: string;
}

/** A `$(…)` with no brackets inside, so that its end is certain. */
const substitution = String.raw`\$\((?:[^()'"\x60\\#<]|'[^'()]*'|"[^"()\x60\\]*")*\)`;
const tokens = new RegExp(
  [
    String.raw`(?<blank>[ \t]+)`,
    String.raw`(?<redirect>\d*(?:>>|>\||[<>]&|<>|<(?![<(])|>(?!\()))`,
    String.raw`(?<separator>&&|\|\||[;&|\n)]|\((?!\())`,
    "(?<single>'[^']*')",
    String.raw`(?<double>"(?:\\[^]|${substitution}|\$\{[\w@*#:+?%/.-]*\}|\$(?![({[])|[^"\\$\x60])*")`,
    String.raw`(?<escape>\\[^])`,
    String.raw`(?<expansion>\$(?:\w+|[@*#?$!-]|\{[\w@*#:+?%/.-]*\})|${substitution})`,
    String.raw`(?<plain>[^'"\\$\x60<>(])`,
  ].join('|'),
  'y',
);
const expansions = /\$(?:\w+|[@*]|\{[^}]*\}|\([^)]*\))/g;

export const hasFreeText = (text: string): boolean => text.includes(marks.free) || text.includes(marks.quoted);

/** Whether the text expands one of the variables. */
export function readsAny(text: string, variables: ReadonlySet<string>): boolean {
  const names = [...text.matchAll(/\$\{?[!#]?(\w+|[@*])/g)].map(([, name = '']) => name.replace(/^(\d.*|\*)$/, '@'));
  return names.some((name) => variables.has(name));
}

function mayReadFreeText(text: string, { variables, files }: Surroundings): boolean {
  // Arithmetic reads a variable without a `$`, and bash runs the substitutions in its value.
  const computed = text.includes('((') ? (text.match(/[a-z_]\w*/gi) ?? []) : [];
  const paths = text.split(/[\s'"\x60;&|()<>]+/);
  return (
    readsAny(text, variables) || computed.some((name) => variables.has(name)) || paths.some((path) => files.has(path))
  );
}

export function splitScript(script: string, around: Surroundings): ShellScript {
  let command: ShellCommand = { words: [], inputs: [], outputs: [], isPiped: false };
  const found: ShellScript = { commands: [command], substitutions: [] };
  const fault = (sentence: string): ShellScript => ({ ...found, fault: sentence });
  const expanded = (part: string): string =>
    part.replace(expansions, (expansion) => {
      if (expansion.startsWith('$(')) found.substitutions.push(expansion.slice(2, -1));
      return mayReadFreeText(expansion, around) ? marks.free : marks.trusted;
    });
  let word: string | undefined;
  /** The redirection whose file the next word names. */
  let redirection: string | undefined;
  // The final newline ends the last word.
  const text = `${script}\n`;
  for (let at = 0; at < text.length; ) {
    if (text[at] === '#' && word === undefined) {
      const end = text.indexOf('\n', at);
      if (hasFreeText(text.slice(at, end))) return fault('It stands in a comment, which a newline in it would end.');
      at = end;
    }
    tokens.lastIndex = at;
    const { 0: token = '', groups } = tokens.exec(text) ?? {};
    if (!groups) {
      if (!hasFreeText(text) && !mayReadFreeText(text, around)) return found;
      return fault(
        "The script has a here-document, backticks, arithmetic or a nested substitution, so it can't be followed. Move that to a file.",
      );
    }
    at += token.length;
    if (groups.plain === undefined && hasFreeText(token)) {
      return fault('It stands inside quotes or a substitution, or after a backslash, where "quote" does not hold.');
    }
    if (groups.plain !== undefined) word = (word ?? '') + token;
    else if (groups.single) word = (word ?? '') + token.slice(1, -1);
    else if (groups.double) word = (word ?? '') + expanded(token.slice(1, -1));
    else if (groups.expansion) word = (word ?? '') + expanded(token);
    else if (groups.escape) word = token === '\\\n' ? word : (word ?? '') + token.slice(1);
    else {
      if (word !== undefined) {
        if (redirection && hasFreeText(word)) return fault('It would choose the file of a redirection.');
        if (!redirection) command.words.push(word);
        else if (/>\|?$/.test(redirection)) command.outputs.push(word);
        else command.inputs.push(word);
        [word, redirection] = [undefined, undefined];
      }
      redirection = groups.redirect ?? redirection;
      if (groups.separator && (command.words.length > 0 || token === '|')) {
        command = { words: [], inputs: [], outputs: [], isPiped: token === '|' };
        found.commands.push(command);
      }
    }
  }
  return found;
}
