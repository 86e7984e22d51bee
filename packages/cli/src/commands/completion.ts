import { Argument, type Command } from 'commander';
import { completionScript, shells } from '../command-line/completion-scripts.ts';
import { examples } from '../command-line/options.ts';
import { stdout } from '../terminal/output.ts';

export function define(command: Command, wholeProgram: () => Promise<Command>): void {
  command
    .addArgument(new Argument('<shell>', 'The shell.').choices(Object.keys(shells)))
    .addHelpText(
      'after',
      examples(
        'source <(trueup completion bash)    # in ~/.bashrc',
        'source <(trueup completion zsh)     # in ~/.zshrc, after compinit',
      ),
    )
    .action(async (shell: keyof typeof shells) => {
      stdout.write(completionScript(await wholeProgram(), shell));
    });
}
