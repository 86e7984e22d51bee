import { limits } from '@trueup/shared/limits';
import { Composer, CST, Lexer, LineCounter, type ParsedNode, Parser, type YAMLError } from 'yaml';
import type { ProblemList } from '../site/problem-list.ts';
import type { Place } from '../site/site-files.ts';
import { printable } from '../site/wording.ts';
import { readSimpleYaml } from './simple-yaml.ts';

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

/** Slips that the parser trips over only further on, or can't name. */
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

function startsValue(lexeme: string): boolean {
  return lexeme === CST.SCALAR || /^(?:[[{?-]$|["'*])/.test(lexeme);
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
    // One slip upsets the lines that follow it, too.
    if (place.line > lastLine + 1) problems.error(place, explain(error, lineAround(text, error.pos[0])));
    lastLine = place.line;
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
  const simple = readSimpleYaml(text);
  if (simple) {
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', end + 1)) lines.addNewLine(end + 1);
    return { documents: [simple], placeAt };
  }
  const parser = new Parser(lines.addNewLine);
  function* tokens(): Generator<CST.Token> {
    let values = 0;
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length > limits.siteDepth + 2) problems.stop(placeAt(parser.offset), tooDeep);
      if (startsValue(lexeme) && ++values > limits.siteValues) problems.stop(placeAt(parser.offset), tooManyValues);
    }
    yield* parser.end();
  }
  // The library's own check for repeated keys is quadratic.
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, merge: false, resolveKnownTags: false });
  const documents = [...composer.compose(tokens(), true, text.length)];
  const errors = documents.flatMap((document) => document.errors).sort((a, b) => a.pos[0] - b.pos[0]);
  reportErrors(errors, text, placeAt, problems);
  return { documents: errors.length > 0 ? [] : documents.map(({ contents }) => contents), placeAt };
}
