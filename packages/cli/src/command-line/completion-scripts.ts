import type { Command, Option } from 'commander';

/** One command, as completion sees it. `path` is the words that lead to it. */
interface Node {
  path: string;
  /** Subcommands, or the choices of its argument. */
  words: [word: string, summary: string][];
  options: Option[];
}

function nodesOf(command: Command, path: string): Node[] {
  const help = command.createHelp();
  const choices = command.registeredArguments.flatMap((argument) => argument.argChoices ?? []);
  const node: Node = {
    path,
    words: [
      ...help.visibleCommands(command).map((sub): [string, string] => [sub.name(), help.subcommandDescription(sub)]),
      ...choices.map((choice): [string, string] => [choice, '']),
    ],
    options: [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)].filter(({ long }) => long),
  };
  return [node, ...command.commands.flatMap((sub) => nodesOf(sub, `${path} ${sub.name()}`))];
}

const quote = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** Shell code that sets `$at` to the command that `earlierWords` name. What follows `--` belongs to none of ours. */
function findCommand(nodes: Node[], earlierWords: string): string {
  return `  local at=trueup word
  for word in ${earlierWords}; do
    case "$at $word" in
      *' --') at= ;;
      ${nodes.map(({ path }) => quote(path)).join('|')}) at="$at $word" ;;
    esac
  done`;
}

/** Case branches for the word after an option that takes a value. */
function valueBranches(nodes: Node[], offer: (choices: string[] | undefined) => string): string {
  return nodes
    .flatMap(({ path, options }) =>
      options
        .filter(({ required }) => required)
        .map(({ long, argChoices }) => `    ${quote(`${path} ${long}`)}) ${offer(argChoices)}; return ;;`),
    )
    .join('\n');
}

function bash(nodes: Node[]): string {
  const offer = (words: string): string => `mapfile -t COMPREPLY < <(compgen -W ${words} -- "$current")`;
  const branches = nodes.map(({ path, words, options }) => {
    const flags = options.map(({ long }) => long).join(' ');
    return `    ${quote(path)}) offers=${quote(words.map(([word]) => word).join(' '))} flags=${quote(flags)} ;;`;
  });
  return `_trueup() {
  local current=\${COMP_WORDS[COMP_CWORD]} offers flags
${findCommand(nodes, `"\${COMP_WORDS[@]:1:COMP_CWORD-1}"`)}
  case "$at \${COMP_WORDS[COMP_CWORD-1]}" in
${valueBranches(nodes, (choices) => (choices ? offer(quote(choices.join(' '))) : 'COMPREPLY=()'))}
  esac
  case $at in
${branches.join('\n')}
  esac
  [[ $current == -* ]] && offers=$flags
  ${offer('"$offers"')}
}
complete -o default -F _trueup trueup
`;
}

function zsh(nodes: Node[]): string {
  const list = (entries: [string | undefined, string][]): string =>
    `(${entries.map(([word = '', summary]) => quote(summary ? `${word}:${summary}` : word)).join(' ')})`;
  const branches = nodes.map(
    ({ path, words, options }) =>
      `    ${quote(path)}) offers=${list(words)} flags=${list(options.map((each) => [each.long, each.description]))} ;;`,
  );
  return `#compdef trueup
_trueup() {
  local -a offers flags
${findCommand(nodes, `"\${(@)words[2,CURRENT-1]}"`)}
  case "$at \${words[CURRENT-1]}" in
${valueBranches(nodes, (choices) => (choices ? `compadd -- ${choices.map(quote).join(' ')}` : '_files'))}
  esac
  case $at in
${branches.join('\n')}
  esac
  if [[ $PREFIX == -* ]]; then _describe option flags
  elif (( $#offers )); then _describe command offers
  else _files
  fi
}
if [[ $funcstack[1] == _trueup ]]; then _trueup "$@"; else compdef _trueup trueup; fi
`;
}

export const shells = { bash, zsh };

export function completionScript(program: Command, shell: keyof typeof shells): string {
  return shells[shell](nodesOf(program, program.name()));
}
