// Splits text for /bin/sh into commands and words, far enough to tell where its free text ends up. `quote` is safe only
// where the shell reads plain words: inside other quotes, in a comment or in a here-document, its quotes mean nothing.
import { marks } from './traced-text.ts';

export interface ShellCommand {
  /** Without their quotes. A variable has become a mark. */
  words: string[];
  /** It reads the output of the command before it. */
  isPiped: boolean;
}

export interface ShellScript {
  commands: ShellCommand[];
  /** Why quoted text is not safe where it stands. */
  fault?: string;
}

const tokens = new RegExp(
  [
    String.raw`(?<blank>[ \t]+)`,
    String.raw`(?<redirect>\d*(?:>>|>\||[<>]&|<>|<(?![<(])|>(?!\()))`,
    String.raw`(?<separator>&&|\|\||[;&|\n)]|\((?!\())`,
    "(?<single>'[^']*')",
    String.raw`(?<double>"(?:\\[^]|\$\([^()'"\x60\\#<]*\)|\$\{[\w@*#:+=?%/.-]*\}|\$(?![({[])|[^"\\$\x60])*")`,
    String.raw`(?<escape>\\[^])`,
    String.raw`(?<expansion>\$(?:\w+|[@*#?$!-]|\{[\w@*#:+=?%/.-]*\}|\([^()'"\x60\\#<]*\)))`,
    String.raw`(?<plain>[^'"\\$\x60<>(])`,
  ].join('|'),
  'y',
);
const expansions = /\$(?:\w+|[@*]|\{[^}]*\}|\([^)]*\))/g;

export const hasFreeText = (text: string): boolean => text.includes(marks.free) || text.includes(marks.quoted);

/** `variables` hold free text. Among them, `@` stands for the script's own arguments. */
function expanded(text: string, variables: ReadonlySet<string>): string {
  return text.replace(expansions, (expansion) => {
    const read = [...expansion.matchAll(/\$\{?(\w+|[@*])/g)].map(([, name = '']) => name.replace(/^(\d.*|\*)$/, '@'));
    return read.some((name) => variables.has(name)) ? marks.free : marks.trusted;
  });
}

export function splitScript(script: string, variables: ReadonlySet<string>): ShellScript {
  let command: ShellCommand = { words: [], isPiped: false };
  const commands = [command];
  const fault = (sentence: string): ShellScript => ({ commands, fault: sentence });
  let word: string | undefined;
  let isTarget = false;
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
      command.words.push(`${word ?? ''}${marks.trusted}`);
      const lost = 'It comes after a here-document or a nested substitution, where "quote" may not hold.';
      return hasFreeText(text.slice(at)) ? fault(lost) : { commands };
    }
    at += token.length;
    if (groups.plain === undefined && hasFreeText(token)) {
      return fault('It stands inside quotes or a substitution, or after a backslash, where "quote" does not hold.');
    }
    if (groups.plain !== undefined) word = (word ?? '') + token;
    else if (groups.single) word = (word ?? '') + token.slice(1, -1);
    else if (groups.double) word = (word ?? '') + expanded(token.slice(1, -1), variables);
    else if (groups.expansion) word = (word ?? '') + expanded(token, variables);
    else if (groups.escape) word = token === '\\\n' ? word : (word ?? '') + token.slice(1);
    else {
      if (word !== undefined && isTarget && hasFreeText(word))
        return fault('It would choose the file of a redirection.');
      if (word !== undefined && !isTarget) command.words.push(word);
      isTarget = groups.redirect !== undefined || (isTarget && word === undefined);
      word = undefined;
      if (groups.separator && (command.words.length > 0 || token === '|')) {
        command = { words: [], isPiped: token === '|' };
        commands.push(command);
      }
    }
  }
  return { commands };
}
