// What every command shares: the global options, the parsers of flags, and how an error or a signal ends the process.
import { allowSlowConnects } from '@trueup/shared/outbound/slow-connects';
import { productVersion } from '@trueup/shared/version';
import { Command, CommanderError } from 'commander';
import { stderr, stdout } from '../terminal/output.ts';
import { reportError } from '../terminal/report-error.ts';
import { linesOf } from '../terminal/text.ts';

/** The options and the settings that all commands share. */
export function bareProgram(): Command {
  return new Command('trueup')
    .description('Keeps a fleet of Linux machines in the state that its operators declared.')
    .version(productVersion, '-V, --version', 'Show the version.')
    .helpOption('-h, --help', 'Show help.')
    .option('--namespace <name>', 'The namespace to work in. Default: default.')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => stdout.write(text),
      writeErr: (text) => stderr.write(text),
      outputError: (text) => stderr.print(linesOf(text)),
    })
    .exitOverride();
}

/** Nothing calls process.exit, which would cut off output that a slow pipe has not taken yet. */
export async function runProgram(build: (words: string[]) => Command | Promise<Command>): Promise<void> {
  const words = process.argv.slice(2);
  let json = false;
  allowSlowConnects();
  try {
    const program = await build(words);
    program.hook('preAction', (_program, command) => {
      json = command.opts().json === true;
    });
    await program.parseAsync(words, { from: 'user' });
  } catch (error) {
    process.exitCode = error instanceof CommanderError ? error.exitCode : 1;
    if (!(error instanceof CommanderError)) reportError(error, json);
  }
}
