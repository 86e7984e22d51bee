import type { Command } from 'commander';
import { bareProgram } from './bare-program.ts';
import { commandGroups } from './command-list.ts';
import { examples } from './options.ts';

const helpCommand = ['help [command]', 'Show help for a command.'] as const;

const closingHelp = `
The server is the one in the file that TRUEUP_CONFIG names, else the one that "trueup login" stored.
"trueup COMMAND --help" says more about a command.`;

/** Every command gets its name and summary. Only those that are `wanted` have their code loaded. */
export async function buildProgram(wanted: (name: string) => boolean): Promise<Command> {
  const program = bareProgram().addHelpText(
    'after',
    examples('trueup demo', 'trueup init site', 'trueup apply site --wait') + closingHelp,
  );

  for (const [heading, entries] of Object.entries(commandGroups)) {
    for (const [name, summary, load] of entries) {
      const command = program.command(name).summary(summary).description(summary).helpGroup(`${heading}:`);
      if (wanted(name)) (await load()).define(command);
      if (command.commands.length > 0) command.helpCommand(...helpCommand);
    }
  }
  return program.commandsGroup('Getting started:').helpCommand(...helpCommand);
}
