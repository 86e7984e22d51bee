import { productVersion } from '@trueup/shared/version';
import { Command } from 'commander';
import { stderr, stdout } from '../terminal/output.ts';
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
