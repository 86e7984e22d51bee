// Decides whether free text in a command stays data. It does as an argument of a program that is written out, and that
// doesn't run its arguments.
import { posix } from 'node:path';
import { quote } from '../site/wording.ts';
import { isExecutedPlace, isInterpreter, isLauncher, isShell, launchesInput, steersPrograms } from './programs.ts';
import { hasFreeText, readsAny, splitScript } from './shell-words.ts';
import { marks, spellingsOf, type Traced } from './traced-text.ts';

/** Where free text is, besides in the command itself. */
export interface Surroundings {
  variables: ReadonlySet<string>;
  /** Paths that earlier steps have written it to. */
  files: ReadonlySet<string>;
}

const reservedWords = new Set(['if', 'then', 'elif', 'else', 'while', 'until', 'do', '!', '{']);
const isUnknown = (word: string): boolean => word.includes(marks.trusted) || hasFreeText(word);

/** Whether an interpreter's first argument is surely the name of a script, and not an option. */
function isScriptName(word = ''): boolean {
  return /^([\w./]|\uE000+\/)/.test(word) && !hasFreeText(word) && !/^\/(dev|proc)\//.test(word);
}

function argumentsFault(given: string[], around: Surroundings): string | undefined {
  const words = given.map((word) => (around.files.has(word) ? word + marks.free : word));
  const [program = '', first, second] = words;
  const isFree = words.some(hasFreeText);
  if (hasFreeText(program)) return 'It would choose the program.';
  if (isShell(program) && /^-[a-z]*c$/.test(first ?? '') && second !== undefined) {
    if (hasFreeText(second)) return `It would be in the script of ${quote(`${program} ${first}`)}.`;
    if (isFree && /^([-+]|\uE000)/.test(second)) return `The script of ${quote(program)} is not written out.`;
    return scriptFault(second, { ...around, variables: new Set([...around.variables, ...(isFree ? ['@'] : [])]) });
  }
  if (isFree && isUnknown(posix.basename(program))) {
    return 'The name of the program is not written out, so it may be a shell.';
  }
  const runsArguments = isLauncher(program) || (isInterpreter(program) && !isScriptName(first));
  // A variable that this shell left alone may be expanded by the next. `$1` is then that one's own.
  const named = new Set([...around.variables].filter((name) => name !== '@' || program === 'eval'));
  const runsIt = runsArguments && (isFree || words.some((word) => readsAny(word, named)));
  return runsIt ? `It is an argument of ${quote(posix.basename(program))}, which can run its arguments.` : undefined;
}

function scriptFault(script: string, outside: Surroundings): string | undefined {
  const { commands, substitutions, fault } = splitScript(script, outside.variables);
  if (fault !== undefined) return fault;
  const around = { ...outside, files: new Set(outside.files) };
  // Groups and subshells pass on the output of several commands, so any earlier one counts for a pipe.
  let mayBePrinted = false;
  for (const { words: all, outputs, isPiped } of commands) {
    const start = all.findIndex((word) => !reservedWords.has(word) && !/^\w+=/.test(word));
    const [before, words] = start < 0 ? [all, []] : [all.slice(0, start), all.slice(start)];
    if (before.some(hasFreeText)) {
      return 'It is assigned to a variable of the shell, where it can\'t be followed. Use "env".';
    }
    const [program = '', first] = words;
    const runsInput = launchesInput(program) || (isInterpreter(program) && !isScriptName(first));
    const readsIt = isPiped && mayBePrinted;
    if (readsIt && runsInput) return `It is piped to ${quote(posix.basename(program))}, which can run its input.`;
    if (readsIt || words.some((word) => hasFreeText(word) || around.files.has(word))) {
      mayBePrinted = true;
      const files = outputs.filter((path) => !/^\/dev\/(null|stdout|stderr)$/.test(path));
      if (files.some(isExecutedPlace)) return 'It may be written to a path that commands are usually taken from.';
      for (const path of files) around.files.add(path);
    }
    const found = argumentsFault(words, around);
    if (found !== undefined) return found;
  }
  return substitutions.map((inner) => scriptFault(inner, around)).find((found) => found !== undefined);
}

/** Every list of words that the items may come to. */
function argumentLists(items: Traced[]): string[][] {
  // Only the first three decide what becomes of the others.
  const rest = items.slice(3).flatMap(spellingsOf);
  const starts = items
    .slice(0, 3)
    .reduce<string[][]>(
      (lists, item) => lists.flatMap((list) => fewSpellings(item).map((word) => [...list, word])),
      [[]],
    );
  return starts.map((start) => [...start, ...rest]);
}

function fewSpellings(item: Traced): string[] {
  const spellings = spellingsOf(item);
  return spellings.length <= 8 ? spellings : [item.from === undefined ? marks.trusted : marks.free];
}

/** Why the free text could run a command of its own, if it could. */
export function commandFault(command: Traced, around: Surroundings): string | undefined {
  const faults =
    command.kind === 'list'
      ? argumentLists(command.items).map((words) => argumentsFault(words, around))
      : spellingsOf(command).map((script) =>
          script.includes(marks.free)
            ? 'A shell would read it. Put it through "| quote" last of all, pass it in "env", or write the command as a list of arguments.'
            : scriptFault(script, around),
        );
  return faults.find((fault) => fault !== undefined);
}

/** The same for the variables of a command. */
export function environmentFault(environment: Traced): string | undefined {
  if (environment.from === undefined) return undefined;
  if (environment.kind !== 'map') return 'It could choose the names of the variables. Write each name out.';
  const [name] = [...environment.entries].find(([key, { from }]) => from !== undefined && steersPrograms(key)) ?? [];
  return name === undefined ? undefined : `The variable ${quote(name)} decides what programs run.`;
}
