// Decides whether free text in a command stays data. It does as an argument of a program that is written out, and that
// doesn't run its arguments.
import { posix } from 'node:path';
import { quote } from '../site/wording.ts';
import {
  isExecutedPlace,
  isInterpreter,
  isLauncher,
  isShell,
  isTextFilter,
  launchesInput,
  steersPrograms,
} from './programs.ts';
import { hasFreeText, readsAny, type ShellCommand, type Surroundings, splitScript } from './shell-words.ts';
import { marks, spellingsOf, type Traced } from './traced-text.ts';

const reservedWords = new Set(['if', 'then', 'elif', 'else', 'while', 'until', 'do', '!', '{']);
/** The ends of groups and loops, whose redirections are for every command inside. A subshell's end has no word. */
const closingWords = new Set(['', '}', 'done', 'fi', 'esac']);
const isUnknown = (word: string): boolean => word.includes(marks.trusted) || hasFreeText(word);

/** Whether an interpreter's first argument is surely the name of a script, and not an option. */
function isScriptName(word = ''): boolean {
  return /^([\w./]|\uE000+\/)/.test(word) && !hasFreeText(word) && !/^\/(dev|proc)\//.test(word);
}

function argumentsFault(given: string[], around: Surroundings): string | undefined {
  // `sed` and `awk` take commands only from the file after `-f`.
  const mayBeRun = (index: number): boolean => !isTextFilter(given[0] ?? '') || given[index - 1] === '-f';
  const words = given.map((word, index) => (around.files.has(word) && mayBeRun(index) ? word + marks.free : word));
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
  if (isFree && /^(cd|pushd)$/.test(program)) return 'It would choose the working folder, and so what is run from it.';
  if (isFree && words.includes(']]') && words.some((word) => /^-(eq|ne|lt|le|gt|ge|v)$/.test(word))) {
    return 'Bash runs the substitutions in text that "[[" takes as a number. Use "[".';
  }
  const runsArguments = isLauncher(program) || (isInterpreter(program) && !isScriptName(first));
  // A variable that this shell left alone may be expanded by the next. `$1` is then that one's own.
  const named = new Set([...around.variables].filter((name) => name !== '@' || program === 'eval'));
  const runsIt = runsArguments && (isFree || words.some((word) => readsAny(word, named)));
  return runsIt ? `It is an argument of ${quote(posix.basename(program))}, which can run its arguments.` : undefined;
}

/** Parts a command into its program with the arguments, and the variables that it sets. */
function partsOf({ words: all }: ShellCommand): { words: string[]; assigned: [name: string, value: string][] } {
  const start = all.findIndex((word) => !reservedWords.has(word) && !/^\w+=/.test(word));
  const [before, words] = start < 0 ? [all, []] : [all.slice(0, start), all.slice(start)];
  const [program, ...rest] = words;
  if (program === 'for' && /^\w+$/.test(rest[0] ?? '') && rest[1] === 'in') {
    return { words: [], assigned: [[rest[0] ?? '', rest.join(' ')]] };
  }
  // Older shells split a variable's value after `export`, so only what went through `quote` is safe there.
  const exports = program === 'export' && rest.every((word) => /^\w+=[^\uE002]*$/.test(word));
  const assignments = [...before, ...(exports ? rest : [])].filter((word) => word.includes('='));
  return { words: exports ? [] : words, assigned: assignments.map((word) => [word.split('=', 1).join(), word]) };
}

/** The variables that a script's commands may put free text in. Loops and functions make their order uncertain. */
function variablesSetBy(script: string, commands: ShellCommand[], { files }: Surroundings): string[] {
  const hasAny = commands.some(({ words, inputs }) =>
    [...words, ...inputs].some((word) => hasFreeText(word) || files.has(word)),
  );
  if (!hasAny) return [];
  const names = commands
    .map(partsOf)
    .flatMap(({ words: [program, ...rest], assigned }) => [
      ...assigned.flatMap(([name, value]) => (hasFreeText(value) ? name : [])),
      ...(program === 'read' ? ['REPLY', ...rest] : []),
    ]);
  const definesFunction = /\([ \t]*\)|\bfunction\s/.test(script);
  return definesFunction ? [...names, '@'] : names;
}

/** Notes the files that free text is written to. */
function writingFault(paths: string[], { files }: Surroundings): string | undefined {
  if (paths.some(isExecutedPlace)) return 'It may be written to a path that commands are usually taken from.';
  // A path of which nothing is written out would match every other such word.
  for (const path of paths) if (path !== marks.trusted) files.add(path);
  return undefined;
}

function scriptFault(script: string, around: Surroundings): string | undefined {
  const { commands, substitutions, fault } = splitScript(script, around);
  if (fault !== undefined) return fault;
  const added = variablesSetBy(script, commands, around).filter((name) => !around.variables.has(name));
  if (added.length > 0) {
    return (
      steeringFault(added) ?? scriptFault(script, { ...around, variables: new Set([...around.variables, ...added]) })
    );
  }
  // Groups and subshells pass on the output of several commands, so any earlier one counts for a pipe.
  let mayBePrinted = false;
  for (const command of commands) {
    const { words, assigned } = partsOf(command);
    const [program = '', first] = words;
    const name = posix.basename(program);
    const readsIt: boolean = (command.isPiped && mayBePrinted) || command.inputs.some((path) => around.files.has(path));
    if (readsIt && isUnknown(name)) return 'It is the input of a program whose name is not written out.';
    if (readsIt && (launchesInput(program) || (isInterpreter(program) && !isScriptName(first)))) {
      return `It is the input of ${quote(name)}, which can run its input.`;
    }
    const teed = name === 'tee' ? words.slice(1).filter((word) => !/^-[\w-]+$/.test(word)) : [];
    if (teed.some(hasFreeText)) return 'It would choose the file that "tee" writes.';
    const given = [...words, ...assigned.map(([, value]) => value)];
    const printsIt: boolean =
      readsIt ||
      given.some((word) => hasFreeText(word) || around.files.has(word)) ||
      (mayBePrinted && closingWords.has(program));
    mayBePrinted ||= printsIt;
    const paths = [...command.outputs, ...teed].filter((path) => !/^\/dev\/(null|stdout|stderr)$/.test(path));
    const found = writingFault(printsIt ? paths : [], around) ?? argumentsFault(words, around);
    if (found !== undefined) return found;
  }
  return substitutions.map((inner) => scriptFault(inner, around)).find((found) => found !== undefined);
}

function steeringFault(variables: string[]): string | undefined {
  const name = variables.find(steersPrograms);
  return name === undefined ? undefined : `The variable ${quote(name)} decides what programs run.`;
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
  return steeringFault(freeVariablesOf(environment));
}

export function freeVariablesOf(environment: Traced): string[] {
  const entries = environment.kind === 'map' ? [...environment.entries] : [];
  return entries.flatMap(([name, { from }]) => (from === undefined ? [] : name));
}
