// Runs the `yaml` library's three stages (lexer, parser, composer) by hand, so that the limits can stop it between two
// tokens, and turns its syntax errors into messages that name the likely mistake.
import { limits } from '@trueup/shared/limits';
import { Composer, CST, Lexer, LineCounter, type ParsedNode, Parser, type YAMLError } from 'yaml';
import type { ProblemList } from '../site/problem-list.ts';
import type { Place } from '../site/site-files.ts';
import { printable } from '../site/wording.ts';

export interface YamlFile {
  /** Empty after a syntax error. Scalars are still text, and aliases are not resolved. */
  documents: (ParsedNode | null)[];
  placeAt(offset: number): Place;
}

export const tooDeep = `This is nested more than ${limits.siteDepth} levels deep. Flatten it.`;
export const tooManyValues = `The site has more than ${limits.siteValues} keys and values, with its aliases written out.`;

export function lineAround(text: string, offset: number): string {
  const end = text.indexOf('\n', offset);
  return text.slice(text.lastIndexOf('\n', Math.max(0, offset - 1)) + 1, end < 0 ? undefined : end);
}

export function unquotedTemplate(line: string): string {
  const [, lead, value = ''] = /^(\s*(?:- +)*(?:[\w.-]+: +)?)(\{[{%].*)$/.exec(line.slice(0, 400)) ?? [];
  const mark = value.includes('"') ? "'" : '"';
  const fix = lead === undefined ? '"{{ … }}"' : `${lead.trimStart()}${mark}${value.trimEnd()}${mark}`;
  return `YAML reads an unquoted "{" as the start of a map. Put the whole value in quotes: ${printable(fix)}`;
}

const tabs = 'YAML forbids tabs as indentation. Use spaces.';

/** Mistakes that the parser reports only on a later line, or with a message that doesn't name them. */
const culprits: [RegExp, string][] = [
  [/^(<{7}|={7}|>{7})/m, 'This is a merge conflict marker. Resolve the conflict.'],
  [/^```/m, 'This is a Markdown fence, not YAML. Remove it, and the one at the end.'],
  [/^ *(\/\/|\/\*)/m, 'JSON has no comments, and those of YAML start with "#". Remove this one.'],
  [/^[ -]*([\w.-]+:)?\u00a0/m, 'This line has a no-break space where YAML needs a plain one. Type it again.'],
  [/^\t+ *(- |[\w.-]+:)/m, tabs],
];

function culpritIn(text: string, before: number): { offset: number; message: string } | undefined {
  for (const [pattern, message] of culprits) {
    const offset = text.search(pattern);
    if (offset >= 0 && offset <= before) return { offset, message };
  }
  return undefined;
}

function explain(error: YAMLError, line: string): string {
  const unquoted = line.slice(0, 2000).replace(/"(?:[^"\\]|\\.)*"|'[^']*'/g, '""');
  if (error.code === 'TAB_AS_INDENT' || /^ *\t/.test(line)) return tabs;
  if (/(^\s*|[:,[-]\s+|\[)\{[{%]|[[{] .*\{\{/.test(unquoted)) return unquotedTemplate(line);
  const cause = `This is not valid YAML: ${printable(error.message)}.`;
  switch (error.code) {
    case 'BLOCK_AS_IMPLICIT_KEY':
      return `${cause} Put a value that holds ": " in quotes, and indent the keys of one map alike.`;
    case 'BAD_DQ_ESCAPE':
      return `${cause} Use single quotes, in which a backslash is plain text.`;
    case 'BAD_SCALAR_START':
      return `${cause} Put the value in quotes.`;
    default:
      return `${cause} Check the indentation, quotes and brackets here and on the line above.`;
  }
}

/** Counts keys and values as their lexemes arrive. It may count too few, but never more than the tree will. */
function valueCounter(): (lexeme: string) => number {
  let [count, isAfterDash] = [0, false];
  return (lexeme) => {
    const isDash = lexeme === '-';
    if (!isDash && lexeme !== CST.SCALAR && !/^(?:[[{?]$|["'*])/.test(lexeme)) return count;
    // A dash stands for its item, which may be empty.
    if (isDash || !isAfterDash) count++;
    isAfterDash = isDash;
    return count;
  };
}

function reportErrors(errors: YAMLError[], text: string, placeAt: YamlFile['placeAt'], problems: ProblemList): void {
  const culprit = errors[0] && culpritIn(text, errors[0].pos[1]);
  if (culprit) {
    problems.error(placeAt(culprit.offset), culprit.message);
    return;
  }
  let lastLine = Number.NEGATIVE_INFINITY;
  for (const error of errors) {
    const place = placeAt(error.pos[0]);
    // One mistake often causes errors on the next lines too. Those are left out.
    if (place.line > lastLine + 1) problems.error(place, explain(error, lineAround(text, error.pos[0])));
    lastLine = place.line;
  }
}

/**
 * The library reads LOG_TOKENS and LOG_STREAM from the environment as it goes, and prints the whole file if either is
 * set. `work` is synchronous, so no other code sees the empty environment.
 */
function withoutEnvironment<Result>(work: () => Result): Result {
  const { env } = process;
  process.env = {};
  try {
    return work();
  } finally {
    process.env = env;
  }
}

/** Parses YAML, and stops at the limits before the parser has spent its stack or memory. */
export function parseYaml(file: string, text: string, problems: ProblemList): YamlFile {
  const lines = new LineCounter();
  lines.addNewLine(0);
  function placeAt(offset: number): Place {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  }
  if (text.split('\n', limits.siteFileLines + 2).length > limits.siteFileLines + 1) {
    problems.stop(placeAt(0), `This file has more than ${limits.siteFileLines} lines. Content belongs under files/.`);
  }
  const parser = new Parser(lines.addNewLine);
  function* tokens(): Generator<CST.Token> {
    const countValues = valueCounter();
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length > limits.siteDepth + 2) problems.stop(placeAt(parser.offset), tooDeep);
      if (countValues(lexeme) > limits.siteValues) problems.stop(placeAt(parser.offset), tooManyValues);
    }
    yield* parser.end();
  }
  // The library's own check for repeated keys is quadratic.
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, merge: false, resolveKnownTags: false });
  const documents = withoutEnvironment(() => [...composer.compose(tokens(), true, text.length)]);
  const errors = documents.flatMap((document) => document.errors).sort((a, b) => a.pos[0] - b.pos[0]);
  reportErrors(errors, text, placeAt, problems);
  return { documents: errors.length > 0 ? [] : documents.map(({ contents }) => contents), placeAt };
}
